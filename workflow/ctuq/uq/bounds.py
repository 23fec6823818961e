"""Upper confidence bounds on the mean of independent losses in [0, 1], after Bates and others (2021).

Each bound is written as a test of a risk R: the bound is the smallest R that passes. The search for λ
only ever asks whether ε passes, which needs no root finding.

`crc`, conformal risk control (Angelopoulos and others, 2022), is searched in the same way but is no
confidence bound. The least λ with (n·mean loss + 1)/(n + 1) ≤ ε has a risk of at most ε in expectation over
the n calibration units, which is weaker, and has no δ.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterable
from functools import cache

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import bdtr, rel_entr

from ctuq.errors import InputError
from ctuq.io.array_like import as_array
from ctuq.seeds import derive_seed

CONFIDENCE_BOUNDS = ("hoeffding", "hb", "wsr")
BOUNDS = (*CONFIDENCE_BOUNDS, "crc")
# Coarser than the rounding errors of a sum of losses, and finer than one pixel of any calibration set.
_CRC_DECIMALS = 13
_BISECTIONS = 50
_LEAST_EPSILON = 1e-5


def upper_bound(losses: ArrayLike, delta: float, bound: str, *, seed: int = 0) -> float:
    """Return an upper confidence bound on the expected loss, or the criterion of conformal risk control.

    Args:
        losses: (n,) independent losses in [0, 1].
        delta: The chance that the bound may fail, between 0 and 1. It has no effect on "crc".
        bound: "hoeffding", "hb" (Hoeffding–Bentkus), "wsr" (Waudby-Smith and Ramdas) or "crc".
        seed: Fixes the shuffle for WSR, which takes the losses in turn and would be misled by sorted ones.

    Returns:
        A number of at most 1 that is at least the expected loss with probability 1 − `delta`. For "crc" it
        is (n·mean loss + 1)/(n + 1), which is weaker: it is at least the expected loss only on average.

    Example:
        >>> losses = [0.0, 0.1] * 50
        >>> print(f"{ctuq.upper_bound(losses, delta=0.05, bound='hoeffding'):.3f}")  # 0.05 + √(ln 20 / 200)
        0.172
    """
    values = as_array(losses, "losses")
    if values.dtype == np.float32:
        # Widened bit for bit, 100 losses of 0.07 would total 7.00000003, which Hoeffding–Bentkus counts as 8.
        values = values.astype(str).astype(np.float64)
    check_bound(bound)
    check_level("delta", delta)
    if values.ndim != 1:
        raise InputError(f"losses must have the shape (n,), one for each unit, not {values.shape}.")
    if values.min() < 0 or values.max() > 1:
        raise InputError(f"losses must lie in [0, 1], but they span [{values.min():g}, {values.max():g}].")
    if bound == "wsr":
        values = values[[int(unit) for unit in shuffled(map(str, range(len(values))), seed)]]
    return float(upper_bounds(values, delta, bound))


def shuffled(units: Iterable[str], seed: int, purpose: str = "bets") -> list[str]:
    """Return the distinct `units` in a random order that depends on their names, not on their listing."""
    return sorted(set(units), key=lambda unit: derive_seed(seed, purpose, unit))


def upper_bounds(losses: np.ndarray, delta: float, bound: str) -> np.ndarray:
    """Return the bound for each row of `losses` (..., n), taken in the order given."""
    if bound == "crc":
        return np.round((losses.sum(axis=-1) + 1) / (losses.shape[-1] + 1), _CRC_DECIMALS)
    return _bisect(lambda risk: passes(losses, losses, risk, delta, bound), losses.shape[:-1])


def passes(
    low: np.ndarray, high: np.ndarray, risk: np.ndarray | float, delta: float, bound: str
) -> np.ndarray:
    """Tell where the bound is at most `risk` for all losses between `low` and `high`, both (..., n).

    The answer is exact where low equals high. Otherwise True is certain, and False may be too cautious.
    """
    n = high.shape[-1]
    if bound == "crc":
        return upper_bounds(high, delta, bound) <= np.round(risk, _CRC_DECIMALS)
    if bound == "wsr":
        return _wsr_log_capital(low, high, np.asarray(risk), delta) > -math.log(delta)
    if bound == "hb":
        return _hb_p_value(high.sum(axis=-1), n, risk) < delta
    return high.mean(axis=-1) + math.sqrt(-math.log(delta) / (2 * n)) <= risk


@cache
def units_needed(epsilon: float, delta: float, bound: str) -> int:
    """Return the fewest units with which the bound can reach `epsilon`, which it does for losses of 0."""

    def enough(n: int) -> bool:
        zeros = np.broadcast_to(0.0, n)
        return bool(passes(zeros, zeros, epsilon, delta, bound))

    if epsilon < _LEAST_EPSILON:
        raise InputError(
            f"epsilon = {epsilon:g} is beyond any calibration set. Use {_LEAST_EPSILON:g} or more."
        )
    if bound == "hoeffding":
        return math.ceil(-math.log(delta) / (2 * epsilon**2))
    ceiling = 1
    while not enough(ceiling):
        ceiling *= 2
    return 1 + bisect_left(range(1, ceiling), True, key=enough)


def highest_accepted_loss(n: int, epsilon: float, delta: float, bound: str) -> float:
    """Return the loss which, if all n units had it, would bring the bound to `epsilon`."""

    def rejected(loss: np.ndarray) -> np.ndarray:
        losses = np.full(n, loss)
        return ~passes(losses, losses, epsilon, delta, bound)

    return float(_bisect(rejected, ()))


def delta_of(bound: str, delta: float) -> float | None:
    """Return the probability that the bound's guarantee fails, or None if it holds in expectation."""
    return delta if bound in CONFIDENCE_BOUNDS else None


def check_bound(bound: str) -> None:
    if bound not in BOUNDS:
        raise InputError(f"There is no bound {bound!r}: choose one of {', '.join(BOUNDS)}.")


def check_level(name: str, level: float) -> None:
    if level is None or isinstance(level, str):
        raise InputError(f"{name} must be a number, not {level!r}.")
    if not 0 < level < 1:
        raise InputError(f"{name} must lie between 0 and 1, not {level}.")


def _bisect(holds: Callable[[np.ndarray], np.ndarray], shape: tuple[int, ...]) -> np.ndarray:
    """Return where in [0, 1] `holds` turns true, rounded up, or 1 if it never does."""
    low, high = np.zeros(shape), np.ones(shape)
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        true = holds(middle)
        low, high = np.where(true, low, middle), np.where(true, middle, high)
    return high


def _hb_p_value(total: np.ndarray, n: int, risk: np.ndarray | float) -> np.ndarray:
    """Return min(exp(−n·KL(r‖R)), e·P(Binomial(n, R) ≤ ⌈n·r⌉)) for r = total / n, or 1 if r ≥ R."""
    mean = np.minimum(total / n, risk)
    divergence = rel_entr(mean, risk) + rel_entr(1 - mean, 1 - risk)
    # A whole total can come out a rounding error too high, as 100 × 0.07 does.
    count = np.ceil(total * (1 - 1e-13))
    return np.minimum(np.exp(-n * divergence), math.e * bdtr(count, n, risk))


def _wsr_log_capital(low: np.ndarray, high: np.ndarray, risk: np.ndarray, delta: float) -> np.ndarray:
    """Bound max_i Σ_{j≤i} ln(1 − ν_j (L_j − R)) from below over low ≤ L ≤ high, by interval arithmetic.

    m_i = (½ + Σ_{j≤i} L_j) / (1 + i), and the bets ν come from the deviations L_j − m_j.
    """
    steps = np.arange(2, high.shape[-1] + 2)
    least = low - (0.5 + high.cumsum(axis=-1)) / steps
    most = high - (0.5 + low.cumsum(axis=-1)) / steps
    largest_bets = _wsr_bets(np.clip(0.0, least, most), delta)
    smallest_bets = _wsr_bets(np.maximum(-least, most), delta)
    gain = risk[..., None] - high
    return np.log1p(np.where(gain > 0, smallest_bets, largest_bets) * gain).cumsum(axis=-1).max(axis=-1)


def _wsr_bets(deviations: np.ndarray, delta: float) -> np.ndarray:
    """Return ν_i = min(1, √(2 ln(1/δ) / (n·v_{i−1}))), where v_i = (¼ + Σ_{j≤i} deviation_j²) / (1 + i)."""
    n = deviations.shape[-1]
    earlier = np.zeros(deviations.shape)
    np.cumsum(deviations[..., :-1] ** 2, axis=-1, out=earlier[..., 1:])
    variance = (0.25 + earlier) / np.arange(1, n + 1)
    return np.minimum(1.0, np.sqrt(-2 * math.log(delta) / (n * variance)))
