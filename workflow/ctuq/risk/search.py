"""The exact search for the smallest λ at which, and above which, a bound on the risk is at most ε."""

import math
from collections.abc import Callable, Iterable

import numpy as np

from ctuq.errors import InputError
from ctuq.risk.bounds import passes, units_needed

# Multiples of the golden ratio spread evenly over [0, 1) and fall in step with no size of unit.
_PIVOT_PLACES = np.arange(1, 33) * (math.sqrt(5) - 1) / 2 % 1

# Takes the least and the greatest losses, each (parts, units), and says for each part if all between pass.
Test = Callable[[np.ndarray, np.ndarray], np.ndarray]


class InfeasibleError(InputError):
    """No λ can satisfy the bound with so few units. `needed` is the number that would do."""

    def __init__(self, units: int, needed: int, what: str = "patients") -> None:
        super().__init__(f"infeasible: needs at least {needed} calibration {what}, has {units}")
        self.units, self.needed = units, needed


class LossCurves:
    """The loss of each unit as a function of λ: the share of its pixels whose score is above λ.

    `scores` yields an array for each unit, in the order in which WSR bets. Units without pixels are left out.
    """

    def __init__(self, scores: Iterable[np.ndarray] = ()) -> None:
        self._scores: list[np.ndarray] = []
        self._sizes: list[int] = []
        for unit in scores:
            self.add(unit)

    def add(self, scores: np.ndarray) -> None:
        if scores.size:
            finite = scores[scores > -np.inf]
            finite.sort()
            self._scores.append(finite)
            self._sizes.append(scores.size)

    def __len__(self) -> int:
        return len(self._scores)

    @property
    def sizes(self) -> np.ndarray:
        return np.array(self._sizes)

    @property
    def most_misses(self) -> np.ndarray:
        """Each unit's misses with every interval shrunk to its midpoint."""
        return np.array([len(unit) for unit in self._scores])

    def misses(self, lams: np.ndarray) -> np.ndarray:
        """The number of missed pixels, (len(lams), units)."""
        return self.most_misses - np.array([unit.searchsorted(lams, "right") for unit in self._scores]).T

    def losses(self, lams: np.ndarray) -> np.ndarray:
        return self.misses(lams) / self.sizes

    def steps_between(self, most: np.ndarray, fewest: np.ndarray) -> np.ndarray:
        """Some of the scores at which the units' misses fall from `most` to `fewest`, sorted and distinct."""
        ends = np.cumsum(most - fewest)
        picks = (_PIVOT_PLACES * ends[-1]).astype(np.intp)
        units = ends.searchsorted(picks, "right")
        from_top = fewest[units] + ends[units] - picks
        return np.unique([self._scores[unit][-rank] for unit, rank in zip(units, from_top, strict=True)])

    def lambda_at(self, risk: float) -> float:
        """The smallest λ at which the mean loss is at most `risk`."""
        return self.smallest_accepted(lambda _, high: high.mean(axis=-1) <= risk)

    def smallest_accepted(self, accepted: Test) -> float:
        """inf {λ: the losses are accepted at λ and at every larger value}, which is one of the scores.

        If they are accepted even with every interval shrunk to its midpoint, any λ would do, and this is
        the lower of 0 and the least score.
        """
        most = self.most_misses
        found = _end_of_refusals(self, accepted, most, np.zeros_like(most), math.inf) if most.any() else None
        return min([0.0, *(float(unit[0]) for unit in self._scores if len(unit))]) if found is None else found


def smallest_lambda(curves: LossCurves, epsilon: float, delta: float, bound: str) -> float:
    """inf {λ: the bound is at most `epsilon` at λ and at every larger value}."""
    needed = units_needed(epsilon, delta, bound)
    if len(curves) < needed:
        raise InfeasibleError(len(curves), needed)
    return curves.smallest_accepted(lambda low, high: passes(low, high, epsilon, delta, bound))


def _end_of_refusals(
    curves: LossCurves,
    accepted: Test,
    most: np.ndarray,
    fewest: np.ndarray,
    end: float,
) -> float | None:
    """The supremum of the refused λ in a span below `end`, over which misses fall from `most` to `fewest`.

    WSR's bets depend on the losses, so its bound can rise with λ and bisection could step over a refusal.
    Here the span is cut into parts, and a part is dropped only if all losses within its range are accepted.
    """
    cuts = curves.steps_between(most, fewest)
    just_below, at = np.split(curves.misses(np.concatenate([np.nextafter(cuts, -np.inf), cuts])), 2)
    highs, lows, ends = np.vstack([most, at]), np.vstack([just_below, fewest]), [*cuts, end]
    for part in np.flatnonzero(~accepted(lows / curves.sizes, highs / curves.sizes))[::-1]:
        if np.array_equal(highs[part], lows[part]):
            return float(ends[part])
        found = _end_of_refusals(curves, accepted, highs[part], lows[part], ends[part])
        if found is not None:
            return found
    return None
