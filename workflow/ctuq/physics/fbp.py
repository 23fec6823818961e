"""Filtered backprojection (Kak and Slaney, section 3.4.2), of sinograms (n, views, bins)."""

import math
from functools import lru_cache, partial
from itertools import compress

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ctuq.physics.geometry import Geometry
from ctuq.physics.kernel.curves import CURVES_AT_ONCE, ROWS, Traces, by_tiles
from ctuq.physics.kernel.sums import CurveSums, Linear
from ctuq.physics.noise import measured_views
from ctuq.physics.precision import at_least_float32
from ctuq.physics.redundancy import ray_weights


def filtered_backprojection(geometry: Geometry, sinograms: Tensor) -> Tensor:
    """Return (n, size, size) images, with lengths in pixels. Each is weighted for the views that it has."""
    geometry, sinograms = geometry.in_pixels(), at_least_float32(sinograms)
    # An empty sinogram counts as whole, which gives it the gradient of a whole one.
    masks = [
        tuple(mask) if any(mask) else (True,) * geometry.views for mask in measured_views(sinograms).tolist()
    ]
    # Views are left out by whole strips, so that a slice's views add up in the same order in any batch.
    strips = {view // ROWS for mask in set(masks) for view in compress(range(geometry.views), mask)}
    used = [view for view in range(geometry.views) if view // ROWS in strips]
    # The filter's response reaches past the detector's ends, and pixels there need it.
    before, after = (
        min(max(math.ceil(geometry.shadow_bins - side) + 1, 0), 2 * geometry.bins)
        for side in (geometry.centre_bin, geometry.bins - 1 - geometry.centre_bin)
    )
    weights = torch.from_numpy(np.stack([_weights(geometry, mask)[used] for mask in masks])).to(sinograms)
    filtered = ramp_filter(F.pad(sinograms[:, used] * weights, (before, after)), geometry.axis_bin_pixels)
    backproject = _backprojection(geometry, tuple(used), before, filtered.shape[-1])
    return backproject(filtered).unflatten(1, (geometry.size, geometry.size))


def ramp_filter(rays: Tensor, bin_pixels: float = 1.0) -> Tensor:
    """Apply Ram-Lak, up to the highest frequency that both the bins and the pixels can hold.

    For bins a pixel wide, that is 1/4 at lag 0, −1/(πk)² at odd lags k, and 0 at even ones.
    """
    convolve = partial(_convolve, *_ramp(rays.shape[-1], bin_pixels))
    return Linear.apply(at_least_float32(rays), convolve, convolve)


def whitening_filter(rays: Tensor, views: int, side_bins: float, arc_degrees: float) -> Tensor:
    """Nearly invert AAᵀ, by a ramp where neighbouring views overlap and a flat response above.

    The image is `side_bins` bins wide, and the directions of the `views` span `arc_degrees`.
    """
    return rays @ _whitening_matrix(side_bins, arc_degrees, views, rays.shape[-1], rays.device)


@lru_cache(maxsize=32)
def _weights(geometry: Geometry, measured: tuple[bool, ...]) -> np.ndarray:
    weights = np.zeros(geometry.shape, np.float32)
    weights[list(measured)] = ray_weights(geometry, list(compress(geometry.angles_degrees, measured)))
    if geometry.source_mm is not None:
        offsets = (np.arange(geometry.bins) - geometry.centre_bin) * geometry.axis_bin_mm
        weights *= geometry.source_mm / np.hypot(geometry.source_mm, offsets)
    return weights


@lru_cache(maxsize=8)
def _ramp(bins: int, bin_pixels: float) -> tuple[int, np.ndarray]:
    """Return a length at which the convolution does not wrap around, and the filter's response for it."""
    length = min(odd * 2 ** max(math.ceil(math.log2(2 * bins / odd)), 1) for odd in (1, 3, 5))
    lags, cutoff = np.fft.fftfreq(length, 1 / length), min(bin_pixels, 1) / 2
    kernel = cutoff**2 * (2 * np.sinc(2 * cutoff * lags) - np.sinc(cutoff * lags) ** 2) / bin_pixels
    return length, np.fft.rfft(kernel).real.copy()


def _convolve(length: int, response: np.ndarray, rays: Tensor) -> Tensor:
    bins = rays.shape[-1]
    if not rays.is_cpu:
        spectra = torch.fft.rfft(rays, length) * torch.from_numpy(response).to(rays)
        return torch.fft.irfft(spectra, length)[..., :bins].clone()
    # By numpy, whose transform of a view does not depend on the other views or on the threads.
    spectra = np.fft.rfft(rays.numpy(force=True), length)
    spectra *= response.astype(spectra.real.dtype)
    return torch.from_numpy(np.fft.irfft(spectra, length)[..., :bins].copy())


@lru_cache(maxsize=2)
def _backprojection(geometry: Geometry, views: tuple[int, ...], before: int, bins: int) -> CurveSums:
    """Let each pixel read `views` where its ray lands, with a fan's weight of 1 / distance².

    They have `bins` bins, of which `before` lie before the detector's first.
    """
    size, radians = geometry.size, np.radians(geometry.angles_degrees)[list(views)]
    # As factors of a pixel's x, y and 1: its place along the detector, and its distance from the source.
    to_axis = np.array([[1, 0, 0], [0, 1, 0], [*geometry.offset_mm, 1]])
    cos, sin, zeros = np.cos(radians), np.sin(radians), np.zeros_like(radians)
    along = to_axis @ [cos, sin, zeros] / geometry.axis_bin_pixels
    distance = to_axis @ [-sin, cos, zeros] / (geometry.source_mm or math.inf) + [[0], [0], [1]]
    factors = np.vstack([along + (geometry.centre_bin + before) * distance, distance])
    pixels, middle = by_tiles(size, size), np.float32(size - 1) / 2
    table = np.stack([pixels % size, size - 1 - pixels // size], axis=1, dtype=np.float32) - middle
    traces = Traces(table, pixels, np.ones(size**2, np.float32), False, factors)
    return CurveSums(traces.split(math.ceil(size**2 / CURVES_AT_ONCE)), (len(views), bins), size**2)


@lru_cache(maxsize=8)
def _whitening_matrix(
    side_bins: float, arc_degrees: float, views: int, bins: int, device: torch.device
) -> Tensor:
    # Below this frequency all the views overlap, so no more can.
    lowest = 0.25 / bins * (180 / arc_degrees)
    frequency = torch.fft.rfftfreq(2 * bins, dtype=torch.float32).clamp_min(lowest)
    overlap = views / (math.radians(arc_degrees) * side_bins / 2)
    places = torch.arange(bins, device="cpu")
    return torch.fft.irfft(frequency / (frequency + overlap))[(places[:, None] - places).abs()].to(device)
