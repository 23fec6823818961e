"""Whether numbers of the right shape can be the study's measurement of a patient.

Networks turn a sinogram in other units into a confident, wrong image, so it must be stopped before them.
"""

from functools import cache

import numpy as np
from scipy import ndimage

from ctuq.domains.domain import Domain
from ctuq.io.projections.stated import ATTENUATION
from ctuq.physics.measure import project, with_fbp
from ctuq.physics.scanner import Scanner

# Of `Plausibility.scale`, for any one slice. A file's median slice must have the domain's `typical_density`.
POSSIBLE_SCALE = (0.25, 4.0)

_SIDES_PER_SIGMA = 64
# Opposite views may differ by this share of their size, or by this many times the study's noise.
_ASYMMETRY, _NOISES = 0.08, 25


class Plausibility:
    def __init__(self, scanner: Scanner, domain: Domain) -> None:
        self.scanner, self._geometry, self.domain = scanner, scanner.geometry, domain
        self._bulk = float(domain.to_scale(domain.bulk[1]))
        axis = np.linspace(-1, 1, self._geometry.size)
        disc = self._bulk * (np.hypot(*np.meshgrid(axis, axis)) < 0.7)
        # Measured, not assumed, since the FBP of a short arc is too dark.
        self._bulk_level = cache(lambda views: self._level(project(scanner, disc) * np.array(views)[:, None]))
        self.asymmetry_limit = max(_ASYMMETRY, _NOISES * 10 ** (-self._geometry.snr_db / 20))

    def scale(self, sinogram: np.ndarray) -> float:
        """How dense most of the object is, where 1 is what the domain expects."""
        measured = np.asarray(sinogram.any(1)) | (not self._geometry.has_rays)
        return self._level(sinogram) / self._bulk_level(tuple(measured))

    def asymmetry(self, sinogram: np.ndarray) -> float:
        """How much opposite views differ, as a share of their size. 0 if the geometry has none."""
        if not self._geometry.mirrored:
            return 0.0
        near, far = np.split(sinogram.astype(np.float64), 2)
        return float(np.linalg.norm(near - far[:, ::-1]) / max(float(np.linalg.norm(near)), 1e-30))

    def expected_scale(self, units: str) -> str:
        if units == ATTENUATION:
            names = "the lengths, which are in mm" + ", and water_per_mm" * (self.domain.water is not None)
            return f"check {names}, or for another kind of object than the study's use --method fbp"
        low, high = (f"{end:g} {self.domain.unit}" for end in (self.domain.low, self.domain.high))
        scale = f"the [0, 1] scale, where 0 is {low} and 1 is {high}"
        if not self._geometry.has_rays:
            return f"the study expects images on {scale}"
        return (
            f"the study expects sums along rays of {scale}, with lengths in pixels, "
            f"so that a ray through 100 pixels of {self.domain.bulk[0]} reads {100 * self._bulk:g}, "
            'or an .npz with units="attenuation" and pixel_mm'
        )

    def wrong_scale(self, scale: float, cure: str) -> str:
        return (
            f"wrong scale: the object comes out {scale:.3g} times as dense as {self.domain.bulk[0]}, and a "
            f"{self.domain.vocabulary.prose('body')} is near 1; {cure}"
        )

    def _level(self, sinogram: np.ndarray) -> float:
        """The value that has half of the smoothed FBP's mass below it."""
        fbp = with_fbp(self.scanner, sinogram, sinogram)["fbp"]
        smooth = ndimage.gaussian_filter(fbp.astype(np.float64), self._geometry.size / _SIDES_PER_SIGMA)
        values = np.sort(smooth.clip(0), axis=None)
        mass = np.cumsum(values)
        return float(values[min(int(mass.searchsorted(mass[-1] / 2)), values.size - 1)])
