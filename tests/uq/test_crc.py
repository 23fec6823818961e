"""Conformal risk control, against exact fractions and in a population whose risk is known."""

from fractions import Fraction

import numpy as np
import pytest
from scipy.stats import norm

from ctuq.errors import InputError
from ctuq.uq.bounds import passes, units_needed, upper_bound
from ctuq.uq.needs import explain_too_few
from ctuq.uq.rcps import calibrate_rcps
from ctuq.uq.search import LossCurves, smallest_lambda
from ctuq.uq.stretch import missed


def test_it_is_the_papers_formula_whatever_delta():
    losses = [0.0, 0.25, 0.05, 0.1]
    assert upper_bound(losses, 0.05, "crc") == upper_bound(losses, 0.5, "crc") == pytest.approx(1.4 / 5)


def test_one_over_epsilon_less_one_units_are_enough_and_fewer_are_not():
    for units in range(1, 200):
        assert units_needed(1 / (units + 1), 0.05, "crc") == units
    assert [units_needed(epsilon, 0.05, "crc") for epsilon in (0.1, 0.0999, 0.07, 0.9)] == [9, 10, 14, 1]
    with pytest.raises(InputError, match="needs at least 9 calibration images, has 8"):
        calibrate_rcps(*np.zeros((3, 8, 5)), bound="crc")


@pytest.mark.parametrize(("epsilon", "units"), [("0.1", 9), ("0.1", 19), ("0.07", 99), ("0.3", 13)])
@pytest.mark.parametrize("pixels", [10, 70, 10**7])
def test_losses_that_just_reach_epsilon_pass_and_one_more_pixel_does_not(epsilon, units, pixels):
    allowed = (Fraction(epsilon) * (units + 1) - 1) * pixels
    assert allowed.denominator == 1
    misses = np.random.default_rng(0).multinomial(int(allowed), np.full(units, 1 / units), 500)
    just, more = misses / pixels, (misses + np.eye(units)[0]) / pixels
    assert passes(just, just, float(epsilon), 0.05, "crc").all()
    assert not passes(more, more, float(epsilon), 0.05, "crc").any()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_nine_units_have_every_pixel_covered_and_no_more(dtype):
    centre, truth = np.random.default_rng(0).uniform(size=(2, 9, 3000)).astype(dtype)
    fit = calibrate_rcps(centre, centre, truth, bound="crc")
    assert fit.lam == pytest.approx(np.abs(truth - centre).max())
    assert (fit.risk, fit.risk_bound) == (0, 0.1)
    assert not missed(*fit.apply(centre, centre), truth).any()


@pytest.mark.parametrize("keep", [0.5, 1e-6])
def test_thinning_never_drops_the_score_that_nine_units_depend_on(keep):
    scores = np.random.default_rng(0).normal(size=(9, 1000))
    assert smallest_lambda(LossCurves(scores, keep), 0.1, 0.05, "crc") == scores.max()


@pytest.mark.parametrize(("units", "expected"), [(9, 1 / 10), (14, 1 / 15), (39, 4 / 40)])
def test_the_mean_risk_is_the_closed_form_but_single_draws_exceed_epsilon_more_often_than_delta(
    units, expected
):
    """With one pixel a unit this is split conformal prediction, whose mean risk is ⌊ε(n + 1)⌋/(n + 1)."""
    errors = np.abs(np.random.default_rng(units).standard_normal((1000, units, 1)))
    risks = 2 * norm.sf([smallest_lambda(LossCurves(draw), 0.1, 0.05, "crc") for draw in errors])
    assert risks.mean() == pytest.approx(expected, abs=3 * risks.std() / len(risks) ** 0.5)
    assert np.mean(risks > 0.1) > 3 * 0.05


@pytest.mark.parametrize(("patients", "offered"), [(8, False), (9, True), (28, True), (29, False)])
def test_it_is_offered_only_where_no_confidence_bound_will_do_and_then_as_weaker(patients, offered):
    rcps = {"procedure": "additive", "epsilon": 0.1, "delta": 0.05, "bound": "hoeffding"}
    need = explain_too_few(patients, rcps, "--")
    assert ("crc" in need) == ("--bound=crc needs only 9, but its guarantee is weaker" in need) == offered
    own = explain_too_few(patients, rcps | {"bound": "crc"}, "--")
    assert own.startswith("the crc bound needs at least 9 at epsilon 0.1. ") == (patients < 9) == bool(own)
