import numpy as np
import pytest

from ctuq.uq.variance import RunningMoments, decompose


def test_a_small_case_worked_by_hand():
    parts = decompose([[0, 2], [4, 10]], eps=0.5)
    assert (parts.mean, parts.aleatoric, parts.epistemic, parts.predictive) == (4, 5.25, 9, 14.25)


def test_predictive_variance_is_that_of_all_samples_plus_the_floor():
    random = np.random.default_rng(0)
    samples = random.normal(size=(3, 21, 4, 5)) + random.normal(size=(3, 1, 4, 5))
    parts = decompose(samples, eps=0.1)
    assert parts.mean == pytest.approx(samples.mean(axis=(0, 1)))
    assert parts.predictive == pytest.approx(samples.var(axis=(0, 1)) + 0.01)
    assert parts.epistemic == pytest.approx(samples.mean(axis=1).var(axis=0))


def test_float32_samples_with_a_tiny_spread_keep_their_variance():
    samples = np.random.default_rng(0).normal(0.9, 1e-4, (5, 128, 200)).astype(np.float32)
    parts, exact = decompose(samples), samples.astype(np.float64)
    assert parts.aleatoric == pytest.approx(exact.var(axis=1).mean(axis=0), rel=1e-4, abs=0)
    assert parts.epistemic == pytest.approx(exact.mean(axis=1).var(axis=0), rel=1e-4, abs=0)
    assert parts.predictive.mean() == pytest.approx(1e-8, rel=0.01, abs=0)


def test_equal_draws_have_no_variance():
    assert not decompose(np.full((2, 7, 3), 0.9, np.float32)).predictive.any()


@pytest.mark.parametrize("chunks", [1, 3, 20])
def test_running_moments_do_not_depend_on_the_chunks(chunks):
    draws = np.random.default_rng(0).normal(size=(20, 6))
    moments = RunningMoments((6,))
    for chunk in np.array_split(draws, chunks):
        moments.add(chunk)
    assert moments.mean == pytest.approx(draws.mean(axis=0))
    assert moments.variance == pytest.approx(draws.var(axis=0))
