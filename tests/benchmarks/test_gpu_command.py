"""`python -m tests.benchmarks.gpu`, at a small size on the CPU."""

import json
import math
import os
import subprocess
import sys
import time

import pytest
import torch

from ctuq.layout import ROOT
from ctuq.methods.loading import arguments
from ctuq.methods.registry import METHODS
from tests.benchmarks.gpu import checks, parts, timings
from tests.benchmarks.gpu.cases import FULL_SIZE
from tests.methods.small import CPU, method_settings

ABSENT = "llvmlite platformdirs snakemake scipy pandas yaml pydantic pydicom SimpleITK matplotlib psutil"
# Run at the start of every Python. A library cannot be imported once it is None in sys.modules.
BARE = f"import sys\nsys.modules |= dict.fromkeys({ABSENT.split()})\n"


def run_bare(folder, words, more=""):
    (folder / "sitecustomize.py").write_text(BARE + more)
    environment = os.environ | {"PYTHONPATH": f"{folder}:{ROOT / 'workflow'}"}
    return subprocess.run([sys.executable, *words], cwd=ROOT, env=environment, capture_output=True, text=True)


def test_it_tries_every_method_at_the_size_of_the_paper_preset():
    settings = method_settings("paper")
    assert {name: arguments(settings[name]) for name, spec in METHODS.items() if spec.model} == FULL_SIZE


def test_the_hours_count_every_step_and_sample_of_the_paper_study():
    seconds = {("fbpconvnet", timings.STEP): 3600, ("dps", timings.STEP): 3600}
    assert math.isnan(timings.paper_hours(seconds))
    assert timings.paper_hours(seconds | {("dps", timings.SAMPLING): 0}) == pytest.approx(35_063 + 5 * 7_013)


def test_every_part_and_the_jobs_that_train_and_sample_need_only_torch_and_numpy(tmp_path):
    """The parts share one process here, since most of a part's time goes into importing torch."""
    script = f"""
import json, pathlib
import ctuq.pipeline.steps.train, ctuq.pipeline.steps.infer
from tests.benchmarks.gpu.parts import PARTS, part_rows
modes, folder = ["float32", "bfloat16"], pathlib.Path({str(tmp_path)!r})
print(json.dumps({{part: list(part_rows(part, True, modes, folder)) for part in PARTS}}))
"""
    run = run_bare(tmp_path, ["-c", script])
    assert run.returncode == 0, run.stderr
    rows = json.loads(run.stdout)
    agreement = {part: {row["agrees"] for row in found} for part, found in rows.items()}
    assert agreement == {part: {True} for part in parts.PARTS}
    assert {row["mode"] for row in rows["crps"]} == {"against the CPU", "float32", "bfloat16"}


def test_a_part_that_fails_stops_no_other(tmp_path):
    fault = "sys.modules['ctuq.methods.baselines.mc_dropout'] = None"
    command = ["-m", "tests.benchmarks.gpu", "--small", "--no-compile", f"--out={tmp_path / 'gpu.md'}"]
    run = run_bare(tmp_path, [*command, "mc_dropout", "quantile"], fault)
    assert run.stderr.strip().endswith("These parts failed or differ: mc_dropout."), run.stdout + run.stderr
    lines = (tmp_path / "gpu.md").read_text(encoding="utf-8").splitlines()
    rows = [line.strip("| ").split(" | ") for line in lines if line.endswith("| ok |")]
    assert {row[0] for row in rows} == {"quantile"}
    assert {row[2] for row in rows} == {"against the CPU", "float32", "bfloat16"}
    assert sum("FAILED" in line and "mc_dropout" in line for line in lines) == 1


def test_a_part_that_is_out_of_time_is_stopped(tmp_path):
    rows = parts.run_part("crps", False, ["float32"], tmp_path, time.monotonic() + 0.1)
    assert rows == [{"part": "crps", "error": "stopped: out of time"}]


@pytest.mark.parametrize(("factor", "agrees"), [(1.0001, True), (1.01, False), (math.nan, False)])
def test_a_device_that_computes_otherwise_is_found_out(factor, agrees):
    results = iter([factor, 1])
    (row,) = checks.against_cpu(lambda device: {"samples": next(results) * torch.ones(3)}, CPU)
    assert row["agrees"] is agrees


def test_random_numbers_for_another_device_come_from_the_cpus_stream():
    torch.manual_seed(0)
    torch.randn(20), torch.empty(3).uniform_(), torch.randn(20)
    expected = torch.get_rng_state()
    torch.manual_seed(0)
    with checks.HostRandom():
        drawn = torch.randn(20, device="meta")
        others = torch.empty(3, device="meta").uniform_(), torch.randn_like(drawn)
    assert all(one.is_meta for one in (drawn, *others))
    assert torch.equal(torch.get_rng_state(), expected)
