"""A `Beam`'s filtered backprojection (Kak and Slaney, section 3.4.2). It needs no matrix."""

import math
from functools import lru_cache
from itertools import compress

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ctuq.physics.beam import Beam, corner_reach
from ctuq.physics.noise import measured_views
from ctuq.physics.precision import full_float32
from ctuq.physics.redundancy import ray_weights

# Views × pixels that are interpolated at once, by device. Slices do not count, so each rounds as if alone.
_CHUNK = {"cpu": 2**18, "cuda": 2**21}


def filtered_backprojection(beam: Beam, sinograms: Tensor) -> Tensor:
    """(n, size, size) from (n, views, bins). Each slice is weighted for the views that it has."""
    # An empty sinogram counts as whole, which gives it the gradient of a whole one.
    masks = [
        tuple(mask) if any(mask) else (True,) * beam.views for mask in measured_views(sinograms).tolist()
    ]
    used = [view for view in range(beam.views) if any(mask[view] for mask in masks)]
    # The filter's response reaches past the detector's ends, and pixels there need it.
    reach = corner_reach(beam.size, beam.source_pixels) / beam.axis_bin_pixels
    before, after = (
        min(max(math.ceil(reach - side) + 1, 0), 2 * beam.bins)
        for side in (beam.centre_bin, beam.bins - 1 - beam.centre_bin)
    )
    with full_float32(sinograms.device):
        weighted = sinograms.float() * torch.stack([_weights(beam, mask, sinograms.device) for mask in masks])
        filtered = _ramp_filter(F.pad(weighted[:, used], (before, after)), beam.axis_bin_pixels)
        angles = [beam.angles_degrees[view] for view in used]
        return _backproject(beam, filtered, angles, beam.centre_bin + before)


@lru_cache(maxsize=32)
def _weights(beam: Beam, measured: tuple[bool, ...], device: torch.device) -> Tensor:
    weights = np.zeros(beam.shape, np.float32)
    weights[list(measured)] = ray_weights(beam, list(compress(beam.angles_degrees, measured)))
    if beam.source_pixels is not None:
        offsets = (np.arange(beam.bins) - beam.centre_bin) * beam.axis_bin_pixels
        weights *= beam.source_pixels / np.hypot(beam.source_pixels, offsets)
    return torch.from_numpy(weights).to(device)


def _ramp_filter(rays: Tensor, bin_pixels: float) -> Tensor:
    """Ram-Lak, up to the highest frequency that both the bins and the pixels can hold."""
    bins, cutoff = rays.shape[-1], min(bin_pixels, 1) / 2
    length = 2 ** math.ceil(math.log2(2 * bins))
    lags = np.fft.fftfreq(length, 1 / length)
    kernel = cutoff**2 * (2 * np.sinc(2 * cutoff * lags) - np.sinc(cutoff * lags) ** 2) / bin_pixels
    response = torch.from_numpy(np.fft.rfft(kernel).real.astype(np.float32)).to(rays.device)
    return torch.fft.irfft(torch.fft.rfft(rays, length) * response, length)[..., :bins]


def _backproject(beam: Beam, filtered: Tensor, angles_degrees: list[float], centre_bin: float) -> Tensor:
    """Each pixel reads each view where its ray lands, with a fan's weight of 1 / distance²."""
    slices, views, bins = filtered.shape
    radians = torch.tensor(angles_degrees, dtype=torch.float64).deg2rad()[:, None, None]
    cos, sin = (part.to(filtered) for part in (radians.cos(), radians.sin()))
    x = torch.arange(beam.size).to(filtered) - (beam.size - 1) / 2
    y = -x[:, None]
    # grid_sample has −1 and 1 at the detector's ends.
    unit, centre = 2 / bins / beam.axis_bin_pixels, (2 * centre_bin + 1) / bins - 1
    images = filtered.new_zeros(slices, beam.size, beam.size)
    count = max(1, _CHUNK.get(filtered.device.type, _CHUNK["cuda"]) // beam.size**2)
    for at in range(0, views, count):
        c, s = cos[at : at + count], sin[at : at + count]
        across, nearness = unit * x * c + unit * y * s, None
        if beam.source_pixels is not None:
            nearness = ((1 + y * c / beam.source_pixels) - x * s / beam.source_pixels).reciprocal_()
            across *= nearness
        # As complex numbers, the pairs (across, 0) are written in one pass.
        grid = torch.view_as_real(across.add_(centre).to(torch.complex64))
        rows = filtered[:, at : at + count].transpose(0, 1)[:, :, None]
        values = F.grid_sample(rows, grid, align_corners=False)
        images += (values if nearness is None else values * nearness.square_()[:, None]).sum(0)
    return images
