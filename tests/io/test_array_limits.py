"""A small file that claims or unpacks to a huge array is refused before memory is taken for it."""

import tracemalloc
from contextlib import contextmanager

import numpy as np
import pytest
import torch

from ctuq.api.scoring.reduction import check_memory
from ctuq.api.scoring.samples import SampleSet
from tests.api.scenes import measured, refusal
from tests.io.claims import header, save_members, zeros
from tests.scoring.posterior import gaussian_set, score

GOOD = gaussian_set(2)


@contextmanager
def little_memory():
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < 2**24
    finally:
        tracemalloc.stop()


def blank(shape, fortran_order=False):
    return {"samples": zeros(shape, fortran_order), "truth": zeros((shape[0], *shape[-2:]), fortran_order)}


SAMPLES = {
    "claimed images": (
        lambda: {"samples": header((10**9, 2, 16, 24, 24)), "truth": header((10**9, 24, 24))},
        "claims the shape",
    ),
    "claimed labels": (lambda: GOOD | {"patient": header((2,), "<U400000000")}, "claims the shape"),
    "large images": (lambda: blank((1, 2, 2800, 2800)), "the limit is 1.5 GiB"),
    "many images": (lambda: blank((100_001, 2, 11, 11)), "the limit is 100,000"),
    "many members": (lambda: blank((1, 1001, 2, 11, 11)), "the limit is 1,000"),
    "many draws": (lambda: blank((1, 5000, 64, 64)), "200-fold"),
    "Fortran order": (lambda: blank((1, 5000, 64, 64), fortran_order=True), "200-fold"),
    "long labels": (lambda: GOOD | {"split": np.zeros(2, "U3000000")}, "1024 characters"),
}


@pytest.fixture(scope="module")
def scored_once(tmp_path_factory):
    """So that the imports are not counted."""
    score(tmp_path_factory.mktemp("scored"), GOOD)


@pytest.mark.parametrize("case", SAMPLES)
def test_score_refuses_huge_arrays_unread(scored_once, tmp_path, case):
    members, cause = SAMPLES[case]
    path = save_members(tmp_path / "huge.npz", **members())
    with little_memory():
        assert cause in refusal("score", path, "--out", tmp_path / "huge")


def test_an_expanded_tensor_counts_as_compressed(tmp_path):
    torch.save(
        {"samples": torch.zeros(1).expand(2, 10**4, 64, 64), "truth": torch.zeros(2, 64, 64)},
        path := tmp_path / "a.pt",
    )
    assert "200-fold" in refusal("score", path, "--out", tmp_path / "out")


def test_a_huge_array_that_is_not_used_does_no_harm(tmp_path):
    path = save_members(tmp_path / "a.npz", **GOOD, mask=zeros((5000, 64, 64)))
    assert (score(tmp_path, path) / "tables/ssim.csv").is_file()


def test_the_papers_samples_at_four_times_its_side_are_within_the_limits(tmp_path):
    samples = SampleSet(save_members(tmp_path / "a.npz", **GOOD))
    samples.shape = (5, 128, 1024, 1024)
    check_memory(samples, alpha=0.1)
    with pytest.raises(ValueError, match="too large"):
        check_memory(samples, alpha=0.5)


SINOGRAMS = {
    "claimed": (lambda good: {"sinogram": header((10**9, 72, 91))}, "claims the shape"),
    "claimed truth": (lambda good: {"sinogram": good, "truth": header((10**9, 64, 64))}, "claims the shape"),
    "inflated": (lambda good: {"sinogram": zeros((5000, 72, 91))}, "200-fold"),
    "Fortran order": (lambda good: {"sinogram": zeros((5000, 72, 91), fortran_order=True)}, "200-fold"),
    "inflated spacing": (lambda good: {"sinogram": good, "pixel_mm": zeros((2**25,))}, "one number"),
}


@pytest.mark.parametrize("case", SINOGRAMS)
def test_reconstruct_refuses_huge_arrays_unread(smoke_study, tmp_path, case):
    members, cause = SINOGRAMS[case]
    path = save_members(tmp_path / "huge.npz", **members(measured(smoke_study)["sinogram"][0]))
    words = "reconstruct", smoke_study, path, "--out", tmp_path / "out", "--method=fbp"
    refusal(*words)  # the imports are not to be counted
    with little_memory():
        assert cause in refusal(*words)
