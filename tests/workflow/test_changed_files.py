"""Reruns follow the content of files, never their times or places."""

import json
import os
import shutil
import subprocess
import sys

import pandas as pd
import pydicom

from ctuq.data.phantoms import write_phantoms
from ctuq.domains.chest.chest import CHEST
from ctuq.io.storage import file_digest
from tests.workflow.bench import DATA, DPS, FBP, FBPCONVNET, TRAININGS, contents, copy_sources

READING = DATA - {"export/all"}


def slices(bench):
    return pd.read_csv(bench.study / "data" / "slices.csv")


def test_a_first_run_says_what_it_does_and_ends_with_the_report(original):
    said = (original.folder / "output.txt").read_text()
    assert set(original.logs()) >= DATA | FBP | FBPCONVNET | DPS | {"tabulate", "report"}
    assert " MB at " in said
    assert "Warning" not in said
    assert "Training: 1 × dps, 1 × fbpconvnet, on this machine's CPU." in said
    assert (original.study / "headline.txt").read_text().strip() in said
    assert said.endswith(f"Report: {original.study / 'report.html'}\n")
    assert json.loads((original.study / "study.json").read_text())["format"] == 3


def test_a_bad_scan_is_skipped_and_shown_in_the_report(original):
    assert pd.read_csv(original.study / "summary" / "skipped.csv")["file"].tolist() == ["coupé.dcm"]
    assert "coupé.dcm" in (original.study / "report.html").read_text(encoding="utf-8")
    assert len(slices(original)) == 42


def test_a_copy_a_move_or_a_fresh_checkout_reruns_nothing(finished, scans, tmp_path):
    before = contents(finished.study / "models")
    # Another path to Python changes every rule's command, as a new environment does.
    (tmp_path / "environment").symlink_to(sys.prefix)
    finished.program = [tmp_path / "environment" / "bin" / "python3", "-m", "ctuq"]
    finished.start_process = subprocess.Popen

    finished.sources = copy_sources(tmp_path / "fresh checkout", finished.sources)
    study, finished.name = finished.study, "moved"
    study.rename(finished.study)
    shutil.rmtree(finished.study / ".snakemake")  # as `cp study/*` leaves it
    # The worst order of times: each input is newer than what was made from it.
    for age, name in enumerate(
        ["data", "measurements", "models", "predictions", "scores", "tables", "figures"]
    ):
        for path in (finished.study / name).rglob("*"):
            os.utime(path, (2e9 - 1000 * age,) * 2)
    run = finished.run("--data", scans.rename(tmp_path / "moved scans"))
    assert not run.jobs
    assert "Nothing to be done" in run.out
    assert contents(finished.study / "models") == before


def test_a_replaced_test_scan_reruns_inference_and_no_training(finished, scans, original):
    path = scans / slices(finished).query("split == 'test'")["file"].iloc[0]
    times, image = path.stat(), pydicom.dcmread(path)
    image.PixelData = image.pixel_array[:, ::-1].tobytes()
    image.save_as(path)
    os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert path.stat().st_size == times.st_size

    run = finished.run("scores")
    assert run.jobs == (READING | FBP | FBPCONVNET | DPS | {"describe"}) - TRAININGS
    assert contents(finished.study / "scores" / "fbp") != contents(original.study / "scores" / "fbp")


def test_an_added_training_scan_reruns_training(finished, scans, tmp_path):
    write_phantoms(tmp_path / "more", CHEST, patients=43, slices=lambda i: int(i == 42), size=32, seed=0)
    (tmp_path / "more" / "phantom-0042").rename(scans / "new")
    splits = slices(finished)[["patient", "split"]]
    splits.loc[len(splits)] = ["phantom-0042", "train"]
    splits.to_csv(tmp_path / "splits.csv", index=False)

    run = finished.run("train", "--splits", tmp_path / "splits.csv")
    assert run.jobs == READING | TRAININGS
    assert "the scans or the splits file changed" in run.out
    assert "measurements/train-0.npy changed" in run.out


def test_an_added_file_that_is_no_scan_reaches_only_the_summary(finished, scans):
    (scans / "notes.txt").write_text("to do")
    assert finished.run("tables").jobs == READING | {"summarise"}
    assert "notes.txt" in (finished.study / "summary" / "skipped.csv").read_text()


def test_a_file_cut_short_by_a_copy_is_made_again_without_training_afresh(finished, original):
    weights = finished.study / "models" / "dps" / "seed-0" / "weights.pt"
    weights.write_bytes(weights.read_bytes()[:1000])
    run = finished.run("train")
    assert run.jobs == {"train/dps-0"}
    assert "weights.pt was cut short" in run.out
    assert "resumed from the checkpoint" in run.out
    assert weights.read_bytes() == (original.study / weights.relative_to(finished.study)).read_bytes()


def test_missing_results_are_made_again_but_a_deleted_model_is_not_trained_unasked(finished):
    shutil.rmtree(finished.study / "models" / "fbpconvnet")
    (finished.study / "figures" / "risk.pdf").unlink()
    assert finished.run().jobs == {"draw/risk", "report"}
    (finished.study / "models/dps/seed-0/weights.pt").unlink()
    assert "train/dps-0" in finished.due()


def test_a_folders_digest_follows_links(tmp_path):
    (tmp_path / "atlas").mkdir(), (tmp_path / "elsewhere").mkdir()
    (tmp_path / "atlas" / "link").symlink_to(tmp_path / "elsewhere")
    before = file_digest(tmp_path / "atlas")
    (tmp_path / "elsewhere" / "prior.txt").write_text("1")
    assert file_digest(tmp_path / "atlas") != before
