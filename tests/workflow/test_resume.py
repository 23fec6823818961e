"""However a run is stopped, the same command carries on to the same tables."""

import os
import signal

import pytest

from tests.workflow.bench import contents

EVERY_STEP = ("--set", "compute.checkpoint_minutes=0")
# The job of each stage, and the file that it has written but not yet named when it is killed.
STAGES = [
    ("generate", "phantom-0007/000.dcm", 0),
    ("split", "data/splits/test.csv", 0),
    ("simulate/0", "measurements/calibration-0.npy", 0),
    ("train/dps-0", "dps/seed-0/checkpoint.pt", 3),
    ("infer/dps-0", "predictions/dps/test-0.npy", 0),
    ("calibrate/dps", "receipts/calibrate/dps.json", 0),
    ("tabulate", "tables/rcps.csv", 0),
    ("draw/risk", "figures/risk.pdf", 0),
]


def test_a_run_killed_in_each_stage_gives_the_tables_of_an_unbroken_one(empty, original):
    said, interrupted = "", set()
    for job, pattern, passes in STAGES:
        held = empty.trap(pattern, passes)
        with empty.start(*EVERY_STEP) as started:
            started.wait_until(held.exists)
            started.kill()
            run = started.finish()
        assert run.status == -signal.SIGKILL
        assert run.jobs >= {job} | interrupted
        assert "generate" not in run.jobs or job in ("generate", "split")
        said, interrupted = said + run.out, {job}

    assert all(job.startswith(("draw", "report")) for job in empty.run(*EVERY_STEP).jobs)
    assert "train/dps-0: resumed from the checkpoint at step 3 of" in said
    assert contents(empty.study / "tables") == contents(original.study / "tables")
    for weights in original.study.glob("models/*/*/weights.pt"):
        assert (empty.study / weights.relative_to(original.study)).read_bytes() == weights.read_bytes()
    assert not [path for path in empty.study.rglob(".partial-*") if ".snakemake" not in path.parts]


@pytest.mark.parametrize("stop", ["kill", "ctrl-c"])
def test_a_live_folder_is_refused_and_a_signal_stops_training_with_a_checkpoint(finished, stop):
    for path in (finished.study / "models" / "dps" / "seed-0").iterdir():
        path.unlink()
    held = finished.trap("checkpoint.pt", passes=1)
    with finished.start("train", *EVERY_STEP) as started:
        started.wait_until(held.exists)
        if stop == "kill":
            assert "Another run is at work" in finished.refusal("train")
            started.process.terminate()
        else:
            os.killpg(started.process.pid, signal.SIGINT)
        run = started.finish()
    assert "train/dps-0: stopped at step 2 of" in run.out
    assert run.status == 1
    assert (
        run.err
        == "ctuq: error: The run stopped before its end. The same command carries on from where it was.\n"
    )
    assert (finished.study / "models" / "dps" / "seed-0" / "checkpoint.pt").exists()
