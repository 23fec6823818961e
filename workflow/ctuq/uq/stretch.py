"""Intervals stretched by λ, and each pixel's nonconformity score: the least λ that covers its truth."""

import numpy as np

Limits = tuple[float, float] | None


def stretch(
    lower: np.ndarray, upper: np.ndarray, amount: np.ndarray | float, limits: Limits = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return [lower − amount, upper + amount] in float64. A negative amount stops at the midpoint.

    `limits` is the range of possible truths, if that is known: what lies beyond it is clipped.
    """
    lower, upper = np.asarray(lower, np.float64), np.asarray(upper, np.float64)
    middle = (lower + upper) / 2
    return cut(np.minimum(lower - amount, middle), np.maximum(upper + amount, middle), limits)


def cut(lower: np.ndarray, upper: np.ndarray, limits: Limits) -> tuple[np.ndarray, np.ndarray]:
    return (lower, upper) if limits is None else (lower.clip(*limits), upper.clip(*limits))


def missed(lower: np.ndarray, upper: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Tell where the truth lies outside the closed interval."""
    return (truth < lower) | (truth > upper)


def nonconformity(
    lower: np.ndarray, upper: np.ndarray, truth: np.ndarray, limits: Limits = None
) -> np.ndarray:
    """Return the nonconformity score: the least `stretch` that covers each truth within `limits`.

    It is max(lower − truth, truth − upper), or −∞ where the interval shrinks onto the truth itself.
    """
    lower, upper, truth = (np.asarray(values, np.float64) for values in (lower, upper, truth))
    middle = (lower + upper) / 2
    amount = np.maximum(lower - truth, truth - upper)
    amount[truth == (middle if limits is None else middle.clip(*limits))] = -np.inf
    return amount


def shifted(lam: float, offset: float = 0.0) -> float:
    """Return lam + offset, raised by a few units in the last place.

    λ is some pixel's score, so an end of that pixel's interval lands on its truth. The margin keeps rounding
    in `stretch` from turning a pixel that the search counted as covered into a miss.
    """
    return float(lam + offset + (abs(lam) + abs(offset)) * 2.0**-50)
