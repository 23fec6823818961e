"""Risk-controlling prediction sets: one λ for the intervals [lower − λ, upper + λ]."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ctuq.errors import InputError
from ctuq.io.array_like import as_array, require_same_shape, without_torch
from ctuq.uq.bounds import check_bound, check_level, passes, shuffled, units_needed, upper_bounds
from ctuq.uq.search import InfeasibleError, LossCurves, smallest_lambda
from ctuq.uq.stretch import nonconformity, shifted, stretch

_PIXELS_TO_GUESS = 20_000


@dataclass(frozen=True)
class RcpsFit:
    """Holds λ as `lam`, in the images' unit, with the mean loss of the `n_units` there and its bound.

    Under "crc", `risk_bound` is (n·risk + 1)/(n + 1), which is no confidence bound.
    """

    lam: float
    n_units: int
    risk: float
    risk_bound: float

    def apply(self, lower: ArrayLike, upper: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """Return the calibrated ends of new intervals. Under a negative λ they stop at the midpoint."""
        return stretch(*_checked_ends(lower, upper), self.lam)


def calibrate_rcps(
    lower: ArrayLike,
    upper: ArrayLike,
    truth: ArrayLike,
    epsilon: float = 0.1,
    delta: float = 0.05,
    bound: str = "wsr",
    groups: ArrayLike | Sequence[str] | None = None,
    *,
    seed: int = 0,
) -> RcpsFit:
    """Find the least λ for which the intervals [lower − λ, upper + λ] are guaranteed to miss few pixels.

    Args:
        lower: (images, ...) lower ends of the intervals, in any unit.
        upper: Their upper ends, nowhere below `lower`.
        truth: The true values, of the same shape.
        epsilon: The limit on the risk, which is the expected share of missed pixels.
        delta: The chance that the guarantee may fail. It has no effect on "crc".
        bound: "hoeffding", "hb" or "wsr", as in `upper_bound`; or "crc", conformal risk control. That needs
            only 1/epsilon − 1 units, but its guarantee is weaker: in expectation over them, with no delta.
        groups: (images,) names of each image's patient. Losses are averaged within a patient, and the
            patients are the independent units. Without it the images are.
        seed: Fixes the order in which WSR takes the units.

    Returns:
        A `RcpsFit`, whose `.lam` is λ and whose `.apply(lower, upper)` calibrates new intervals.

    Raises:
        ValueError: With too few units it begins "infeasible", and its `.needed` is the number that would do.

    Example:
        Intervals of ±1 miss a third of standard normal values. Set λ on 60 images, and try it on 40 others.

        >>> truth = np.random.default_rng(0).normal(size=(100, 16, 16))
        >>> lower, upper = np.full(truth.shape, -1.0), np.full(truth.shape, 1.0)
        >>> calibration = ctuq.calibrate_rcps(lower[:60], upper[:60], truth[:60], epsilon=0.1)
        >>> low, high = calibration.apply(lower[60:], upper[60:])
        >>> misses = (truth[60:] < low) | (truth[60:] > high)
        >>> print(f"λ = {calibration.lam:.1f}, miss rate {misses.mean():.2f}")
        λ = 1.0, miss rate 0.05
    """
    check_bound(bound)
    check_level("epsilon", epsilon)
    check_level("delta", delta)
    (low, high), truths = _checked_ends(lower, upper), as_array(truth, "truth")
    require_same_shape(lower=low, truth=truths)
    if truths.ndim == 0:
        raise InputError("lower, upper and truth must have the shape (images, ...), not be single numbers.")
    units = list(units_in_order(unit_names(groups, len(truths)), seed).values())
    if len(units) < (needed := units_needed(epsilon, delta, bound)):
        raise InfeasibleError(len(units), needed, "images" if groups is None else "groups")
    # For speed, only scores above a guessed floor are kept. That is exact if the bound fails at the floor.
    for floor in (_guess_floor(low, high, truths, 1.2 * epsilon), -np.inf):
        curves = LossCurves()
        for unit in units:
            scores = [_scores_above(floor, low[image], high[image], truths[image]) for image in unit]
            curves.add(np.concatenate(scores), len(unit) * truths[0].size)
        at_floor = curves.losses(np.array([floor]))[0]
        if not passes(at_floor, at_floor, epsilon, delta, bound):
            break
    lam = shifted(smallest_lambda(curves, epsilon, delta, bound))
    losses = curves.losses(np.array([lam]))[0]
    return RcpsFit(lam, len(units), float(losses.mean()), float(upper_bounds(losses, delta, bound)))


def units_in_order(names: Sequence[str], seed: int) -> dict[str, list[int]]:
    """Return the indices that belong to each name, with the names in the order in which WSR takes them."""
    units: dict[str, list[int]] = {name: [] for name in shuffled(names, seed)}
    for index, name in enumerate(names):
        units[name].append(index)
    return units


def _guess_floor(lower: np.ndarray, upper: np.ndarray, truth: np.ndarray, risk: float) -> float:
    """Guess a λ at which about `risk` of the pixels, or more, are missed. A poor guess costs only time."""
    at = np.random.default_rng(0).integers(truth.size, size=_PIXELS_TO_GUESS)
    scores = nonconformity(lower.flat[at], upper.flat[at], truth.flat[at])
    return float(np.nextafter(np.quantile(scores, max(0.0, 1 - risk), method="lower"), -np.inf))


def _scores_above(floor: float, lower: np.ndarray, upper: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Return one image's scores above `floor`, and perhaps some at it. Rounding keeps their order."""
    at = np.flatnonzero((lower - truth >= floor) | (truth - upper >= floor))
    return nonconformity(lower.ravel()[at], upper.ravel()[at], truth.ravel()[at])


def unit_names(groups: ArrayLike | Sequence[str] | None, images: int) -> list[str]:
    names = np.arange(images) if groups is None else np.asarray(without_torch(groups))
    if names.shape != (images,):
        raise InputError(f"groups must have the shape ({images},), a name an image, not {names.shape}.")
    if any(name is None or name != name for name in names):
        raise InputError("groups holds None or NaN: give every image the name of its patient.")
    return [str(name) for name in names]


def _checked_ends(lower: ArrayLike, upper: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    low, high = as_array(lower, "lower"), as_array(upper, "upper")
    require_same_shape(lower=low, upper=high)
    if crossed := np.count_nonzero(low > high):
        found = f"lower is above upper in {crossed} of {low.size} values"
        if crossed > np.count_nonzero(low < high):
            raise InputError(f"{found}. Are the two swapped?")
        raise InputError(
            f"{found}. These are crossed quantiles, as quantile regression can give. Sort the ends, both "
            "to calibrate and to apply: lower, upper = np.minimum(lower, upper), np.maximum(lower, upper)."
        )
    return low, high
