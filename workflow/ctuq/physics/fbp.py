"""Filtered backprojection (Kak and Slaney, section 3.4.2), of sinograms (n, views, bins)."""

import math
from functools import cache, lru_cache
from itertools import compress

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ctuq.physics.geometry import Geometry
from ctuq.physics.noise import measured_views
from ctuq.physics.precision import at_least_float32, full_float32
from ctuq.physics.redundancy import ray_weights
from ctuq.physics.sparse import Product

# Views × pixels that are interpolated at once, by device. Slices do not count, so each rounds as if alone.
_CHUNK = {"cpu": 2**18, "cuda": 2**21}


def filtered_backprojection(geometry: Geometry, sinograms: Tensor) -> Tensor:
    """Return (n, size, size) images, with lengths in pixels. Each is weighted for the views that it has."""
    geometry, sinograms = geometry.in_pixels(), at_least_float32(sinograms)
    # An empty sinogram counts as whole, which gives it the gradient of a whole one.
    masks = [
        tuple(mask) if any(mask) else (True,) * geometry.views for mask in measured_views(sinograms).tolist()
    ]
    used = [view for view in range(geometry.views) if any(mask[view] for mask in masks)]
    # The filter's response reaches past the detector's ends, and pixels there need it.
    before, after = (
        min(max(math.ceil(geometry.shadow_bins - side) + 1, 0), 2 * geometry.bins)
        for side in (geometry.centre_bin, geometry.bins - 1 - geometry.centre_bin)
    )
    with full_float32(sinograms.device):
        weights = torch.from_numpy(np.stack([_weights(geometry, mask) for mask in masks])).to(sinograms)
        filtered = _ramp_filter(
            F.pad((sinograms * weights)[:, used], (before, after)), geometry.axis_bin_pixels
        )
        angles = [geometry.angles_degrees[view] for view in used]
        return _backproject(geometry, filtered, angles, geometry.centre_bin + before)


def ram_lak_filter(sinograms: Tensor) -> Tensor:
    """Apply the ramp for bins a pixel wide: 1/4 at lag 0, −1/(πk)² at odd lags k, and 0 at even ones."""
    ramp = _ram_lak_matrix(sinograms.shape[-1], sinograms.device, at_least_float32(sinograms).dtype)
    return Product.apply(sinograms, ramp.T, ramp)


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


def _ramp_filter(rays: Tensor, bin_pixels: float) -> Tensor:
    """Apply Ram-Lak, up to the highest frequency that both the bins and the pixels can hold."""
    bins, cutoff = rays.shape[-1], min(bin_pixels, 1) / 2
    length = 2 ** math.ceil(math.log2(2 * bins))
    lags = np.fft.fftfreq(length, 1 / length)
    kernel = cutoff**2 * (2 * np.sinc(2 * cutoff * lags) - np.sinc(cutoff * lags) ** 2) / bin_pixels
    response = torch.from_numpy(np.fft.rfft(kernel).real.copy()).to(rays)
    return torch.fft.irfft(torch.fft.rfft(rays, length) * response, length)[..., :bins]


def _backproject(
    geometry: Geometry, filtered: Tensor, angles_degrees: list[float], centre_bin: float
) -> Tensor:
    """Let each pixel read each view where its ray lands, with a fan's weight of 1 / distance²."""
    (slices, views, bins), size, source = filtered.shape, geometry.size, geometry.source_mm
    radians = torch.tensor(angles_degrees, dtype=torch.float64).deg2rad()[:, None, None]
    cos, sin = (part.to(filtered) for part in (radians.cos(), radians.sin()))
    axis = torch.arange(size).to(filtered) - (size - 1) / 2
    x, y = geometry.offset_mm[0] + axis, geometry.offset_mm[1] - axis[:, None]
    # grid_sample has −1 and 1 at the detector's ends.
    unit, centre = 2 / bins / geometry.axis_bin_pixels, (2 * centre_bin + 1) / bins - 1
    images = filtered.new_zeros(slices, size, size)
    count = max(1, _CHUNK.get(filtered.device.type, _CHUNK["cuda"]) // size**2)
    for at in range(0, views, count):
        c, s = cos[at : at + count], sin[at : at + count]
        across, nearness = unit * x * c + unit * y * s, None
        if source is not None:
            nearness = ((1 + y * c / source) - x * s / source).reciprocal_()
            across *= nearness
        # As complex numbers, the pairs (across, 0) are written in one pass.
        grid = torch.view_as_real(across.add_(centre).to(filtered.dtype.to_complex()))
        rows = filtered[:, at : at + count].transpose(0, 1)[:, :, None]
        values = F.grid_sample(rows, grid, align_corners=False)
        images += (values if nearness is None else values * nearness.square_()[:, None]).sum(0)
    return images


def _lags(bins: int) -> Tensor:
    places = torch.arange(bins, device="cpu")
    return (places[:, None] - places).abs()


@cache
def _ram_lak_matrix(bins: int, device: torch.device, dtype: torch.dtype) -> Tensor:
    lag = _lags(bins).to(dtype)
    return torch.where(lag % 2 == 1, -1 / (math.pi * lag) ** 2, (lag == 0).to(dtype) / 4).to(device)


@lru_cache(maxsize=8)
def _whitening_matrix(
    side_bins: float, arc_degrees: float, views: int, bins: int, device: torch.device
) -> Tensor:
    # Below this frequency all the views overlap, so no more can.
    lowest = 0.25 / bins * (180 / arc_degrees)
    frequency = torch.fft.rfftfreq(2 * bins, dtype=torch.float32).clamp_min(lowest)
    overlap = views / (math.radians(arc_degrees) * side_bins / 2)
    return torch.fft.irfft(frequency / (frequency + overlap))[_lags(bins)].to(device)
