"""Projection by Joseph's method (IEEE Transactions on Medical Imaging, 1982).

A ray steps through the rows, or through the columns if it is nearer to the horizontal, and interpolates
linearly between the two pixels that it passes. A bin that is wider than a pixel is the mean of several rays.
"""

import math
from collections.abc import Iterator

import numpy as np

from ctuq.physics.geometry import Geometry
from ctuq.physics.kernel.curves import CURVES_AT_ONCE, STEEPEST, Lines, by_tiles
from ctuq.physics.kernel.sums import CurveSums


def ray_sums(geometry: Geometry) -> CurveSums:
    """Map images to each ray's share of its bin, as flat (distinct views, bins, rays), in pixels."""
    geometry = geometry.in_pixels()
    return CurveSums(_lines(geometry), (geometry.size, geometry.size), geometry.distinct_rays)


def _lines(geometry: Geometry) -> Iterator[Lines]:
    rays, middle, (right, up) = geometry.rays_a_bin, (geometry.size - 1) / 2, geometry.offset_mm
    across = (np.arange(geometry.bins * rays) + 0.5) / rays - 0.5 - geometry.centre_bin
    distances, fan = across * geometry.axis_bin_pixels, np.zeros_like(across)
    if geometry.source_mm is not None:
        fan = np.arctan(distances / geometry.source_mm)
        distances = distances * np.cos(fan)
    angles = np.radians(geometry.angles_degrees[: geometry.distinct_views])
    count = math.ceil(CURVES_AT_ONCE / len(across))
    for first in range(0, len(angles), count):
        views = angles[first : first + count]
        order = by_tiles(len(views), len(across))
        # Each ray is the line x cos θ + y sin θ = t, about the image's centre.
        turns = np.exp(1j * views)[:, None] * np.exp(-1j * fan)
        steep, turns = _through_rows(turns.reshape(-1, rays)).ravel()[order], turns.ravel()[order]
        cos, sin = turns.real, turns.imag
        t = distances[order % len(across)] - right * cos - up * sin
        hits = np.abs(t) < (middle + 1) * (np.abs(cos) + np.abs(sin))
        # Rows count downward, so the line is (column − middle) cos θ − (row − middle) sin θ = t.
        for transposed, major, minor in ((False, cos, -sin), (True, -sin, cos)):
            own = np.flatnonzero(hits & (steep != transposed))
            steps = 1 / major[own]
            slopes = -minor[own] * steps
            starts, targets = middle + t[own] * steps - middle * slopes, first * len(across) + order[own]
            yield Lines.of(starts, slopes, targets, np.abs(steps) / rays, transposed)


def _through_rows(turns: np.ndarray) -> np.ndarray:
    """Say of (bins, rays) values of exp(iθ) which step through the rows. A bin's rays agree, if they can."""
    cos, sin = np.abs(turns.real), np.abs(turns.imag)
    most = (cos - sin).sum(1, keepdims=True) >= 0
    return (most & (sin <= STEEPEST * cos)) | (cos > STEEPEST * sin)
