"""The procedures of risk control. Each stretches a pixel's interval by (λ of its group) × (its scale).

| procedure | groups                          | scale             |
| additive  | one                             | 1                 |
| scaled    | one                             | predictive spread |
| krcps     | quantiles of the spread         | predictive spread |
| tissue    | the domain's regions, outside   | predictive spread |
| entrywise | a grid of blocks                | predictive spread |
| lesion    | one                             | predictive spread, and more where lesions grow |

A method that gives one image has no spread, so its scale is always 1.
"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import ndimage

from ctuq.domains.domain import Domain
from ctuq.errors import InputError
from ctuq.models.prediction import Prediction
from ctuq.uq.stretch import Limits, nonconformity, stretch

PROCEDURES = ("additive", "scaled", "krcps", "tissue", "entrywise")
# This one needs slices with nodules as well.
LESION = "lesion"
# The pixels over which a risk is taken.
IMAGE, BODY, NODULES = "image", "body", "nodules"
# These would be `additive` for a method that gives one image.
NEED_SPREAD = ("scaled", "krcps")
# A pixel without spread could never be stretched. This is far below any sensible eps.
_LEAST_SPREAD = 1e-6
# How much further `lesion` stretches where lesions grow, and how far that reaches past their organ, as a
# share of the image's side. Any values keep the guarantee; these keep the rest of the image narrow.
_LESION_FACTOR, _LESION_REACH = 2.0, 0.02


@dataclass(frozen=True)
class IntervalFit:
    """The λ that one procedure found under one bound. The default leaves intervals as they are.

    Attributes:
        status: "ok", or why there is no λ. Then `n_needed` is the number of patients that would do.
        lambdas: One for each group. `edges` divide the spreads of `krcps`, and `blocks` is entrywise's side.
        limits: The range to which intervals are cut, if there is one.
        n_units: The patients who set it.
        chosen: Whether its bound is the one that the settings chose.
        lesion_bound: For `lesion`, the bound that holds inside nodules.
        within: Where it holds the risk, if that differs from its calibration's.
    """

    procedure: str = "additive"
    bound: str = ""
    status: str = "ok"
    lambdas: Sequence[float] = (0.0,)
    limits: Limits = (0.0, 1.0)
    n_units: int = 0
    n_needed: int | None = None
    chosen: bool = False
    edges: Sequence[float] | None = None
    blocks: int | None = None
    lesion_bound: str | None = None
    within: str | None = None

    @property
    def feasible(self) -> bool:
        return self.status == "ok"

    def to_json(self) -> dict[str, Any]:
        unused = [
            name for name in ("edges", "blocks", "lesion_bound", "within") if getattr(self, name) is None
        ]
        return {name: value for name, value in asdict(self).items() if name not in unused}

    def interval(self, prediction: Prediction, domain: Domain) -> tuple[np.ndarray, np.ndarray]:
        """Return the (H, W) ends of a slice's calibrated intervals, in float64. It needs no truth."""
        return RawInterval(prediction, domain).stretched(self)


RAW_QUANTILES = IntervalFit()


class RawInterval:
    """One slice's intervals before calibration. What several fits need of them is computed once."""

    def __init__(self, prediction: Prediction, domain: Domain) -> None:
        self._prediction, self._domain = prediction, domain
        self.lower, self.upper = prediction.lower.astype(np.float64), prediction.upper.astype(np.float64)

    @cached_property
    def spread(self) -> np.ndarray:
        return np.maximum(self._prediction.std(), _LEAST_SPREAD)

    @cached_property
    def regions(self) -> np.ndarray:
        return self._domain.region_labels(self._prediction.mean)

    @cached_property
    def lesion_factor(self) -> np.ndarray:
        return np.where(lesion_zone(self._prediction.mean, self._domain), _LESION_FACTOR, 1)

    @cached_property
    def truth(self) -> np.ndarray:
        return self._prediction.truth.astype(np.float64)

    @cached_property
    def body(self) -> np.ndarray:
        """The body in the truth, so that a part that the reconstruction has lost still counts."""
        return self._domain.foreground(self._prediction.truth)

    def inside(self, region: str, values: np.ndarray) -> np.ndarray:
        """Return the (H, W) `values` at the pixels of the IMAGE, the BODY or the inserted NODULES."""
        if region == IMAGE:
            return values.ravel()
        return values[self.body if region == BODY else self._prediction.extras["labels"] > 0]

    def groups(self, fit: IntervalFit) -> np.ndarray | int:
        """Return each pixel's index into the fit's `lambdas`, or a plain 0 if there is one λ."""
        if fit.edges is not None:
            return np.searchsorted(fit.edges, self.spread)
        if fit.blocks is not None:
            return block_labels(self.lower.shape, fit.blocks)
        return self.regions if fit.procedure == "tissue" else 0

    def scale(self, procedure: str) -> np.ndarray | float:
        if procedure == "additive" or self._prediction.kind == "image":
            return 1.0
        if procedure == LESION:
            return self.spread * self.lesion_factor
        return self.spread

    def amounts(self, fit: IntervalFit) -> np.ndarray | float:
        """Return how far the fit moves each end outwards."""
        if not fit.feasible:
            raise InputError(f"{fit.procedure} with the {fit.bound} bound is {fit.status}.")
        return np.asarray(fit.lambdas)[self.groups(fit)] * self.scale(fit.procedure)

    def stretched(self, fit: IntervalFit) -> tuple[np.ndarray, np.ndarray]:
        return stretch(self.lower, self.upper, self.amounts(fit), fit.limits)

    def scores(self, procedure: str, limits: Limits) -> np.ndarray:
        """Return the conformity scores: the least λ at which each pixel's interval holds its truth."""
        if limits is not None and not limits[0] <= self.truth.min() <= self.truth.max() <= limits[1]:
            raise InputError(
                f"The truth spans [{self.truth.min():g}, {self.truth.max():g}], but intervals are cut to "
                f"{list(limits)}. Clip the truth to that range, or calibrate with limits=None."
            )
        return nonconformity(self.lower, self.upper, self.truth, limits) / self.scale(procedure)


def block_labels(shape: tuple[int, ...], blocks: int) -> np.ndarray:
    """Label the pixels of a blocks × blocks grid, row by row. Sides differ by one pixel at most."""
    if not 1 <= blocks <= min(shape):
        raise InputError(f"blocks must be between 1 and the image's side, {min(shape)}, not {blocks}.")
    rows, columns = (np.arange(side) * blocks // side for side in shape)
    return rows[:, None] * blocks + columns


def lesion_zone(mean: np.ndarray, domain: Domain) -> np.ndarray:
    """Mark where a lesion may be, whether it shows or not: its organ, all within that, and a rim."""
    if not domain.lesions or not (organ := domain.lesions.organ(mean)).any():
        return np.zeros(mean.shape, bool)
    return ndimage.binary_fill_holes(ndimage.distance_transform_edt(~organ) <= _LESION_REACH * len(mean))
