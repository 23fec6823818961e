"""Whether numbers of the right shape can be the study's measurement of a patient.

Networks turn a sinogram in other units into a confident, wrong image, so it must be stopped before them.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from ctuq.data.sinograms.checks.misfit import noise_like
from ctuq.data.sinograms.formats.stated import ATTENUATION
from ctuq.domains.domain import Domain
from ctuq.physics.measure import project, with_fbp
from ctuq.physics.scanner import Scanner

_SIDES_PER_SIGMA = 64
# Metal, once it is blurred, covers at most this share of an image.
METAL_SHARE = 0.04
# From less than half a turn, one slice's density is uncertain by this further factor.
_HALF_TURN_DEGREES, _SHORT_ARC_SLACK = 170, 1.15


class Density(NamedTuple):
    """A slice's `scale`. Most slices of a file must have a `typical` one, and each a `possible` one."""

    scale: float
    typical: bool
    possible: bool


class Plausibility:
    def __init__(self, scanner: Scanner, domain: Domain) -> None:
        self.scanner, self.domain = scanner, domain
        self._bulk = float(domain.to_scale(domain.bulk[1]))

    @cached_property
    def _disc(self) -> np.ndarray:
        axis = np.linspace(-1, 1, self.scanner.size)
        return project(self.scanner, self._bulk * (np.hypot(*np.meshgrid(axis, axis)) < 0.7))

    def scale(self, sinogram: np.ndarray) -> float:
        """Return how dense most of the object is, where 1 is what the domain expects."""
        # A disc is measured alike, since the FBP of a short arc is too dark, and a noisy one too bright.
        disc = self._disc * (sinogram.any(1, keepdims=True) | (not self.scanner.geometry))
        noise = noise_like(sinogram)[0] * np.linalg.norm(disc) / np.linalg.norm(sinogram.astype(np.float64))
        values = self._smoothed_fbp(sinogram) / _level(self._smoothed_fbp(disc + noise))
        low, high = self.domain.typical_density
        # Metal can hold most of the mass.
        if (scale := _level(values)) > high:
            beside_metal = _level(values[: int(values.size * (1 - METAL_SHARE))])
            return beside_metal if low <= beside_metal <= high else scale
        return scale

    def density(self, sinogram: np.ndarray) -> Density:
        scale, (low, high) = self.scale(sinogram), self.domain.typical_density
        short = self.scanner.geometry and self.scanner.geometry.arc_degrees < _HALF_TURN_DEGREES
        slack = _SHORT_ARC_SLACK if short else 1
        return Density(scale, low <= scale <= high, low / slack <= scale <= high * slack)

    def expected_scale(self, units: str) -> str:
        if units == ATTENUATION:
            names = "the lengths, which are in mm" + ", and water_per_mm" * (self.domain.water is not None)
            return f"check {names}, or for another kind of object than the study's use --method fbp"
        low, high = (f"{end:g} {self.domain.unit}" for end in (self.domain.low, self.domain.high))
        scale = f"the [0, 1] scale, where 0 is {low} and 1 is {high}"
        if not self.scanner.geometry:
            return f"the study expects images on {scale}"
        return (
            f"the study expects sums along rays of {scale}, with lengths in pixels, "
            f"so that a ray through 100 pixels of {self.domain.bulk[0]} reads {100 * self._bulk:g}, "
            'or an .npz with units="attenuation" and pixel_mm'
        )

    def wrong_scale(self, scale: float, cure: str) -> str:
        return (
            f"wrong scale: the object comes out {scale:.3g} times as dense as {self.domain.bulk[0]}, and a "
            f"{self.domain.body} is near 1; {cure}"
        )

    def _smoothed_fbp(self, sinogram: np.ndarray) -> np.ndarray:
        """Return its values in rising order, with none below 0."""
        fbp = with_fbp(self.scanner, sinogram, sinogram)["fbp"]
        smooth = ndimage.gaussian_filter(fbp.astype(np.float64), self.scanner.size / _SIDES_PER_SIGMA)
        return np.sort(smooth.clip(0), axis=None)


def _level(values: np.ndarray) -> float:
    """Return the one of the rising `values` that has half of their sum below it."""
    mass = np.cumsum(values)
    return float(values[min(int(mass.searchsorted(mass[-1] / 2)), values.size - 1)])
