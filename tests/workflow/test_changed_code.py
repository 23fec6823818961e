"""Changed code reruns the jobs that run it. Each test edits its own copy of the sources."""

import json

import pytest

from tests.workflow.bench import DPS, TRAININGS, contents, copy_sources


@pytest.fixture
def edit(finished, tmp_path):
    finished.sources = copy_sources(tmp_path / "checkout", finished.sources)

    def append(module, text="EDITED = True"):
        with (finished.sources / "workflow" / "ctuq" / module).open("a") as file:
            file.write(f"\n{text}\n")

    return append


def accepted(bench):
    return json.loads((bench.study / "study.json").read_text())["accepted_models"]


def test_figure_code_reruns_the_figures_and_the_report(finished, edit):
    edit("report/figures/style.py")
    edit("methods/dps/wasserstein.py", "# A comment changes no result.")
    figures = {f"draw/{path.stem}" for path in (finished.study / "figures").glob("*.png")}
    assert len(figures) > 5
    assert finished.run().jobs == figures | {"report"}


def test_loss_code_reruns_the_training_that_uses_it(finished, edit):
    edit("methods/dps/wasserstein.py")
    run = finished.run("scores")
    assert run.jobs == DPS | {"describe"}
    said = run.out.partition("train/dps-0: ")[0]
    assert "the code in ctuq/methods/dps/wasserstein.py changed" in said
    assert "--accept-models" in said
    assert "resumed" not in run.out
    assert accepted(finished) == {}


def test_accepted_models_are_kept_and_the_study_records_it(finished, edit, original):
    edit("methods/dps/wasserstein.py")
    assert not finished.run("train", "--accept-models").jobs
    assert finished.run("scores").jobs == DPS - TRAININGS | {"describe"}
    assert contents(finished.study / "models") == contents(original.study / "models")
    assert accepted(finished) == {"models/dps/seed-0": ["ctuq/methods/dps/wasserstein.py"]}

    # The option waives neither a changed setting nor the next edit.
    run = finished.run("train", "--dry-run", "--accept-models", "--set", "methods.dps.learning_rate=1e-3")
    assert "These finished trainings run again: train/dps-0." in run.out
    edit("methods/crops.py")
    run = finished.run("train", "--dry-run")
    assert "These finished trainings run again: train/dps-0, train/fbpconvnet-0." in run.out


def test_an_unfinished_training_is_named_before_it_starts_again_and_can_be_accepted(finished, edit):
    for name in ("receipts/train/dps-0.json", "models/dps/seed-0/weights.pt"):
        (finished.study / name).unlink()
    edit("methods/dps/wasserstein.py")
    said = finished.run("train", "--dry-run").out
    assert "the code in ctuq/methods/dps/wasserstein.py changed" in said
    assert "These unfinished trainings start again: train/dps-0." in said

    assert "train/dps-0: resumed from the checkpoint" in finished.run("scores", "--accept-models").out
    assert accepted(finished) == {"models/dps/seed-0": ["ctuq/methods/dps/wasserstein.py"]}
