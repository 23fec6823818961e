"""Risk control for what is measured in regions. A measure's loss is 1 if its interval misses, and else 0."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ctuq.models.prediction import Records
from ctuq.models.region_measures import DARK_SHARE, DIAMETER, MEAN
from ctuq.uq.needs import bound_for
from ctuq.uq.rcps import units_in_order
from ctuq.uq.search import InfeasibleError, LossCurves, smallest_lambda
from ctuq.uq.stretch import shifted

# Where rules.json keeps the result of `calibrate_quantities`.
QUANTITIES = "quantities"
# Draws that all agree could otherwise never be stretched: 0.4 HU, a twentieth of a pixel, and 0.1%.
_LEAST_SPREAD = {MEAN: 1e-4, DIAMETER: 0.05, DARK_SHARE: 1e-3}
# Methods lose a nodule's contrast far more often than they add to it, so its lower end moves less.
_DOWN = {MEAN: 0.5, DIAMETER: 1.0, DARK_SHARE: 1.0}
_LARGEST = {MEAN: 1.0, DIAMETER: np.inf, DARK_SHARE: 1.0}


def calibrate_quantities(
    clean: Records,
    with_nodules: Records,
    patients: Sequence[str],
    rcps: Mapping[str, Any],
    seed: int,
    fallback: str | None = None,
) -> dict[str, dict[str, Any]]:
    """Each quantity's `status`, `n_units` and `lambda`, under the `epsilon`, `delta` and `bound` of `rcps`.

    Both sets hold the same slices. Patients in whom a quantity cannot be measured do not count for it.
    If that leaves too few for the bound, `fallback` takes its place. Each quantity's `bound` tells.
    """
    units, fits = units_in_order([str(patient) for patient in patients], seed), {}
    for name, records in {MEAN: with_nodules, DIAMETER: with_nodules, DARK_SHARE: clean}.items():
        scores = [_shortfalls(name, record[f"measured_{name}"]) for record in records]
        curves = LossCurves(np.concatenate([scores[index] for index in own]) for own in units.values())
        bound = bound_for(len(curves), rcps["epsilon"], rcps["delta"], rcps["bound"], fallback)
        try:
            # Never below 0: a wider interval keeps the promise, and a narrower one could lose its estimate.
            lam = max(shifted(smallest_lambda(curves, rcps["epsilon"], rcps["delta"], bound)), 0.0)
            fits[name] = {"bound": bound, "status": "ok", "lambda": lam, "n_units": len(curves)}
        except InfeasibleError as error:
            fits[name] = {"bound": bound, "status": str(error), "lambda": None, "n_units": len(curves)}
    return fits


def lambda_of(fitted: Mapping[str, Any], name: str) -> float | None:
    """Of a quantity, in a sampler's rules.json. None if it was not calibrated."""
    return fitted.get(QUANTITIES, {}).get(name, {}).get("lambda")


def interval(name: str, measures: np.ndarray, lam: float | None) -> tuple[np.ndarray, np.ndarray]:
    """The draws' quantiles in (..., FIELDS) `measures`, moved out by λ spreads. With None they stay."""
    estimate, lower, upper, spread, _ = np.moveaxis(measures, -1, 0)
    amount = (lam or 0.0) * np.maximum(spread, _LEAST_SPREAD[name])
    lower, upper = np.clip([lower - _DOWN[name] * amount, upper + amount], 0, _LARGEST[name])
    return np.minimum(lower, estimate), np.maximum(upper, estimate)


def holds(name: str, measures: np.ndarray, lam: float | None) -> np.ndarray:
    """1 where the `interval` holds the truth, 0 where it does not, and NaN where there is none."""
    lower, upper = interval(name, measures, lam)
    return np.where(np.isnan(lower), np.nan, (lower <= measures[..., -1]) & (measures[..., -1] <= upper))


def _shortfalls(name: str, measures: np.ndarray) -> np.ndarray:
    _, lower, upper, spread, truth = measures[~np.isnan(measures[:, 0])].T
    return np.maximum((lower - truth) / _DOWN[name], truth - upper) / np.maximum(spread, _LEAST_SPREAD[name])
