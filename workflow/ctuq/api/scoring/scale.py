"""How a user's values relate to the [0, 1] scale and to the domain's unit."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ctuq.domains.domain import Domain
from ctuq.errors import InputError

# Normalised images start at 0 or −1. A range that starts this low is in the domain's unit.
_UNNORMALISED = -100
# Variances are stored in float32, which holds the squares of no larger or smaller lengths.
_LEAST, _MOST = 1e-18, 1e18


@dataclass(frozen=True)
class Scale:
    """The user's values `low` and `high` are 0 and 1, and stand for the `low` and `high` of `domain`."""

    low: float
    high: float
    domain: Domain

    @classmethod
    def of(cls, ends: Sequence[float], stands_for: Sequence[float] | None, domain: Domain) -> "Scale":
        """Check the range `ends`, and give `domain` the range that they stand for in its unit."""
        meant = stands_for or (ends if ends[0] <= _UNNORMALISED else (domain.low, domain.high))
        for option, (low, high) in {"--range": ends, "--hu": meant}.items():
            if not 0 < high - low < math.inf:
                raise InputError(f"{option} takes two finite numbers, the lower first, not {low:g} {high:g}.")
            if high - low < _LEAST or max(-low, high) > _MOST:
                raise InputError(
                    f"{option} {low:g} {high:g} must lie within ±{_MOST:g} and span at least {_LEAST:g}. "
                    "Rescale the values."
                )
        return cls(ends[0], ends[1], _with_range(domain, meant[0], meant[1]))

    @property
    def width(self) -> float:
        return self.high - self.low

    def normalised(self, values: np.ndarray) -> np.ndarray:
        """Map the user's values to [0, 1], in float32."""
        if (self.low, self.high) != (0, 1):
            values = (values.astype(np.float64) - self.low) / self.width
        return values.astype(np.float32, order="C", copy=False)

    def restored(self, values: np.ndarray) -> np.ndarray:
        """Undo `normalised`, in float64."""
        return values.astype(np.float64) * self.width + self.low

    def restored_interval(self, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
        """Restore both ends, moved out by more than float32 rounds, so a truth on an end stays inside."""
        ends = self.restored(np.stack([lower, upper]))
        margin = 2.0**-22 * (np.abs(ends) + np.abs(ends - self.low))
        return np.stack([ends[0] - margin[0], ends[1] + margin[1]])

    def describe(self) -> str:
        domain, ends = self.domain, f"{self.low:g} to {self.high:g}"
        if (self.low, self.high) == (domain.low, domain.high):
            return f"Values are taken as {domain.unit}, with the range {ends}."
        return (
            f"The range {ends} is taken to stand for {domain.low:g} to {domain.high:g} {domain.unit}. That "
            "sets the _hu columns, the body and the tissues; --hu LOW HIGH changes it."
        )


def _with_range(domain: Domain, low: float, high: float) -> Domain:
    """Return `domain` for images whose 0 and 1 are `low` and `high` in its unit."""

    def on_its_scale(image: np.ndarray) -> np.ndarray:
        return image.astype(np.float64) * ((high - low) / domain.span) + (low - domain.low) / domain.span

    return replace(
        domain,
        low=low,
        high=high,
        foreground=lambda image: domain.foreground(on_its_scale(image)),
        region_labels=lambda image: domain.region_labels(on_its_scale(image)),
    )
