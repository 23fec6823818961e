"""Whether numbers of the right shape can be the study's measurement of a patient.

Networks turn a sinogram in other units into a confident, wrong image, so it must be stopped before them.
"""

import numpy as np
from scipy import ndimage

from ctuq.domains.chest.units import from_hu
from ctuq.physics.measure import project, with_fbp
from ctuq.physics.scanner import Scanner

# Of `Plausibility.scale`: for the median slice of a file, and for any one slice.
TYPICAL_SCALE = (0.7, 1.3)
POSSIBLE_SCALE = (0.25, 4.0)

_WATER = float(from_hu(0.0))
_SIDES_PER_SIGMA = 64
# Opposite views may differ by this share of their size, or by this many times the study's noise.
_ASYMMETRY, _NOISES = 0.08, 25


class Plausibility:
    def __init__(self, scanner: Scanner) -> None:
        self._scanner, self._geometry = scanner, scanner.geometry
        axis = np.linspace(-1, 1, self._geometry.size)
        disc = _WATER * (np.hypot(*np.meshgrid(axis, axis)) < 0.7)
        # Measured, not assumed, since the FBP of a short arc is too dark.
        self._water = self._level(project(scanner, disc))
        self.asymmetry_limit = max(_ASYMMETRY, _NOISES * 10 ** (-self._geometry.snr_db / 20))

    def scale(self, sinogram: np.ndarray) -> float:
        """How dense the bulk of the object is, with water as 1. A body is mostly water."""
        return self._level(sinogram) / self._water

    def asymmetry(self, sinogram: np.ndarray) -> float:
        """How much opposite views differ, as a share of their size. 0 if the geometry has none."""
        if not self._geometry.mirrored:
            return 0.0
        near, far = np.split(sinogram.astype(np.float64), 2)
        return float(np.linalg.norm(near - far[:, ::-1]) / max(float(np.linalg.norm(near)), 1e-30))

    def expected_scale(self) -> str:
        scale = "the [0, 1] scale, where 0 is -1000 HU and 1 is 3000 HU"
        if not self._geometry.has_rays:
            return f"the study expects images on {scale}"
        return (
            f"the study expects sums along rays of {scale}, with lengths in pixels, "
            "so that a ray through 100 pixels of water reads 25"
        )

    def _level(self, sinogram: np.ndarray) -> float:
        """The value that has half of the smoothed FBP's mass below it."""
        fbp = with_fbp(self._scanner, sinogram, sinogram)["fbp"]
        smooth = ndimage.gaussian_filter(fbp.astype(np.float64), self._geometry.size / _SIDES_PER_SIGMA)
        values = np.sort(smooth.clip(0), axis=None)
        mass = np.cumsum(values)
        return float(values[min(int(mass.searchsorted(mass[-1] / 2)), values.size - 1)])
