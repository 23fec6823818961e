import numpy as np
import pytest
from scipy.stats import binom, norm

from ctuq.errors import InputError
from ctuq.uq.bounds import BOUNDS, CONFIDENCE_BOUNDS, upper_bound
from ctuq.uq.rcps import calibrate_rcps
from ctuq.uq.stretch import missed, nonconformity, stretch


def intervals(images, half_width, pixels=50, dtype=np.float64):
    random = np.random.default_rng(0)
    centre = random.uniform(size=(images, pixels))
    truth = centre + 0.1 * random.standard_normal(centre.shape)
    return [values.astype(dtype) for values in (centre - half_width, centre + half_width, truth)]


@pytest.mark.parametrize("bound", BOUNDS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("half_width", [0.0, 0.08, 0.6])
def test_lambda_is_the_least_at_which_the_applied_intervals_pass(bound, dtype, half_width):
    lower, upper, truth = intervals(200, half_width, dtype=dtype)
    fit = calibrate_rcps(lower, upper, truth, bound=bound)
    losses = missed(*fit.apply(lower, upper), truth).mean(axis=1)
    tighter = missed(*stretch(lower, upper, fit.lam - 1e-12), truth).mean(axis=1)
    assert upper_bound(losses, 0.05, bound) <= 0.1 < upper_bound(tighter, 0.05, bound)
    assert (fit.risk, fit.risk_bound) == pytest.approx((losses.mean(), upper_bound(losses, 0.05, bound)))


def test_lambda_is_right_when_one_patient_has_most_of_the_pixels():
    lower, upper, truth = intervals(400, 0.0)
    truth[40:] += 5
    groups = np.minimum(np.arange(400), 40)
    fit = calibrate_rcps(lower, upper, truth, 0.3, 0.1, "hoeffding", groups)

    def bound_at(lam):
        losses = missed(lower - lam, upper + lam, truth).mean(axis=1)
        return upper_bound(np.bincount(groups, losses) / np.bincount(groups), 0.1, "hoeffding")

    assert bound_at(fit.lam) <= 0.3 < bound_at(fit.lam - 1e-9)


def test_intervals_that_cover_too_much_shrink_and_never_cross():
    lower, upper, truth = intervals(200, 1.0)
    upper[:, 0] = lower[:, 0] + 0.01
    fit = calibrate_rcps(lower, upper, truth)
    low, high = fit.apply(lower, upper)
    assert fit.lam < -0.5
    assert (low <= high).all()


def test_perfect_intervals_need_no_stretch():
    assert calibrate_rcps(*np.zeros((3, 40, 5))).lam == 0


def test_copies_of_a_slice_add_no_evidence():
    arrays, names = intervals(50, 0.1), [f"patient {number}" for number in range(50)]
    once = calibrate_rcps(*arrays, groups=names)
    copied = calibrate_rcps(*(np.tile(values, (3, 1))[::-1] for values in arrays), groups=(names * 3)[::-1])
    assert (copied.lam, copied.n_units) == (once.lam, 50)


@pytest.mark.parametrize(("bound", "needed"), [("hoeffding", 150), ("hb", 29), ("wsr", 32), ("crc", 9)])
def test_too_few_patients_are_infeasible_and_the_stated_number_will_do(bound, needed):
    arrays = intervals(300, 0.1)
    with pytest.raises(InputError, match=f"^infeasible: needs at least {needed} "):
        calibrate_rcps(*arrays, bound=bound, groups=np.arange(300) % (needed - 1))
    assert calibrate_rcps(*arrays, bound=bound, groups=np.arange(300) % needed).risk_bound <= 0.1


@pytest.mark.parametrize("bound", CONFIDENCE_BOUNDS)
def test_the_true_risk_exceeds_epsilon_in_at_most_delta_of_the_draws(bound):
    """A patient's pixels all share one error: the hardest case for a bound."""
    random, draws, zeros = np.random.default_rng(0), 100, np.zeros((120, 3))
    truths = np.repeat(random.standard_normal((draws, 40, 1)), 3, axis=1) + zeros
    lams = [calibrate_rcps(zeros, zeros, truth, 0.3, 0.2, bound, np.arange(120) // 3).lam for truth in truths]
    risks = 2 * norm.sf(lams)
    assert (risks > 0.3).sum() <= binom.ppf(0.99, draws, 0.2)
    assert risks.mean() > 0.12


@pytest.mark.parametrize("limits", [None, (0.0, 1.0)])
@pytest.mark.parametrize("amount", [-2.0, -0.125, 0.0, 0.25])
def test_a_pixel_is_missed_exactly_when_its_shortfall_is_above_the_stretch(limits, amount):
    random = np.random.default_rng(0)
    lower, upper = np.sort(random.integers(-4, 13, (2, 2000)) / 8, axis=0)
    truth = random.integers(0, 9, 2000) / 8
    misses = missed(*stretch(lower, upper, amount, limits), truth)
    np.testing.assert_array_equal(nonconformity(lower, upper, truth, limits) > amount, misses)


@pytest.mark.parametrize(
    ("crossed", "cause"), [(1, "crossed quantiles.*np.minimum"), (2_000, "crossed"), (19_999, "swapped")]
)
def test_a_few_crossed_ends_are_told_from_swapped_ones(crossed, cause):
    truth = np.random.default_rng(0).normal(size=(50, 20, 20))
    lower, upper = np.full(truth.shape, -1.0), np.full(truth.shape, 1.0)
    lower.flat[:crossed] = 2
    with pytest.raises(ValueError, match=cause) as refused:
        calibrate_rcps(lower, upper, truth)
    assert ("swapped" in str(refused.value)) == (cause == "swapped")
    assert calibrate_rcps(np.minimum(lower, upper), np.maximum(lower, upper), truth).risk <= 0.1
