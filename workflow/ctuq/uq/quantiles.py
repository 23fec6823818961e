"""Which order statistics bound a new sample. Settings are checked with this, so it imports no numpy."""

import math
from fractions import Fraction

from ctuq.errors import InputError


def order_statistics(count: int, alpha: float) -> tuple[int, int]:
    """Return the ranks ⌊(m+1)α/2⌋ and ⌈(m+1)(1−α/2)⌉, from 1, of the calibrated quantiles of m samples.

    A further sample of the same distribution falls between them with probability at least 1 − α.
    """
    if not 0 < alpha < 1:
        raise InputError(f"alpha must lie between 0 and 1, not {alpha}.")
    tail = (exact_fraction(alpha) or Fraction(alpha)) / 2
    lower = math.floor((count + 1) * tail)
    if lower < 1:
        raise InputError(
            f"Quantiles at alpha = {alpha} need at least {math.ceil(1 / tail) - 1} samples "
            f"(members × draws), but there are {count}. Draw more samples or raise alpha."
        )
    return lower, count + 1 - lower


def exact_fraction(level: float) -> Fraction:
    """Return the exact fraction that `level` stands for: flooring 100 × 0.29 = 28.999… would lose a rank."""
    return Fraction(float(level)).limit_denominator(10**12)
