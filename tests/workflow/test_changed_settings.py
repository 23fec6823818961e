"""A changed setting reruns the jobs that read it and those that follow, and no others."""

import json
import os
import re
import shutil
import time

import pandas as pd
import pytest

from tests.workflow.bench import DATA, DPS, FBP, FBPCONVNET, TINY, TRAININGS, contents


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
    assert finished.due("scores", "--set", "ensemble.samples=24").keys() == DPS - TRAININGS | {"describe"}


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
    assert not finished.due(*(f"--set={pair}" for pair in pairs))


def test_another_preset_does_not_replace_the_models(finished):
    finished.preset = "demo"
    assert "holds models of the preset smoke" in finished.refusal()


def test_trainings_that_each_ask_for_all_the_memory_run_one_after_the_other(finished):
    shutil.rmtree(finished.study / "models")
    run = finished.run("train", "--set", "compute.resources.train.mem_mb=100000000", "--", "--cores", "2")
    assert re.findall(r"localrule train_model|Finished jobid: \d+ \(Rule: train_model", run.out)[
        1
    ].startswith("Finished")


def test_the_number_of_data_jobs_retrains_nothing(finished, original):
    run = finished.run("train", "--set", "compute.data_jobs=2")
    assert {"simulate/0", "simulate/1"} <= run.jobs
    assert not run.jobs & TRAININGS
    assert contents(finished.study / "models") == contents(original.study / "models")


def test_a_forced_rule_takes_what_follows_it_along(finished):
    assert finished.run("scores", "--", "--forcerun", "calibrate_intervals").jobs == {
        "calibrate/dps",
        "detect/dps",
        "describe",
    }


@pytest.mark.parametrize(
    ("flags", "trainings"),
    [
        (["--until", "data"], None),
        (["--until", "simulate_scans"], None),
        (["--until", "models/dps/seed-0/weights.pt"], "1 × dps,"),
        (["--omit-from", "train_model"], None),
        (["--until", "train"], "1 × dps, 1 × fbpconvnet,"),
    ],
)
def test_only_the_trainings_that_snakemakes_flags_leave_in_are_announced(empty, flags, trainings):
    said = empty.run("--dry-run", "--", *flags).out
    assert re.findall("^Training: (.*) on this", said, re.MULTILINE) == ([trainings] if trainings else [])


def test_plain_snakemake_follows_the_receipts_whatever_the_times(finished, scans):
    words = ["--cores", "2", "scores", "--configfile", TINY, "--config", "preset=smoke", "out=study"]
    words += [f"data={json.dumps({'path': 'scans'})}"]
    study, finished.name = finished.study, "study"
    study.rename(finished.study), scans.rename(finished.folder / "scans")
    for age, name in enumerate(["data", "measurements", "models", "predictions", "scores"]):
        for path in (finished.study / name).rglob("*"):
            os.utime(path, (time.time() + 9000 - 1000 * age,) * 2)
    run = finished.snakemake(*words)
    assert (run.status, run.jobs) == (0, set()), run.err

    # Snakemake itself refuses an input from the future, but a stale output from there must be made again.
    for path in finished.study.rglob("*"):
        os.utime(path)
    for name in ("shift.csv", "shift_scores.csv", "review.json", "probe.npz"):
        os.utime(finished.study / "scores" / "dps" / name, (time.time() + 9000,) * 2)
    run = finished.snakemake(*words, "shift={false_alarm: 0.2}")
    assert "shift.false_alarm changed from 0.05 to 0.2" in run.out
    assert "detect/dps" in run.jobs
    assert not run.jobs & (DATA | TRAININGS | {"infer/dps-0", "calibrate/dps"})


def test_slices_that_an_earlier_run_changed_retrain_while_other_data_jobs_are_due(finished):
    finished.run("data", "--set", "scan.views=12")
    due = finished.due("--set", "scan.views=12", "--set", "shift.kinds=[views]")
    assert {due[job] for job in TRAININGS} == {"inputs"}


def test_a_training_across_acquisitions_reads_the_finer_slices_and_needs_rays(finished):
    crps = "--set", "methods.crps={enabled: true, varied_acquisition: 0.8, pool_slices: 16, crop: 16}"
    assert finished.run("train", *crps).jobs == {"train/crps-0"}
    receipt = json.loads((finished.study / "receipts/train/crps-0.json").read_text())
    assert "data/images/train-0.npy" in receipt["inputs"]
    assert "needs scan.kind=ct" in finished.refusal("train", *crps, "--set", "scan.kind=denoising")
