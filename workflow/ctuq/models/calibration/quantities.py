"""Risk control for what is measured in regions. A measure's loss is 1 if its interval misses, and else 0."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ctuq.models.calibration.fitting import RiskControl
from ctuq.models.prediction import Predictions
from ctuq.models.region_measures import DARK_SHARE, DIAMETER, MEAN
from ctuq.uq.search import InfeasibleError, LossCurves, smallest_lambda
from ctuq.uq.stretch import shifted

_KEYS = ("bound", "status", "lambda", "n_units")
# Draws that all agree could otherwise never be stretched: 0.4 HU, a twentieth of a pixel, and 0.1%.
_LEAST_SPREAD = {MEAN: 1e-4, DIAMETER: 0.05, DARK_SHARE: 1e-3}
# Methods lose a nodule's contrast far more often than they add to it, so its lower end moves less.
_DOWN = {MEAN: 0.5, DIAMETER: 1.0, DARK_SHARE: 1.0}
_LARGEST = {MEAN: 1.0, DIAMETER: np.inf, DARK_SHARE: 1.0}


class QuantityFit(NamedTuple):
    """The λ of a quantity, which `n_units` patients set under `bound`. It is None unless `status` is ok."""

    bound: str
    status: str
    lam: float | None
    n_units: int

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "QuantityFit":
        return cls(*(stored[key] for key in _KEYS))

    def to_json(self) -> dict[str, Any]:
        return dict(zip(_KEYS, self, strict=True))


def calibrate_quantities(
    clean: Predictions, with_nodules: Predictions, units: Mapping[str, Sequence[int]], risk: RiskControl
) -> dict[str, QuantityFit]:
    """Fit each quantity's λ. Both sets hold the same slices, and `units` has each patient's indices.

    Patients in whom a quantity cannot be measured do not count for it.
    """
    fits = {}
    for name, predictions in {MEAN: with_nodules, DIAMETER: with_nodules, DARK_SHARE: clean}.items():
        scores = [_shortfalls(name, one.extras[f"measured_{name}"]) for one in predictions]
        curves = LossCurves(np.concatenate([scores[index] for index in own]) for own in units.values())
        bound = risk.bound_for(len(curves), risk.bound)
        try:
            # Never below 0: a wider interval keeps the guarantee, and a narrower one could lose its estimate.
            lam = max(shifted(smallest_lambda(curves, risk.epsilon, risk.delta, bound)), 0.0)
            fits[name] = QuantityFit(bound, "ok", lam, len(curves))
        except InfeasibleError as error:
            fits[name] = QuantityFit(bound, str(error), None, len(curves))
    return fits


def interval(name: str, measures: np.ndarray, lam: float | None) -> tuple[np.ndarray, np.ndarray]:
    """Move the draws' quantiles in (..., FIELDS) `measures` out by λ spreads. With None they stay."""
    estimate, lower, upper, spread, _ = np.moveaxis(measures, -1, 0)
    amount = (lam or 0.0) * np.maximum(spread, _LEAST_SPREAD[name])
    lower, upper = np.clip([lower - _DOWN[name] * amount, upper + amount], 0, _LARGEST[name])
    return np.minimum(lower, estimate), np.maximum(upper, estimate)


def holds(name: str, measures: np.ndarray, lam: float | None) -> np.ndarray:
    """Return 1 where the `interval` holds the truth, 0 where not, and NaN where there is none."""
    lower, upper = interval(name, measures, lam)
    return np.where(np.isnan(lower), np.nan, (lower <= measures[..., -1]) & (measures[..., -1] <= upper))


def _shortfalls(name: str, measures: np.ndarray) -> np.ndarray:
    _, lower, upper, spread, truth = measures[~np.isnan(measures[:, 0])].T
    return np.maximum((lower - truth) / _DOWN[name], truth - upper) / np.maximum(spread, _LEAST_SPREAD[name])
