"""How a user's values relate to the [0, 1] scale and to the domain's unit."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ctuq.domains.domain import Domain
from ctuq.errors import InputError
from ctuq.models.prediction import LazyPredictions, Prediction, Predictions

# Normalised images start at 0 or −1. A range that starts this low is in the domain's unit.
_UNNORMALISED = -100
# Variances are stored in float32, which holds the squares of no larger or smaller lengths.
_LEAST, _MOST = 1e-18, 1e18
_VALUES = ("truth", "mean", "lower", "upper", "member_mean", "patch_mean")
_VARIANCES = ("aleatoric", "epistemic", "member_variance", "patch_variance")


@dataclass(frozen=True)
class Scale:
    """`low` and `high` are the ends of the data range, and `stands_for` those ends in the domain's unit.

    On the *unit* scale they are 0 and 1. On the *study* scale, where regions are found and the `_hu` columns
    are measured, 0 and 1 are the ends of the domain's own range.
    """

    low: float
    high: float
    stands_for: tuple[float, float]
    domain: Domain

    @classmethod
    def of(cls, ends: Sequence[float], stands_for: Sequence[float] | None, domain: Domain) -> "Scale":
        meant = stands_for or (ends if ends[0] <= _UNNORMALISED else (domain.low, domain.high))
        for option, (low, high) in {"--range": ends, "--hu": meant}.items():
            if not 0 < high - low < math.inf:
                raise InputError(f"{option} takes two finite numbers, the lower first, not {low:g} {high:g}.")
            if high - low < _LEAST or max(-low, high) > _MOST:
                raise InputError(
                    f"{option} {low:g} {high:g} must lie within ±{_MOST:g} and span at least {_LEAST:g}. "
                    "Rescale the values."
                )
        return cls(ends[0], ends[1], (meant[0], meant[1]), domain)

    @property
    def width(self) -> float:
        return self.high - self.low

    @property
    def stretch(self) -> float:
        """The length of the range on the study scale."""
        return (self.stands_for[1] - self.stands_for[0]) / self.domain.span

    @property
    def start(self) -> float:
        """Where the range starts on the study scale."""
        return (self.stands_for[0] - self.domain.low) / self.domain.span

    def to_unit(self, values: np.ndarray) -> np.ndarray:
        if (self.low, self.high) != (0, 1):
            values = (values.astype(np.float64) - self.low) / self.width
        return values.astype(np.float32, order="C", copy=False)

    def from_study(self, values: np.ndarray) -> np.ndarray:
        return (values.astype(np.float64) - self.start) / self.stretch * self.width + self.low

    def interval_from_study(self, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
        """Both ends, moved out by more than float32 rounds, so that a truth on an end stays covered."""
        ends = self.from_study(np.stack([lower, upper]))
        margin = 2.0**-22 * (np.abs(ends) + np.abs(ends - self.low))
        return np.stack([ends[0] - margin[0], ends[1] + margin[1]])

    def on_study_scale(self, predictions: Predictions) -> Predictions:
        """Convert predictions of the unit scale as they are read, unless the two scales are one."""
        same = (self.start, self.stretch) == (0, 1)
        return predictions if same else LazyPredictions(predictions, self._converted)

    def _converted(self, prediction: Prediction) -> Prediction:
        record = dict(prediction.to_record())
        for name, values in record.items():
            if name in _VALUES:
                record[name] = values.astype(np.float64) * self.stretch + self.start
            elif name in _VARIANCES:
                record[name] = values.astype(np.float64) * self.stretch**2
        return Prediction.from_record(record)

    def describe(self) -> str:
        ends, meant = (f"{low:g} to {high:g}" for low, high in ((self.low, self.high), self.stands_for))
        if (self.low, self.high) == self.stands_for:
            return f"Values are taken as {self.domain.unit}, with the range {ends}."
        return (
            f"The range {ends} is taken to stand for {meant} {self.domain.unit}. That sets the _hu columns, "
            "the body and the tissues; --hu LOW HIGH changes it."
        )
