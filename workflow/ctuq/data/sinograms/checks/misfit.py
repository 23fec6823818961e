"""The residual of a sinogram: how far it is from that of any object in a given geometry.

Both sides are blurred along the detector, so that a few hundred points stand for every object, and the best
of them comes from one linear solve. That holds the data to all the coarse consistency conditions at once: the
same mass in each view, a centre of mass on a sinusoid, the higher moments, and equal opposite rays.
"""

import numpy as np
from scipy import linalg

from ctuq.physics.geometry import Geometry
from ctuq.physics.noise_floor import bootstrap_noise

_BLURS_A_DETECTOR, _MOST_VIEWS = 24, 60
# In widths of the blur: the spacing of samples and of points, and what is dropped at a truncated edge.
_STEP, _EDGE = 1.3, 2.5
# How far the points reach, in radii of the field of view, if the object lies within it and if not.
_WITHIN, _BEYOND = 1.1, 1.5
# How often noise is drawn, to find what it adds to a residual.
NOISE_DRAWS = 16
# In standard deviations of those draws: how much more than their mean is put down to noise, and the least
# misfit. So a misfit that is three times another lies more than five of them above the mean.
_ALLOWED, _LEAST = 2, 0.4


def beyond_noise(residual: float, of_noise: np.ndarray) -> float:
    """Take the noise out of a `residual`. Draws of the noise alone have the residuals `of_noise`."""
    mean, deviation = np.mean(of_noise**2), np.std(of_noise**2)
    return float(np.sqrt(max(residual**2 - mean - _ALLOWED * deviation, _LEAST * deviation)))


class Misfit:
    """Fits objects to one sinogram in which air reads 0. If it is `truncated`, they may overhang."""

    def __init__(self, sinogram: np.ndarray, truncated: bool) -> None:
        views, bins = sinogram.shape
        self._blur, self._reach = bins / _BLURS_A_DETECTOR, _BEYOND if truncated else _WITHIN
        edge = _EDGE * self._blur * truncated
        self._samples = np.arange(edge, bins - edge, _STEP * self._blur)
        self._views = np.unique(np.linspace(0, views - 1, _MOST_VIEWS).round().astype(int))
        rays, blur = sinogram[self._views], self._bell(np.arange(bins)[:, None] - self._samples)
        # All columns but the first are noise alone.
        columns = rays, *bootstrap_noise(rays, NOISE_DRAWS)
        self._readings = np.column_stack([(one @ blur).ravel() for one in columns])

    def __call__(self, geometry: Geometry) -> float:
        """Return the least residual beyond noise that an object leaves, as a share of the readings."""
        design = self._design(geometry)
        normal = design.T @ design
        normal[np.diag_indices_from(normal)] += 1e-6 * normal.diagonal().mean() + 1e-12
        masses = linalg.cho_solve(linalg.cho_factor(normal), design.T @ self._readings)
        residuals = np.linalg.norm(self._readings - design @ masses, axis=0)
        return beyond_noise(residuals[0], residuals[1:]) / float(np.linalg.norm(self._readings[:, 0]))

    def _bell(self, bins: np.ndarray) -> np.ndarray:
        return np.exp(-0.5 * np.minimum((bins / self._blur) ** 2, 60))

    def _design(self, geometry: Geometry) -> np.ndarray:
        """Return what each point adds to each sample, (samples, points). Lengths are in bins at the axis."""
        source = (geometry.source_mm or np.inf) / geometry.axis_bin_mm
        half = max(geometry.centre_bin, geometry.bins - 1 - geometry.centre_bin)
        radius = min(self._reach * half / np.hypot(1, half / source), 0.8 * source)
        axis = np.linspace(-radius, radius, int(2 * radius / (_STEP * self._blur)) + 2)
        x, y = np.stack(np.meshgrid(axis, axis))[:, np.hypot(axis, axis[:, None]) <= radius]
        angles = np.radians(geometry.angles_degrees)[self._views, None, None]
        zoom = 1 / (1 + (y * np.cos(angles) - x * np.sin(angles)) / source)
        places = zoom * (x * np.cos(angles) + y * np.sin(angles))
        shadows = self._bell(places + geometry.centre_bin - self._samples[:, None])
        return (shadows * (zoom * np.hypot(1, places / source))).reshape(-1, len(x))
