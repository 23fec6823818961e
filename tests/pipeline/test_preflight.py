"""Which GPUs a local run announces and hands to its jobs."""

import tempfile

import pytest

from ctuq.io.gpus import lease_gpu
from ctuq.pipeline import preflight
from ctuq.pipeline.request import make_request


@pytest.fixture
def tried(monkeypatch, tmp_path):
    """`tried(visible)` is a request on a host where torch can use the cards whose names start with "good"."""
    monkeypatch.delenv("SLURM_JOB_ID", raising=False)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(preflight, "_gpu_fault", lambda name: "" if name.startswith("good") else "it is old.")

    def request(visible):
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
        preflight.try_gpus(made := make_request("smoke", "smoke", tmp_path / "out", [], ["all"], False))
        return made

    return request


@pytest.mark.parametrize(
    ("visible", "usable", "handed"),
    [
        ("", [], None),
        ("good", ["good"], None),
        ("bad", [], ""),
        ("bad,good1,good2", ["good1", "good2"], "good1,good2"),
    ],
)
def test_jobs_get_only_the_cards_that_torch_can_use(tried, visible, usable, handed):
    request = tried(visible)
    assert (request.gpus, request.environment().get("CUDA_VISIBLE_DEVICES")) == (usable, handed)
    assert any("it is old" in line for line in preflight.announce(request, [], True)) == ("bad" in visible)


def test_a_card_that_is_busy_with_another_study_is_waited_for(tried, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "busy")
    with lease_gpu():
        assert tried("busy").gpus == ["busy"]
