import os
import shutil

import pandas as pd
import pytest

from ctuq.data.index.folders import fingerprint, list_files, shard_files
from ctuq.data.index.indexing import index_files, merge_indexes
from ctuq.data.index.locate import index_paths
from ctuq.data.index.table import read_index
from ctuq.domains.chest.chest import CHEST
from ctuq.errors import InputError
from ctuq.io.tables import write_csv
from tests.data.scan_files import BIRTH_DATE, NAME, body, dataset, load, save, save_volume, volume


@pytest.fixture
def folder(tmp_path):
    root = tmp_path / "scans"
    for number, patient in enumerate(["007", "NA", "=1+1", "'a", "007", None]):
        save(root / f"{number}.dcm", dataset(body(seed=number), PatientID=patient))
    save(root / "xray", dataset(body(), Modality="DX"))
    save_volume(root / "volume", volume(), ".mhd")
    (root / "notes, 1.txt").write_text("notes")
    return root


@pytest.mark.parametrize("shards", [2, 11])
def test_an_index_made_in_parts_and_saved_equals_one_made_whole(folder, tmp_path, shards):
    files = list_files(folder)
    for shard in range(shards):
        write_csv(index_files(folder, shard_files(files, shard, shards), CHEST), tmp_path / f"{shard}.csv")
    merged = merge_indexes((read_index(tmp_path / f"{shard}.csv") for shard in range(shards)), CHEST)
    pd.testing.assert_frame_equal(merged, index_paths([folder], CHEST)[1])
    assert {"007", "NA", "=1+1", "'a"} < set(merged["patient"])


def test_the_saved_index_holds_no_name_birth_date_or_formula(folder, tmp_path):
    write_csv(index_paths([folder], CHEST)[1], tmp_path / "index.csv")
    text = (tmp_path / "index.csv").read_text()
    assert not any(word in text for word in [*NAME.split("^"), BIRTH_DATE, "\n="])


def test_a_file_name_that_is_not_utf8_survives_the_index(tmp_path):
    name = os.fsdecode(b"caf\xe9")
    try:
        save(tmp_path / "scans" / name, dataset(body()))
    except OSError:
        pytest.skip("this file system takes only UTF-8 names")
    write_csv(index_paths([tmp_path / "scans"], CHEST)[1], tmp_path / "index.csv")
    assert list(read_index(tmp_path / "index.csv")["file"]) == [name]


@pytest.mark.parametrize("suffix", [".mhd", ".nii.gz"])
@pytest.mark.parametrize("name", ["thorax é 100%", os.fsdecode(b"caf\xe9")], ids=["utf-8", "latin-1"])
def test_a_volume_is_read_under_spaces_and_accents(tmp_path, name, suffix):
    try:
        save_volume(tmp_path / "plain", volume(), suffix).parent.rename(tmp_path / name)
    except OSError:
        pytest.skip("this file system takes only UTF-8 names")
    assert len(load(tmp_path)) == 3


def test_the_fingerprint_follows_content_but_not_place_or_time(folder, tmp_path):
    def of(root):
        return fingerprint(
            root, [file for file in list_files(root) if not file.endswith(".raw")], tmp_path / "cache.json"
        )

    copy = shutil.copytree(folder, tmp_path / "copy", copy_function=shutil.copy)
    (copy / ".DS_Store").touch()
    assert of(copy) == of(folder)
    (copy / "volume" / "scan.raw").write_bytes((copy / "volume" / "scan.raw").read_bytes()[::-1])
    assert of(copy) != of(folder)


def test_a_link_to_a_parent_folder_lists_no_file_twice(folder):
    before = list_files(folder)
    (folder / "volume" / "up").symlink_to(folder)
    assert list_files(folder) == before


def test_luna16s_archives_go_to_a_job_each():
    files = [f"subset{number}.zip" for number in range(10)]
    assert [shard_files(files, shard, 10) for shard in range(10)] == [[file] for file in files]


def test_a_missing_or_empty_folder_is_named(tmp_path):
    with pytest.raises(InputError, match="gone does not exist"):
        list_files(tmp_path / "gone")
    with pytest.raises(InputError, match="holds no files"):
        list_files(tmp_path)


def test_a_long_first_read_is_announced_once(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("ctuq.data.index.folders._LONG_READ_BYTES", 10)
    (tmp_path / "scan.raw").write_bytes(bytes(11))
    for _ in range(2):
        fingerprint(tmp_path, ["scan.raw"], tmp_path / ".cache.json")
    assert capsys.readouterr().out.count("Reading") == 1
