"""From an estimate and its 95% interval over patients to a verdict."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ctuq.evaluation.differences import RESAMPLES
from ctuq.evaluation.records import patient_totals
from ctuq.seeds import derive_seed
from ctuq.tables import rounded

HOLDS, FAILS, UNKNOWN = VERDICTS = ("holds", "does not hold", "cannot tell")
# Fewer patients all fall on one side by chance more often than a 95% interval allows: 1/2⁵ > 0.025.
FEWEST_PATIENTS = 6


class Estimate(NamedTuple):
    """The ends are NaN where there is no interval."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        ends = "no interval" if np.isnan(self.low) else f"{rounded(self.low)} to {rounded(self.high)}"
        return f"{rounded(self.value)} ({ends})"

    def negated(self) -> "Estimate":
        return Estimate(-self.value, -self.high, -self.low)


def above(estimate: Estimate, level: float = 0.0) -> str:
    """Whether the quantity exceeds `level`: the whole interval must lie on one side."""
    return HOLDS if estimate.low > level else FAILS if estimate.high <= level else UNKNOWN


def at_least(estimate: Estimate, level: float = 0.0) -> str:
    return HOLDS if estimate.low >= level else FAILS if estimate.high < level else UNKNOWN


def at_most(estimate: Estimate, level: float = 0.0) -> str:
    return at_least(estimate.negated(), -level)


def every(verdicts: Iterable[str]) -> str:
    """A claim about several things fails with any of them, and holds only if there are some and all do."""
    found = set(verdicts)
    return FAILS if FAILS in found else HOLDS if found == {HOLDS} else UNKNOWN


class Bootstrap:
    """Resamples of the patients who own the rows. Row 0 of every result takes each patient once."""

    def __init__(self, patients: Sequence[str], seed: int) -> None:
        self._patients = list(patients)
        names, self._owners = np.unique(np.asarray(self._patients, str), return_inverse=True)
        count = len(names)
        random = np.random.default_rng(derive_seed(seed, "bootstrap"))
        drawn = random.multinomial(count, np.full(count, 1 / count), RESAMPLES if count > 1 else 0)
        self._weights = np.vstack([np.ones(count), drawn])

    def means(self, values: np.ndarray) -> np.ndarray:
        """(resamples, ...) means over the rows of `values` (rows, ...)."""
        sizes = patient_totals(np.ones_like(values, float), self._patients)
        return (self._weights @ patient_totals(values, self._patients)) / (self._weights @ sizes)

    def mean(self, values: np.ndarray) -> Estimate:
        return percentile_interval(self.means(values))

    def statistic(self, of_weights: Callable[[np.ndarray], np.ndarray]) -> Estimate:
        """`of_weights` maps how often each row is taken, (resamples, rows), to (resamples,)."""
        return percentile_interval(of_weights(self._weights[:, self._owners]))


def percentile_interval(resampled: np.ndarray) -> Estimate:
    low, high = np.quantile(resampled[1:], [0.025, 0.975]) if len(resampled) > 1 else (np.nan, np.nan)
    return Estimate(float(resampled[0]), float(low), float(high))


def widened_auroc(auroc: Estimate, patients: int) -> Estimate:
    """The interval, widened to take in Newcombe's (2006) score interval for that many patients a side.

    If the scores happen to separate perfectly, every resample does too, and the bootstrap has no width.
    """
    true = np.linspace(0, 1, 10001)
    overlap = (1 - true) / (2 - true) + true / (1 + true)
    variance = true * (1 - true) * (1 + (patients - 1) * overlap) / patients**2
    plausible = true[np.abs(true - auroc.value) <= 1.96 * np.sqrt(variance)]
    return Estimate(auroc.value, np.minimum(auroc.low, plausible[0]), np.maximum(auroc.high, plausible[-1]))


def range_interval(means: np.ndarray) -> Estimate:
    """The best minus the worst of several means, from their resamples (resamples, things).

    Best and worst are picked after the fact, so the margin is one that covers all pairs at once.
    """
    margin = np.quantile(np.ptp(means[1:] - means[0], axis=1), 0.95) if len(means) > 1 else np.nan
    spread = float(np.ptp(means[0]))
    return Estimate(spread, float(np.maximum(spread - margin, 0.0)), float(spread + margin))
