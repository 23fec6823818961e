"""The projection matrix by Joseph's method (IEEE Transactions on Medical Imaging, 1982).

A ray steps through the rows, or through the columns if it is nearer to the horizontal, and interpolates
linearly between the two pixels that it passes. A bin that is wider than a pixel is the mean of several rays.
"""

import math

import numpy as np

from ctuq.errors import InputError
from ctuq.physics.geometry import MOST_PIXEL_VIEWS, Geometry
from ctuq.physics.sparse import Rows

# A bin gets one more ray only when it is this much wider than a whole number of pixels.
_SLACK_PIXELS = 0.1
# Steps of rays that are worked on at once, so that they stay in the processor's cache.
_STEPS = 2**16


def joseph_matrix(geometry: Geometry) -> Rows:
    """Return the (rays of the distinct views, pixels) weights in float32, with lengths in pixels."""
    geometry = geometry.in_pixels()
    if (
        work := round(geometry.size**2 * geometry.distinct_views / min(geometry.axis_bin_pixels, 1))
    ) > MOST_PIXEL_VIEWS:
        raise InputError(
            f"The projector is too large: size² × the views × the bins to a pixel is {work:,}, and the limit "
            f"is {MOST_PIXEL_VIEWS:,}. Use fewer pixels or views."
        )
    hits, directions, distances = _lines(geometry)
    count = max(1, _STEPS // (geometry.size * distances.shape[1]))
    chunks = [
        _weights(directions[at : at + count], distances[at : at + count], geometry.size)
        for at in range(0, len(distances), count)
    ]
    counts, pixels, weights = map(np.concatenate, zip(*chunks, strict=True))
    of_all_bins = np.zeros((geometry.distinct_views, geometry.bins), counts.dtype)
    of_all_bins[:, hits] = counts.reshape(geometry.distinct_views, -1)
    return Rows.of(of_all_bins.ravel(), pixels, weights)


def _lines(geometry: Geometry) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Find the bins that see the image, and their lines x cos θ + y sin θ = t about the image's centre.

    θ and t are (those bins of all views, rays of a bin).
    """
    rays = max(1, math.ceil(geometry.axis_bin_pixels - _SLACK_PIXELS))
    across = np.arange(geometry.bins)[:, None] - geometry.centre_bin + (np.arange(rays) + 0.5) / rays - 0.5
    distances, fan = across * geometry.axis_bin_pixels, np.zeros_like(across)
    if geometry.source_mm is not None:
        fan = np.arctan(distances / geometry.source_mm)
        distances = distances * np.cos(fan)
    nearest = np.abs(distances).min(1)
    hits = nearest <= max(geometry.radius_mm + 1, nearest.min())
    directions = np.radians(geometry.angles_degrees[: geometry.distinct_views])[:, None, None] - fan[hits]
    right, up = geometry.offset_mm
    distances = distances[hits] - right * np.cos(directions) - up * np.sin(directions)
    return hits, directions.reshape(-1, rays), distances.reshape(-1, rays)


def _weights(directions: np.ndarray, distances: np.ndarray, size: int) -> tuple[np.ndarray, ...]:
    """Return each bin's number of weights, and then all their pixels and values."""
    cos, sin, middle = np.cos(directions), np.sin(directions), (size - 1) / 2
    steep = np.abs(cos).sum(1, keepdims=True) >= np.abs(sin).sum(1, keepdims=True)
    # Rows count downward, so the line is (column − middle) cos θ − (row − middle) sin θ = t.
    major, minor = np.where(steep, cos, -sin), np.where(steep, -sin, cos)
    start, slope, length = (
        part.T[..., None].astype(np.float32)
        for part in (middle + distances / major, -minor / major, 1 / np.abs(major) / major.shape[1])
    )
    steps = np.arange(size, dtype=np.int32)
    places = start + slope * (steps - middle).astype(np.float32)
    lowest = np.floor(places.min(0))
    places -= lowest
    weights = np.empty((*lowest.shape, int(places.max()) + 2), np.float32)
    pixels = np.empty(weights.shape, np.int32)
    step_stride, stride = (np.where(steep, *two).astype(np.int32) for two in ((size, 1), (1, size)))
    for k in range(weights.shape[-1]):
        across = lowest.astype(np.int32) + k
        inside = (across >= 0) & (across < size)
        weights[..., k] = (np.maximum(1 - np.abs(places - k), 0) * length).sum(0) * inside
        pixels[..., k] = steps * step_stride + across * stride
    used = weights > 0
    return np.count_nonzero(used.reshape(len(used), -1), axis=1), pixels[used], weights[used]
