import math

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.stats import binom

from ctuq.uq.bounds import (
    BOUNDS,
    CONFIDENCE_BOUNDS,
    highest_accepted_loss,
    passes,
    units_needed,
    upper_bound,
    upper_bounds,
)


def plain_wsr(losses, delta):
    """The bound as Bates and others print it, one loss after another."""

    def capital(risk):
        total, squares, wealth, best = 0.5, 0.25, 1.0, 0.0
        for i, loss in enumerate(losses, 1):
            bet = min(1, math.sqrt(2 * math.log(1 / delta) / (len(losses) * squares / i)))
            wealth *= 1 - bet * (loss - risk)
            best = max(best, wealth)
            total += loss
            squares += (loss - total / (1 + i)) ** 2
        return best

    return brentq(lambda risk: capital(risk) - 1 / delta, 0, 1)


def test_hoeffding_is_the_slides_formula():
    assert upper_bound([0.0, 0.1] * 50, 0.05, "hoeffding") == pytest.approx(
        0.05 + (math.log(20) / 200) ** 0.5
    )


def test_hoeffding_bentkus_at_zero_losses():
    assert upper_bound(np.zeros(100), 0.1, "hb") == pytest.approx(0.022763, abs=1e-6)


def test_hoeffding_bentkus_rounds_the_count_up():
    assert upper_bound(np.full(100, 0.035), 0.05, "hb") == pytest.approx(0.0992, abs=5e-5)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_hoeffding_bentkus_counts_100_losses_of_7_percent_as_7(dtype):
    expected = brentq(lambda risk: math.e * binom.cdf(7, 100, risk) - 0.05, 0.07, 1)
    assert upper_bound(np.full(100, 0.07, dtype), 0.05, "hb") == pytest.approx(expected)


@pytest.mark.parametrize("count", [20, 300])
def test_wsr_equals_the_printed_recursion(count):
    losses = np.random.default_rng(0).beta(0.3, 1, count)
    assert upper_bounds(losses, 0.05, "wsr") == pytest.approx(plain_wsr(losses, 0.05))


def test_sorted_losses_do_not_mislead_wsr():
    losses = np.repeat([0.0, 1.0], 200)
    assert upper_bounds(losses, 0.05, "wsr") < 0.5 < upper_bound(losses, 0.05, "wsr")


@pytest.mark.parametrize("bound", BOUNDS)
@pytest.mark.parametrize("losses", [[1.0], [1.0] * 50])
def test_the_worst_losses_give_a_bound_of_one(bound, losses):
    assert upper_bound(losses, 0.05, bound) == 1


@pytest.mark.parametrize("bound", CONFIDENCE_BOUNDS)
@pytest.mark.parametrize("count", [42, 200])
@pytest.mark.parametrize("shape", [(0.01, 0.09), (0.5, 4.5), (20, 180), (0.05, 0.05)])
def test_a_bound_is_below_the_true_risk_in_at_most_delta_of_the_draws(bound, count, shape):
    draws, delta = 1000, 0.1
    losses = np.random.default_rng(0).beta(*shape, (draws, count))
    broken = passes(losses, losses, shape[0] / sum(shape), delta, bound)
    assert broken.sum() <= binom.ppf(0.999, draws, delta)


@pytest.mark.parametrize(("bound", "needed"), [("hoeffding", 150), ("hb", 29), ("wsr", 32), ("crc", 9)])
def test_the_number_of_units_needed_is_the_least_that_works(bound, needed):
    assert units_needed(0.1, 0.05, bound) == needed
    assert upper_bound([0] * needed, 0.05, bound) <= 0.1 < upper_bound([0] * (needed - 1), 0.05, bound)


@pytest.mark.parametrize("bound", BOUNDS)
def test_the_highest_accepted_loss_brings_the_bound_to_epsilon(bound):
    loss = highest_accepted_loss(256, 0.1, 0.05, bound)
    below, above = (upper_bound([loss + step] * 256, 0.05, bound) for step in (-1e-6, 1e-6))
    assert below <= 0.1 < above
