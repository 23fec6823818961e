"""A `Beam`'s projection matrix by Joseph's method (IEEE Transactions on Medical Imaging, 1982).

A ray steps through the rows, or through the columns if it is nearer to the horizontal, and interpolates
linearly between the two pixels that it passes. A bin that is wider than a pixel is the mean of several rays.
"""

import math

import numpy as np

from ctuq.physics.beam import Beam
from ctuq.physics.sparse_rows import Rows

# A bin gets one more ray only when it is this much wider than a whole number of pixels.
_SLACK_PIXELS = 0.1
# Steps of rays that are worked on at once, so that they stay in the processor's cache.
_STEPS = 2**16


def joseph_matrix(beam: Beam) -> Rows:
    """(rays of the distinct views, pixels), in float32."""
    hits, directions, distances = _lines(beam)
    count = max(1, _STEPS // (beam.size * distances.shape[1]))
    chunks = [
        _weights(directions[at : at + count], distances[at : at + count], beam.size)
        for at in range(0, len(distances), count)
    ]
    counts, pixels, weights = map(np.concatenate, zip(*chunks, strict=True))
    of_all_bins = np.zeros((beam.distinct_views, beam.bins), counts.dtype)
    of_all_bins[:, hits] = counts.reshape(beam.distinct_views, -1)
    return Rows.of(of_all_bins.ravel(), pixels, weights)


def _lines(beam: Beam) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Which bins can see the image, and θ and t of their lines x cos θ + y sin θ = t.

    θ and t are (those bins of all views, rays of a bin).
    """
    rays = max(1, math.ceil(beam.axis_bin_pixels - _SLACK_PIXELS))
    across = np.arange(beam.bins)[:, None] - beam.centre_bin + (np.arange(rays) + 0.5) / rays - 0.5
    distances, fan = across * beam.axis_bin_pixels, np.zeros_like(across)
    if beam.source_pixels is not None:
        fan = np.arctan(distances / beam.source_pixels)
        distances = distances * np.cos(fan)
    nearest = np.abs(distances).min(1)
    hits = nearest <= max(beam.size / math.sqrt(2) + 1, nearest.min())
    directions = np.radians(beam.angles_degrees[: beam.distinct_views])[:, None, None] - fan[hits]
    return hits, directions.reshape(-1, rays), np.tile(distances[hits], (beam.distinct_views, 1))


def _weights(directions: np.ndarray, distances: np.ndarray, size: int) -> tuple[np.ndarray, ...]:
    """Each bin's number of weights, and then all their pixels and values."""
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
