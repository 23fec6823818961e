"""From an estimate and its 95% interval over patients to a verdict."""

import math
from collections.abc import Iterable

from ctuq.io.tables import rounded
from ctuq.uq.jackknife import ROUNDING, Estimate

HOLDS, FAILS, UNKNOWN = VERDICTS = ("holds", "does not hold", "cannot tell")


def in_words(estimate: Estimate) -> str:
    ends = f"{rounded(estimate.low)} to {rounded(estimate.high)}"
    return f"{rounded(estimate.value)} ({'no interval' if math.isnan(estimate.low) else ends})"


def above(estimate: Estimate, level: float = 0.0) -> str:
    """Whether the quantity exceeds `level`: the whole interval must lie on one side."""
    low, high = (_excess(end, level) for end in (estimate.low, estimate.high))
    return HOLDS if low > 0 else FAILS if high <= 0 else UNKNOWN


def at_least(estimate: Estimate, level: float = 0.0) -> str:
    low, high = (_excess(end, level) for end in (estimate.low, estimate.high))
    return HOLDS if low >= 0 else FAILS if high < 0 else UNKNOWN


def at_most(estimate: Estimate, level: float = 0.0) -> str:
    return at_least(estimate.negated(), -level)


def every(verdicts: Iterable[str]) -> str:
    """A claim about several things fails with any of them, and holds only if there are some and all do."""
    found = set(verdicts)
    return FAILS if FAILS in found else HOLDS if found == {HOLDS} else UNKNOWN


def _excess(end: float, level: float) -> float:
    """`end` minus `level`, or exactly 0 if they differ only by rounding."""
    return 0.0 if math.isclose(end, level, rel_tol=ROUNDING, abs_tol=ROUNDING**2) else end - level
