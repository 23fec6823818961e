"""A changed setting reruns the jobs that read it and those that follow, and no others."""

import json
import re
import shutil

import pandas as pd

from tests.workflow.bench import DATA, DPS, FBP, FBPCONVNET, TRAININGS, contents


def test_epsilon_reruns_calibration_and_what_follows(finished):
    change = ("--set", "rcps.epsilon=0.2")
    run = finished.run("scores", *change)
    assert run.jobs == {"calibrate/dps", "detect/dps", "describe"}
    assert "rcps.epsilon changed from 0.1 to 0.2" in run.out
    # The old tables must not be drawn under the new setting.
    assert "lacks summary/facts.json" in finished.refusal("figures", *change)

    assert finished.run("tables", *change).jobs == {"tabulate", "summarise"}
    assert set(pd.read_csv(finished.study / "tables" / "rcps.csv")["epsilon"]) == {0.2}
    assert json.loads((finished.study / "study.json").read_text())["settings"]["rcps"]["epsilon"] == 0.2
    rehearsal = finished.run("--dry-run", *change)
    assert "rule write_report:" in rehearsal.out + rehearsal.err
    assert not rehearsal.jobs


def test_one_more_seed_trains_that_seed_alone(finished):
    run = finished.run("scores", "--set", "ensemble.seeds=[0,1]")
    assert run.jobs == DPS - TRAININGS | {"train/dps-1", "describe"}
    assert "Training: 1 × dps, on this machine's CPU." in run.out
    members = pd.read_csv(finished.study / "scores" / "dps" / "ssim.csv", dtype=str)["member"]
    assert set(members) == {"0", "1", "ensemble"}


def test_a_learning_rate_reruns_its_method_alone(finished, original):
    run = finished.run("scores", "--set", "methods.fbpconvnet.learning_rate=1e-3")
    assert run.jobs == FBPCONVNET | {"describe"}
    said = run.out.partition("train/fbpconvnet-0: step")[0]
    assert "methods.fbpconvnet.learning_rate changed from" in said
    assert "These finished trainings run again: train/fbpconvnet-0." in said
    weights = "models/fbpconvnet/seed-0/weights.pt"
    assert (finished.study / weights).read_bytes() != (original.study / weights).read_bytes()


def test_the_sample_count_reruns_inference_onward(finished):
    assert finished.run("scores", "--set", "ensemble.samples=24").jobs == DPS - TRAININGS | {"describe"}


def test_the_view_count_reruns_simulation_onward(finished, original):
    run = finished.run("scores", "--set", "scan.views=12")
    assert run.jobs == DATA - {"index/0", "split", "extract/0"} | FBP | FBPCONVNET | DPS | {"describe"}
    said = run.out.partition(": step ")[0]
    assert "scan.views changed from 16 to 12" in said
    assert "These finished trainings run again: train/dps-0, train/fbpconvnet-0." in said
    new, old = (contents(bench.study / "models") for bench in (finished, original))
    assert new["dps/seed-0/weights.pt"] != old["dps/seed-0/weights.pt"]


def test_settings_of_pace_and_place_rerun_nothing(finished):
    pairs = ["compute.checkpoint_minutes=1", "compute.resources.train.mem_mb=3000", "cluster.account=lab"]
    assert not finished.run(*(f"--set={pair}" for pair in pairs)).jobs


def test_another_preset_does_not_replace_the_models(finished):
    finished.preset = "demo"
    assert "holds models of the preset smoke" in finished.refusal()


def test_trainings_that_each_ask_for_all_the_memory_run_one_after_the_other(finished):
    shutil.rmtree(finished.study / "models")
    run = finished.run("train", "--set", "compute.resources.train.mem_mb=100000000", "--", "--cores", "2")
    assert re.findall(r"localrule train_model|Finished jobid: \d+ \(Rule: train_model", run.out)[
        1
    ].startswith("Finished")
