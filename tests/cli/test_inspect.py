import csv
import io
from pathlib import Path

import pytest

from ctuq.cli.inspect import inspect
from ctuq.errors import InputError
from tests.data.scan_files import BIRTH_DATE, NAME, body, dataset, save, save_volume, volume


@pytest.fixture
def folder(tmp_path):
    for z in (0, 5):
        save(tmp_path / "a" / f"{z}.dcm", dataset(body(32, 40), z))
    save(tmp_path / "a" / "xray", dataset(body(), Modality="DX"))
    save_volume(tmp_path / "b", volume(), ".mhd")
    return tmp_path


def rows(capsys, *paths):
    inspect(paths, as_csv=True)
    return list(csv.reader(io.StringIO(capsys.readouterr().out)))


def test_csv_has_a_row_for_each_slice_and_skipped_file(folder, capsys):
    header, first, _, skipped, *others = rows(capsys, folder)
    assert ",".join(header) == "patient,series,file,z,rows,cols,pixel_mm,mean_hu,status"
    assert first[:7] + first[8:] == ["P1", "1.2.2", "a/0.dcm", "0.0", "32", "40", "2.0", "ok"]
    assert float(first[7]) == pytest.approx(body(32, 40).mean(), abs=1e-3)
    assert skipped[2:] == ["a/xray", "", "", "", "", "", "skipped: not a CT image: the modality is DX"]
    assert [row[2:4] for row in others] == [["b/scan.mhd", z] for z in ("100.0", "102.5", "105.0")]


def test_files_folders_and_relative_paths_mix_and_count_once(folder, capsys, monkeypatch):
    whole = rows(capsys, folder)
    monkeypatch.chdir(folder / "a")
    assert rows(capsys, Path(), Path("0.dcm"), Path("../b/scan.mhd"), folder / "b" / "scan.raw") == whole
    assert [row[2] for row in rows(capsys, Path("5.dcm"))] == ["file", "5.dcm"]


def test_the_summary_counts_what_is_used_and_gives_reasons(folder, capsys):
    for number in range(7):
        (folder / f"{number}\x1b[2J.txt").write_text("notes")
    inspect([folder], as_csv=False)
    text = capsys.readouterr().out
    for expected in (
        "5 slices in 2 series of 2 patients",
        "Skipped: 8",
        "a/xray: the modality is DX",
        "and 2 more",
        "40x32",
    ):
        assert expected in text
    assert "\x1b" not in text


def test_the_summary_says_when_nothing_can_be_used(folder, capsys):
    inspect([folder / "a" / "xray"], as_csv=False)
    assert "No usable axial CT slice" in capsys.readouterr().out


@pytest.mark.parametrize("as_csv", [False, True])
def test_no_name_or_birth_date_is_printed(folder, capfd, as_csv):
    content = save(folder / "no id", dataset(body(), PatientID=None)).read_bytes()
    for length in range(content.index(NAME.encode()), content.index(BIRTH_DATE.encode()) + 20, 7):
        (folder / f"cut{length}").write_bytes(content[:length])
    inspect([folder], as_csv)
    assert not any(word in text for text in capfd.readouterr() for word in [*NAME.split("^"), BIRTH_DATE])


def test_a_missing_path_is_named(folder):
    with pytest.raises(InputError, match="gone does not exist"):
        inspect([folder, folder / "gone"], as_csv=False)


def test_a_terminal_shows_progress_apart_from_the_csv(folder, capsys, monkeypatch):
    inspect([folder], as_csv=True)
    piped = capsys.readouterr()
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    inspect([folder], as_csv=True)
    shown = capsys.readouterr()
    assert (piped.out, piped.err) == (shown.out, "")
    assert "0/5" in shown.err
