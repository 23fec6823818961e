import numpy as np
import pytest

from ctuq.uq.bounds import BOUNDS, passes
from ctuq.uq.search import LossCurves, smallest_lambda


def plain_losses(units, lams):
    return np.stack([(unit > lams[:, None]).mean(axis=1) for unit in units], axis=1)


def exhaustive_search(units, epsilon, delta, bound):
    """Try every score, and take the one after the last that is refused."""
    lams = np.unique(np.concatenate([[-np.inf], *units]))
    losses = plain_losses(units, lams)
    refused = ~passes(losses, losses, epsilon, delta, bound)
    return lams[np.flatnonzero(refused)[-1] + 1]


@pytest.mark.parametrize("bound", BOUNDS)
@pytest.mark.parametrize("seed", range(8))
def test_the_search_equals_trying_every_score(bound, seed):
    random = np.random.default_rng(seed)
    units = [random.normal(random.normal(), 1, random.integers(1, 40)) for _ in range(60)]
    units = [np.where(unit < -1, -np.inf, unit.round(1) if seed % 2 else unit) for unit in units]
    assert smallest_lambda(LossCurves(units), 0.25, 0.1, bound) == exhaustive_search(units, 0.25, 0.1, bound)


def test_a_lone_refusal_above_accepted_values_is_found():
    curves = LossCurves([np.arange(1000.0)])
    lone = 0.123  # the loss for λ in [876, 877)
    found = curves.smallest_accepted(lambda low, high: ((high < 0.5) & ((low > lone) | (high < lone)))[:, 0])
    assert found == 877


@pytest.mark.parametrize("keep", [0.9, 0.5, 0.07])
def test_thinning_keeps_small_losses_exact_and_rounds_the_others_up(keep):
    units = np.random.default_rng(0).normal(size=(3, 2000))
    units[0, :700] = -np.inf
    curves, lams = LossCurves(units, keep), np.linspace(-5, 5, 400)
    exact = plain_losses(units, lams)
    excess = curves.losses(lams) - exact
    assert curves.steps.sum() <= keep * units.size + 6
    assert not excess[exact <= keep / 2].any()
    assert excess.min() == 0
    assert excess.max() < 2 / keep / 2000


def test_ties_at_zero_give_the_same_lambda_when_the_cpu_flushes_subnormal_numbers():
    import torch

    curves = LossCurves(np.repeat([-1.0, 0.0, 1.0], [50, 48, 2]) for _ in range(3))
    torch.set_flush_denormal(True)
    try:
        assert curves.lambda_at(0.1) == 0
        assert curves.lambda_at(0.6) == -1
    finally:
        torch.set_flush_denormal(False)
