"""Simulated studies whose true statistics are known. `python -m tests.uq.simulation` prints the coverages.

Each statistic takes `draw`, which gives patients' values of mean 0 and variance 1 in the shape asked for.
It returns the true value, and an estimate for each study.
"""

from functools import partial
from itertools import product, repeat

import numpy as np
from scipy import stats
from scipy.special import ndtr, ndtri

from ctuq.evaluation.coverage.shifts import auroc
from ctuq.evaluation.quality.differences import CURVES, curve_metric
from ctuq.uq.calibration import LEVELS
from ctuq.uq.jackknife import (
    auroc_interval,
    difference_interval,
    distance_interval,
    effective_patients,
    interval,
    range_interval,
    ratio_interval,
    replicate_means,
)

POPULATIONS = {
    "normal": stats.norm(),
    "t(3)": stats.t(3),
    "exponential": stats.expon(),
    "lognormal": stats.lognorm(1),
}
CASES = [*((name, 1) for name in POPULATIONS), ("exponential", -1), ("lognormal", -1)]
_LARGE = 400_000


def means(values):
    """The replicates (studies, 1 + patients, ...) of values (patients, studies, ...)."""
    return replicate_means(values, map(str, range(len(values)))).swapaxes(0, 1)


def mean(draw, n, studies):
    return 0, [interval(one, n) for one in means(draw(n, studies))]


def mean_of_unequal_patients(draw, n, studies, most):
    """Patients have from 1 to `most` slices, which are all alike: the hardest case."""
    owners = np.repeat(np.arange(n), np.geomspace(1, most, n).round().astype(int))
    replicates, effective = replicate_means(draw(n, studies)[owners], owners), effective_patients(owners)
    return 0, [interval(one, effective) for one in replicates.T]


def root_mean_square(draw, n, studies):
    """As RMSE and sharpness are. The patients' squared errors under the two methods are partly shared."""
    shared = np.exp(0.3 * stats.norm.rvs(size=(n, studies), random_state=n) - 0.3**2 / 2)
    first, second = means(np.maximum(2 + shared + 0.2 * draw(n, studies), 0)), means(1 + shared)
    return 3**0.5 - 2**0.5, list(map(difference_interval, np.sqrt(first), np.sqrt(second), repeat(n)))


def ratio(draw, n, studies):
    """Scores are positive, so the values are moved to start at 0: a lognormal then spans a factor of 50."""
    large = draw(_LARGE)
    least = np.quantile(large, 0.001)
    first, second = (np.maximum(draw(n, studies) - least, 1e-3) for _ in range(2))
    # The skew that a sign gives is in the numerator, so the denominator varies less.
    second = (second + 3 * (large.mean() - least)) / 4
    return 5, list(map(ratio_interval, means(5 * first), means(second), repeat(n)))


def calibration_error(draw, n, studies, metric):
    """Each patient's errors have their own size and bias, and the second method's are 1.5 times the first's.

    The first is calibrated for a typical patient, so it lies near the corner of the metric.
    """
    distance = partial(curve_metric, metric)

    def curves(size, bias):
        def below(levels):
            return ndtr((ndtri(levels) - bias) / size)

        return (
            below(0.5 + LEVELS / 2) - below(0.5 - LEVELS / 2) if metric == "mace_interval" else below(LEVELS)
        )

    # The studies draw from a finite population, whose true value is then exact.
    size, bias = np.exp(0.2 * draw(5000, 1)), 0.05 * draw(5000, 1)
    first, second = curves(size, bias), curves(1.5 * size, 1.5 * bias)
    return distance(first.mean(axis=0)) - distance(second.mean(axis=0)), [
        distance_interval(distance, *(replicate_means(one[chosen], range(n)) for one in (first, second)), n)
        for chosen in np.random.default_rng(n).integers(len(size), size=(studies, n))
    ]


def best_minus_worst(draw, n, studies, gap):
    """Five members. One lies `gap` above the rest, and has the most noise, so its skew does not cancel."""
    values = draw(n, studies, 5) * [1, 0.3, 0.3, 0.3, 0.3] + [gap, 0, 0, 0, 0]
    return gap, list(map(range_interval, means(values), repeat(n)))


def area_under_curve(draw, n, studies):
    kept = [np.arange(n) != left_out for left_out in range(-1, n)]
    shifted, clean = draw(studies, n) + 1.5, draw(studies, n)
    return auroc(draw(_LARGE) + 1.5, draw(_LARGE)), [
        auroc_interval(np.array([auroc(one[keep], other[keep]) for keep in kept]), n)
        for one, other in zip(shifted, clean, strict=True)
    ]


STATISTICS = {
    "mean": mean,
    "mean, with 1 to 3 slices a patient": partial(mean_of_unequal_patients, most=3),
    "mean, with 1 to 30 slices a patient": partial(mean_of_unequal_patients, most=30),
    "difference of root mean squares": root_mean_square,
    "ratio of means": ratio,
    **{f"difference in {metric}": partial(calibration_error, metric=metric) for metric in CURVES},
    "best minus worst of 5 equal members": partial(best_minus_worst, gap=0),
    "best minus worst, with one ahead": partial(best_minus_worst, gap=2),
    "AUROC": area_under_curve,
}
SLOW = [name for name in STATISTICS if name.startswith(("difference in", "best", "AUROC"))]


def simulate(statistic, population, sign, n, studies):
    """The share of studies whose interval holds the true value, and the intervals' median width."""
    random, values = np.random.default_rng([n, len(population)]), POPULATIONS[population]

    def draw(*shape):
        return sign * (values.rvs(shape, random_state=random) - values.mean()) / values.std()

    truth, estimates = STATISTICS[statistic](draw, n, studies)
    _, low, high = np.transpose(estimates)
    return np.mean((low <= truth) & (truth <= high)), np.median(high - low)


def table_row(statistic):
    """For each population, the least coverage with 6, 12 or 22 patients and either sign."""
    studies, least = 1000 if statistic in SLOW else 5000, dict.fromkeys(POPULATIONS, 1.0)
    for (population, sign), n in product(CASES, (6, 12, 22)):
        least[population] = min(least[population], simulate(statistic, population, sign, n, studies)[0])
    return f"| {statistic} | {' | '.join(f'{share:.1%}' for share in least.values())} |"


if __name__ == "__main__":
    print("| statistic |", " | ".join(POPULATIONS), "|")
    for name in STATISTICS:
        print(table_row(name), flush=True)
