"""A run never replaces or deletes a file that it did not write, or that it was given."""

import json
import shutil

import pandas as pd
import psutil
import pytest

from tests.workflow.bench import TINY, TRAININGS, contents, survivors


@pytest.mark.parametrize(
    "name", ["data/splits/train.csv", "data/phantoms/mine.dcm", "logs/split.log", "data"]
)
def test_a_file_in_the_way_is_refused_before_anything_is_written(empty, name):
    (empty.study / name).parent.mkdir(parents=True, exist_ok=True)
    (empty.study / name).write_text("mine")
    before = set(empty.folder.rglob("*"))
    assert "is in the way, and `ctuq run` did not write it" in empty.refusal("data")
    assert set(empty.folder.rglob("*")) == before
    assert (empty.study / name).read_text() == "mine"


def test_files_elsewhere_in_the_folder_stay_and_one_that_comes_later_is_refused_too(empty):
    (empty.study / "data").mkdir(parents=True)
    (empty.study / "data" / "notes.txt").write_text("mine")
    empty.run("data", "--", "--until", "split_patients")
    (empty.study / "report.html").write_text("mine")
    assert "report.html is in the way" in empty.refusal()
    assert [(empty.study / name).read_text() for name in ("report.html", "data/notes.txt")] == ["mine"] * 2


def test_the_studys_own_table_of_slices_is_used_as_splits_and_kept(finished):
    path = finished.study / "data" / "slices.csv"
    table = pd.read_csv(path)
    moved = table.query("split == 'test'")["patient"].iloc[0]
    table.loc[table["patient"] == moved, "split"] = "calibration"
    table.to_csv(path, index=False)
    edited = path.read_bytes()

    assert not finished.run("tables", "--splits", path).jobs & TRAININGS
    assert moved in set(pd.read_csv(finished.study / "data/splits/calibration.csv")["patient"])
    assert json.loads((finished.study / "summary/facts.json").read_text())["splits"]["test"]["patients"] == 2
    assert not finished.run("tables", "--splits", path).jobs
    assert "slices.csv is in the way" in finished.refusal("data")
    assert path.read_bytes() == edited


def test_an_input_in_the_place_of_an_output_is_refused(finished):
    shutil.copy(TINY, settings := finished.study / "headline.txt")
    assert "headline.txt is, or holds, an input" in finished.refusal("--configfile", settings)
    assert settings.read_bytes() == TINY.read_bytes()


def test_an_edited_output_is_kept_aside_when_it_is_made_again(finished, original):
    path = finished.study / "tables" / "ssim.tex"
    path.write_text(edited := path.read_text().replace("fbp", "FBP"))
    assert "is kept as" in finished.run("tables").out
    assert contents(finished.study / "kept") == {"1/tables/ssim.tex": edited.encode()}
    assert contents(finished.study / "tables") == contents(original.study / "tables")


def test_the_folder_stays_locked_until_the_jobs_of_a_killed_launcher_have_stopped(finished):
    shutil.rmtree(finished.study / "models" / "dps")
    held = finished.trap("dps/seed-0/weights.pt")
    with finished.start("train") as started:
        started.wait_until(held.exists)
        family = psutil.Process(started.process.pid).children(recursive=True)
        for member in family:
            member.suspend()
        started.process.kill()
        try:
            assert "Another run is at work" in finished.refusal("train")
        finally:
            for member in family:
                member.resume()
        assert not survivors(family)
