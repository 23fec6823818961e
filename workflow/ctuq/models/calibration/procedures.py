"""The procedures of risk control. Each stretches a pixel's interval by (λ of its group) × (its scale).

| procedure | groups                          | scale             |
| additive  | one                             | 1                 |
| scaled    | one                             | predictive spread |
| krcps     | quantiles of the spread         | predictive spread |
| tissue    | the domain's regions, outside   | predictive spread |
| entrywise | a grid of blocks                | predictive spread |
| lesion    | one                             | predictive spread, and more where lesions grow |

An `IntervalFit` is the λ that one procedure found under one bound, as a JSON-able dict: `procedure`, `bound`,
`status`, `lambdas` (one a group), `limits`, and `edges` or `blocks`. Stored studies list them as `rules`.
A fit's own `within`, if it has one, takes the place of its study's.
"""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from scipy import ndimage

from ctuq.domains.domain import Domain
from ctuq.errors import InputError
from ctuq.models.prediction import Record, std_map
from ctuq.uq.stretch import Limits, shortfall, stretch

PROCEDURES = ("additive", "scaled", "krcps", "tissue", "entrywise")
# This one needs slices with nodules as well.
LESION = "lesion"
IntervalFit = Mapping[str, Any]
RAW_QUANTILES = {"procedure": "additive", "status": "ok", "lambdas": [0.0], "limits": (0.0, 1.0)}

# A pixel without spread could never be stretched. This is far below any sensible eps.
_LEAST_SPREAD = 1e-6
# How much further `lesion` stretches where lesions grow, and how far that reaches past their organ, as a
# share of the image's side. Any values keep the guarantee; these keep the rest of the image narrow.
_LESION_FACTOR, _LESION_REACH = 2.0, 0.02


def block_labels(shape: tuple[int, ...], blocks: int) -> np.ndarray:
    """(H, W) labels of a blocks × blocks grid, row by row. Sides differ by one pixel at most."""
    if not 1 <= blocks <= min(shape):
        raise InputError(f"blocks must be between 1 and the image's side, {min(shape)}, not {blocks}.")
    rows, columns = (np.arange(side) * blocks // side for side in shape)
    return rows[:, None] * blocks + columns


def lesion_zone(mean: np.ndarray, domain: Domain) -> np.ndarray:
    """Where a lesion may be, whether it shows or not: its organ, all within that, and a rim around it."""
    if not domain.lesions or not (organ := domain.lesions.organ(mean)).any():
        return np.zeros(mean.shape, bool)
    return ndimage.binary_fill_holes(ndimage.distance_transform_edt(~organ) <= _LESION_REACH * len(mean))


class Prediction:
    """One slice's raw intervals, with what the fits derive from its record computed once."""

    def __init__(self, record: Record, domain: Domain) -> None:
        self._record, self._domain = record, domain
        # One image is an interval without a width.
        ends = ("lower", "upper") if "lower" in record else ("mean", "mean")
        self.lower, self.upper = (record[end].astype(np.float64) for end in ends)

    @cached_property
    def spread(self) -> np.ndarray:
        return np.maximum(std_map(self._record, "predictive"), _LEAST_SPREAD)

    @cached_property
    def regions(self) -> np.ndarray:
        return self._domain.region_labels(self._record["mean"])

    @cached_property
    def lesion_zone(self) -> np.ndarray:
        return lesion_zone(self._record["mean"], self._domain)

    @cached_property
    def truth(self) -> np.ndarray:
        return self._record["truth"].astype(np.float64)

    @cached_property
    def body(self) -> np.ndarray:
        """The truth's, so that a part of the body that the reconstruction has lost still counts."""
        return self._domain.foreground(self._record["truth"])

    def groups(self, fit: IntervalFit) -> np.ndarray | int:
        """Each pixel's index into the fit's `lambdas`; a plain 0 if there is one λ."""
        match fit["procedure"]:
            case "krcps":
                return np.searchsorted(fit["edges"], self.spread)
            case "tissue":
                return self.regions
            case "entrywise":
                return block_labels(self.lower.shape, fit["blocks"])
        return 0

    def scale(self, procedure: str) -> np.ndarray | float:
        if "lower" not in self._record:  # one image has no spread, so its width is constant
            return 1.0
        if procedure == LESION:
            return self.spread * np.where(self.lesion_zone, _LESION_FACTOR, 1)
        return 1.0 if procedure == "additive" else self.spread

    def amounts(self, fit: IntervalFit) -> np.ndarray | float:
        """How far the fit moves each end outwards."""
        if fit["status"] != "ok":
            raise InputError(f"{fit['procedure']} with the {fit['bound']} bound is {fit['status']}.")
        return np.asarray(fit["lambdas"])[self.groups(fit)] * self.scale(fit["procedure"])

    def interval(self, fit: IntervalFit) -> tuple[np.ndarray, np.ndarray]:
        return stretch(self.lower, self.upper, self.amounts(fit), fit["limits"])

    def scores(self, procedure: str, limits: Limits) -> np.ndarray:
        """The least λ at which each pixel's interval holds its truth."""
        if limits is not None and not limits[0] <= self.truth.min() <= self.truth.max() <= limits[1]:
            raise InputError(
                f"The truth spans [{self.truth.min():g}, {self.truth.max():g}], but intervals are cut to "
                f"{list(limits)}. Clip the truth to that range, or calibrate with limits=None."
            )
        return shortfall(self.lower, self.upper, self.truth, limits) / self.scale(procedure)
