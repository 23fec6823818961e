"""The benchmarks' own logic, and the agreement that they check. Nothing here depends on a time."""

import subprocess
import sys

import pytest

from ctuq.layout import ROOT
from tests.benchmarks import memory, projection, scale
from tests.benchmarks.comparison import Comparison, markdown


def test_a_target_is_met_only_by_an_answer_that_is_both_fast_and_right():
    rows = [Comparison("work", "peer", 1, peer, gap, 3) for peer, gap in [(4, 0), (2, 0), (4, 1), (4, None)]]
    assert [line.split("|")[-2].strip() for line in markdown(rows).splitlines()[2:]] == [
        "yes",
        "no",
        "no",
        "yes",
    ]
    assert not Comparison("work", "peer", 1, 4, float("nan"), 3).agrees


@pytest.mark.parametrize("options", [{}, {"fbp": True}, {"fan": True}], ids=str)
def test_both_sides_of_a_projectors_row_do_the_same_work(tmp_path, options):
    task = projection.Task(tmp_path, 2, 128, 30, **options)
    theirs = task.run("ASTRA")
    assert task.beside("work", "ASTRA", theirs, 1, projection.OTHER_MODEL).agrees
    assert not task.beside(
        "work", "ASTRA", theirs | {"back": theirs["back"][:, ::-1]}, 1, projection.OTHER_MODEL
    ).agrees


@pytest.mark.parametrize("axes", [(0, 1, 2), (2, 0, 1)])
def test_a_volume_is_inspected_without_holding_it(tmp_path, axes):
    """The larger has 89 MB more, as a file and in pages that are mapped from it."""
    peaks = []
    for count in (130, 300):
        memory.write_volume(tmp_path / "scan.nii", 512, count, axes)
        peak, slices = memory.inspected(tmp_path / "scan.nii")
        assert slices == count
        peaks.append(peak)
    assert peaks[1] - peaks[0] < 35


def test_the_scale_benchmark_sums_each_stages_jobs():
    slices, stages = scale.stages("smoke", [["data/slices.csv"]], ["compute.data_jobs=2"])
    assert slices == 64
    assert stages.loc["index", "jobs"] == 2
    assert stages.loc["index", "seconds"] > 0


def test_the_benchmarks_do_not_need_pytest():
    script = "from tests.benchmarks import projection, total_variation, release, memory"
    run = subprocess.run(
        [sys.executable, "-c", f"import sys; sys.modules['pytest'] = None; {script}"],
        cwd=ROOT,
        capture_output=True,
    )
    assert run.returncode == 0, run.stderr
