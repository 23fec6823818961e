"""Jobs on a host that lists a GPU which torch cannot use, and on a stand-in for one that is too small."""

import os
import shutil
from pathlib import Path

import pytest
from filelock import lock_descriptor

REQUIRED = "--set=compute.require_gpu=true"
# No host has a card of this name, so no build of torch can use it.
LISTED = {"CUDA_VISIBLE_DEVICES": "GPU-none"}


def message(run):
    assert run.status == 1, run.out + run.err
    assert run.err.count("\n") == 1, run.err
    assert "Traceback" not in run.out
    return run.err


def test_a_required_gpu_stops_training_and_inference_but_reruns_nothing(finished):
    finished.variables |= LISTED
    assert finished.run("scores", REQUIRED).jobs <= {"describe"}

    (finished.study / "receipts/infer/dps-0.json").unlink()
    assert "No GPU can be used on" in message(finished.attempt("scores", REQUIRED))

    refused = message(finished.attempt("train", REQUIRED, "--set=ensemble.seeds=[0, 1]"))
    assert "No GPU can be used on" in refused
    assert "compute.require_gpu=false" in refused
    assert not (finished.study / "models/dps/seed-1/checkpoint.pt").exists()


def test_fbp_needs_no_gpu(finished):
    finished.variables |= LISTED
    (finished.study / "receipts/infer/fbp-0.json").unlink()
    run = finished.run("scores", REQUIRED)
    assert "infer/fbp-0" in run.jobs
    assert "GPU" not in (finished.study / "logs/infer/fbp-0.log").read_text()


def test_a_job_says_that_it_waits_and_with_no_gpus_asked_for_why_it_uses_the_cpu(finished, tmp_path):
    finished.variables |= LISTED | {"TMPDIR": str(tmp_path)}
    predictions, log = finished.study / "predictions/dps/test-0.npy", finished.study / "logs/infer/dps-0.log"
    before = predictions.read_bytes()
    (finished.study / "receipts/infer/dps-0.json").unlink()
    (leases := tmp_path / f"ctuq-gpus-{os.getuid()}").mkdir()
    with (leases / "GPU-none").open("w") as lease:
        lock_descriptor(lease.fileno())
        with finished.start("scores", REQUIRED, "--set=cluster.gpus=0") as started:
            started.wait_until(lambda: "waiting" in (log.read_text() if log.exists() else ""))
            lease.close()
            run = started.finish()
    assert run.status == 0, run.out + run.err
    assert "infer/dps-0: waiting for a GPU" in run.out
    assert "infer/dps-0: Running on the CPU, since the GPU cannot be used" in run.out
    assert predictions.read_bytes() == before


def test_an_unusable_gpu_is_not_announced_and_no_job_waits_for_it(finished):
    """One training is held, so the other can end only if they run side by side."""
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("needs two cores")
    finished.variables |= LISTED
    shutil.rmtree(finished.study / "models")
    held = finished.trap("seed-0/weights.pt")
    with finished.start("train") as started:
        started.wait_until(held.exists)
        started.wait_until(lambda: any(finished.study.glob("models/*/seed-0/model.json")), seconds=120)
        held.unlink()
        run = started.finish()
    assert run.status == 0, run.out + run.err
    assert "on this machine's CPU." in run.out
    assert "GPU: none can be used" in run.out
    assert "leased GPU" not in run.out


def test_a_lack_of_memory_names_settings_that_help(finished):
    paths = [Path(__file__).with_name("small_gpu"), finished.sources / "workflow"]
    finished.variables |= {"PYTHONPATH": os.pathsep.join(map(str, paths)), "CTUQ_TEST_IMAGES": "2"}
    (finished.study / "receipts/infer/dps-0.json").unlink()
    refused = message(finished.attempt("scores"))
    assert "infer/dps-0: The GPU ran out of memory. Lower compute.batch_slices" in refused
    assert "compute.batch_draws (now 20)" in refused
    run = finished.run("scores", "--set=compute={batch_slices: 2, batch_draws: 2}")
    assert {job for job in run.jobs if job.startswith(("train", "infer"))} == {"infer/dps-0"}

    refused = message(finished.attempt("train", "--set=ensemble.seeds=[0, 1]"))
    assert "train/dps-1: The GPU ran out of memory. Lower methods.dps.batch_size (now " in refused
    assert "methods.dps.crop (now 16)" in refused
