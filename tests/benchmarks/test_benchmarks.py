"""The benchmarks' own logic, and the agreement that they check. Nothing here depends on a time."""

import subprocess
import sys

import pytest
import torch

from ctuq.layout import ROOT
from ctuq.methods.loading import arguments
from tests.benchmarks import gpu, sampling, training
from tests.benchmarks.comparison import Comparison, markdown
from tests.methods.small import CPU, method_settings

BARE = """
import ctuq.pipeline.steps.train, ctuq.pipeline.steps.infer, ctuq.methods.crps.crps
import tests.benchmarks.gpu as gpu
sys.argv[1:] = ["--small", "--no-compile"]
gpu.main()
"""


def run_without(libraries, script):
    """What `script` prints. Importing a library fails once it is None in sys.modules."""
    start = f"import sys; sys.path[:0] = ['workflow', '.']; sys.modules |= dict.fromkeys({libraries.split()})"
    run = subprocess.run(
        [sys.executable, "-c", f"{start}\n{script}"], cwd=ROOT, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stdout + run.stderr
    return run.stdout


def test_a_target_is_met_only_by_an_answer_that_is_both_fast_and_right():
    rows = [Comparison("work", "peer", 1, peer, gap, 3) for peer, gap in [(4, 0), (2, 0), (4, 1), (4, None)]]
    assert [line.split("|")[-2].strip() for line in markdown(rows).splitlines()[2:]] == [
        "yes",
        "no",
        "no",
        "yes",
    ]
    assert not Comparison("work", "peer", 1, 4, float("nan"), 3).agrees


def test_reducing_samples_as_they_come_equals_a_whole_pass_for_each(monkeypatch):
    monkeypatch.setattr(sampling, "SIZE", 64)
    (row,) = sampling.comparisons(members=2, draws=10)
    assert row.difference < 1e-5


def test_the_operations_of_a_convolution_are_counted():
    assert (
        training.operations(lambda: torch.nn.Conv2d(3, 5, 3)(torch.ones(2, 3, 6, 6))) == 2 * 27 * 5 * 2 * 16
    )


def test_the_gpu_benchmark_times_the_paper_preset():
    assert {name: arguments(method_settings("paper")[name]) for name in ("fbpconvnet", "dps")} == gpu.PAPER
    steps = 35_063 + 5 * 7_013
    assert gpu.study_hours(gpu.Bench(CPU), [3600, 3600, 0]) == pytest.approx(steps)


def test_the_benchmarks_do_not_need_pytest():
    run_without("pytest", "from tests.benchmarks import statistics, projection, sampling, training")


def test_training_sampling_and_the_gpu_benchmark_need_only_torch_and_numpy():
    printed = run_without("astra snakemake scipy pandas yaml pydantic pydicom SimpleITK matplotlib", BARE)
    assert printed.count("float32 eager code") == 3
