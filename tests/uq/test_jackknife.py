"""The 95% intervals cover, are not much wider than Student's, and do not turn on rounding."""

import numpy as np
import pytest
from scipy import stats

from ctuq.uq.jackknife import (
    Estimate,
    difference_interval,
    effective_patients,
    interval,
    range_interval,
    ratio_interval,
    replicate_means,
)
from tests.uq.simulation import CASES, SLOW, STATISTICS, simulate


def replicates(values):
    return replicate_means(np.asarray(values, float), range(len(values)))


def of_mean(values):
    return interval(replicates(values), len(values))


@pytest.mark.parametrize("patients", [6, 9, 14, 22])
@pytest.mark.parametrize(("population", "sign"), CASES)
def test_a_mean_is_covered_in_93_of_100_studies(population, sign, patients):
    assert simulate("mean", population, sign, patients, 2000)[0] >= 0.93


@pytest.mark.slow
@pytest.mark.parametrize("statistic", list(STATISTICS)[1:])
def test_every_other_statistic_is_covered_too(statistic):
    """Too few studies for each case alone, so the hardest cases are pooled. The docs' table has them all."""
    studies = 100 if statistic in SLOW else 1000
    found = [simulate(statistic, "lognormal", sign, n, studies)[0] for sign in (1, -1) for n in (6, 22)]
    assert np.mean(found) >= 0.93


@pytest.mark.parametrize(("patients", "most"), [(6, 2.2), (12, 1.8), (22, 1.6), (1000, 1.2)])
@pytest.mark.parametrize("population", [stats.norm(), stats.t(3), stats.expon(), stats.lognorm(1)])
def test_the_interval_holds_students_and_is_not_much_wider(population, patients, most):
    samples = population.rvs((6000 // patients, patients), random_state=0)
    _, low, high = np.transpose([of_mean(values) for values in samples])
    theirs = stats.ttest_1samp(samples, 0, axis=1).confidence_interval()
    assert np.all((low <= theirs.low + 1e-9) & (high >= theirs.high - 1e-9))
    assert np.median((high - low) / (theirs.high - theirs.low)) <= most


def test_the_ends_are_those_of_the_formula_in_the_docs():
    values = np.array([0.1, 0.2, 0.2, 0.4, 0.5, 0.7, 0.9, 1.1, 3.0])
    t, error = stats.t.ppf(0.975, 8), stats.sem(values)
    stretch = (2 + 3 * stats.skew(values, bias=False)) * (2 * t**2 + 1) / 18
    assert of_mean(values) == pytest.approx(values.mean() + error * np.array([0, -t, t + stretch]))
    assert of_mean(-values) == pytest.approx(of_mean(values).negated())


@pytest.mark.parametrize("patients", range(1, 6))
def test_up_to_five_patients_give_a_value_and_no_interval(patients):
    values = np.arange(1.0, 1 + patients)
    first, second = replicates(2 * values), replicates(values)
    for estimate, value in [
        (of_mean(values), values.mean()),
        (difference_interval(first, second, 3), values.mean()),
        (ratio_interval(first, second, 3), 2),
        (range_interval(np.stack([first, second], 1), 3), values.mean()),
    ]:
        assert estimate == pytest.approx((value, np.nan, np.nan), nan_ok=True)


@pytest.mark.parametrize("value", [0, 0.1, -3e-9, 1e12])
def test_without_spread_the_interval_is_a_point(value):
    assert of_mean([value] * 7) == pytest.approx([value] * 3, rel=1e-13, abs=0)


@pytest.mark.filterwarnings("error")
def test_an_infinite_value_gives_no_interval_and_no_warning():
    perfect, usual = replicates([np.inf, 1, 2, 3, 4, 5]), replicates([0, 1, 2, 3, 4, 5])
    assert difference_interval(perfect, usual, 6) == pytest.approx((np.inf, np.nan, np.nan), nan_ok=True)
    assert np.isnan(difference_interval(perfect, perfect, 6)).all()
    assert np.isnan(ratio_interval(usual, 0 * usual, 6)[1:]).all()


@pytest.mark.parametrize("size", [1e-6, 1, 1e6])
def test_a_difference_of_rounding_is_0_and_a_small_real_one_is_not(size):
    values = size * np.random.default_rng(0).uniform(0.8, 0.9, 12)
    for rounded in (values.astype(np.float32), np.nextafter(values, np.inf)):
        assert difference_interval(replicates(rounded), replicates(values), 12) == (0, 0, 0)
    assert difference_interval(replicates(values * (1 + 1e-5)), replicates(values), 12).low > 0


def test_patients_with_most_of_the_slices_count_as_fewer():
    assert effective_patients("aabbccddeeff") == pytest.approx(6)
    assert effective_patients("abcdeeff") == pytest.approx((8**3 / 20) ** 0.5)
    assert effective_patients("abcde" + "f" * 100) == 3


def test_an_interval_is_cut_to_what_is_possible_unless_its_value_is_impossible():
    assert Estimate(0.1, -0.2, 1.3).within(0, 1) == (0.1, 0, 1)
    assert Estimate(-0.1, -0.2, 0.3).within(0, 1) == (-0.1, -0.2, 0.3)
