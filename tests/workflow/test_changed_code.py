"""Changed code reruns the jobs that run it, but only a method's version retrains it.

Each test edits its own copy of the sources.
"""

import json
import re
from pathlib import Path

import pytest

from tests.docs.pages import blocks
from tests.workflow.bench import DPS, TRAININGS, contents, copy_sources

DPS_CLASS = '"ctuq.methods.dps.dps:DPS",\n        DPSOptions,'


@pytest.fixture
def edit(finished, tmp_path):
    finished.sources = copy_sources(tmp_path / "checkout", finished.sources)

    def change(file, new="EDITED = True", old=None):
        path = finished.sources / ("workflow/ctuq" if file.endswith(".py") else "") / file
        text = path.read_text()
        assert old is None or old in text
        path.write_text(f"{text}\n{new}\n" if old is None else text.replace(old, new))

    return change


@pytest.fixture
def new_version(edit):
    """`new_version(n)` raises the version of dps to n."""

    def raise_to(number):
        old = f"{DPS_CLASS} version={number - 1}," if number > 2 else DPS_CLASS
        edit("methods/registry.py", f"{DPS_CLASS} version={number},", old)

    return raise_to


def accepted(bench):
    return json.loads((bench.study / "study.json").read_text())["accepted_models"]


def test_figure_code_reruns_the_figures_and_the_report(finished, edit):
    edit("report/figures/style.py")
    edit("methods/dps/wasserstein.py", "# A comment changes no result.")
    figures = {f"draw/{path.stem}" for path in (finished.study / "figures").glob("*.png")}
    assert len(figures) > 5
    assert finished.run().jobs == figures | {"report"}


def test_an_edit_of_training_code_or_of_a_reader_costs_no_training(finished, edit):
    for file in ("methods/dps/wasserstein.py", "methods/training/loop.py", "data/scans/slices.py"):
        edit(file)
    run = finished.run("train")
    assert run.jobs == {"extract/0", "simulate/0"}
    assert "the code in ctuq/data/scans/slices.py changed" in run.out


def test_a_new_version_reruns_the_training_of_that_method(finished, new_version):
    new_version(2)
    run = finished.run("train")
    assert run.jobs == {"train/dps-0"}
    said = run.out.partition("train/dps-0: ")[0]
    assert "the code in the method dps changed" in said
    assert "--accept-models" in said
    assert "resumed" not in run.out


def test_accepted_models_are_kept_and_the_study_records_it(finished, new_version, original):
    new_version(2)
    assert not finished.run("train", "--accept-models").jobs
    run = finished.run("scores")
    assert run.jobs >= DPS - TRAININGS | {"describe"}
    assert not run.jobs & TRAININGS
    assert contents(finished.study / "models") == contents(original.study / "models")
    assert accepted(finished) == {"models/dps/seed-0": ["the method dps"]}

    # The option waives neither a changed setting nor the next version.
    run = finished.run("train", "--dry-run", "--accept-models", "--set", "methods.dps.learning_rate=1e-3")
    assert "These finished trainings run again: train/dps-0." in run.out
    new_version(3)
    assert "These finished trainings run again: train/dps-0." in finished.run("train", "--dry-run").out


def test_an_accepted_model_comes_back_after_a_run_with_other_settings(finished, new_version, original):
    weights = Path("models/dps/seed-0/weights.pt")
    new_version(2)
    finished.run("train", "--accept-models")
    finished.run("train", "--set", "methods.dps.steps=5")
    assert (finished.study / weights).read_bytes() != (original.study / weights).read_bytes()
    assert "train/dps-0: resumed from the checkpoint at step 8 of 8" in finished.run("train").out
    assert (finished.study / weights).read_bytes() == (original.study / weights).read_bytes()
    assert json.loads((finished.study / "receipts/train/dps-0.json").read_text())["accepted"] == [
        "the method dps"
    ]


def test_the_option_brings_a_model_back_after_its_rerun_has_begun(finished, new_version):
    new_version(2)
    held = finished.trap("dps/seed-0/checkpoint.pt", passes=1)
    with finished.start("train", "--set", "compute.checkpoint_minutes=0") as started:
        started.wait_until(held.exists)
    assert (
        "train/dps-0: resumed from the checkpoint at step 8 of 8"
        in finished.run("train", "--accept-models").out
    )


def test_accepted_slices_are_read_afresh_once_some_must_be_made_again(finished, edit):
    edit("data/patients/of_scans.py")
    assert not finished.run("train", "--accept-models").jobs
    said = finished.run("train", "--dry-run", "--set", "data.patients.test=2").out
    assert re.search(r"Redoing .*index/0.*: the code in ctuq/data/patients/of_scans.py changed", said)


def test_an_unfinished_training_is_named_before_it_starts_again_and_can_be_accepted(finished, new_version):
    for name in ("receipts/train/dps-0.json", "models/dps/seed-0/weights.pt"):
        (finished.study / name).unlink()
    new_version(2)
    said = finished.run("train", "--dry-run").out
    assert "the code in the method dps changed" in said
    assert "These unfinished trainings start again: train/dps-0." in said

    assert "train/dps-0: resumed from the checkpoint" in finished.run("scores", "--accept-models").out
    assert accepted(finished) == {"models/dps/seed-0": ["the method dps"]}


def test_a_setting_that_is_added_later_reruns_no_training(finished, edit):
    edit(
        "methods/options.py",
        "    centre_critic: bool\n    dropout: float = 0.5\n",
        "    centre_critic: bool\n",
    )
    assert not finished.run("train").jobs
    said = finished.run("train", "--dry-run", "--set", "methods.dps.dropout=0.1").out
    assert "These finished trainings run again: train/dps-0." in said


def test_a_toy_method_is_one_file_and_one_line(finished, edit):
    code, line = blocks("contributing.md", "python")[:2]
    (finished.sources / "workflow/ctuq/methods/toy.py").write_text(code)
    edit("methods/registry.py", f"METHODS = {{\n{line}", "METHODS = {\n")
    run = finished.run("--set", "methods.toy={enabled: true, steps: 5}")
    assert {job for job in run.jobs if job.startswith("train")} == {"train/toy-0"}
    for table in ("ssim", "calibration", "rcps", "cost"):
        assert "\ntoy," in (finished.study / "tables" / f"{table}.csv").read_text()
    assert "the FBP with learned noise" in (finished.study / "report.html").read_text()
