"""Filters along the detector, for sinograms (n, views, bins). Each is one dense matrix product."""

import math
from functools import cache, lru_cache

import torch
from torch import Tensor

from ctuq.physics.precision import Product


def ram_lak_filter(sinograms: Tensor) -> Tensor:
    """The band-limited ramp: 1/4 at lag 0, −1/(πk)² at odd lags k, 0 at even ones. Differentiable."""
    ramp = _ramp(sinograms.shape[-1], sinograms.device)
    return Product.apply(sinograms, ramp.T, ramp)


def whitening_filter(rays: Tensor, views: int, side_bins: float, arc_degrees: float = 180) -> Tensor:
    """Nearly inverts AAᵀ: a ramp where neighbouring views overlap, and flat above.

    The image is `side_bins` bins wide, and the directions of the `views` span `arc_degrees`.
    """
    return rays @ _whitener(side_bins, arc_degrees, views, rays.shape[-1], rays.device)


def _lags(bins: int) -> Tensor:
    return (torch.arange(bins)[:, None] - torch.arange(bins)).abs()


@cache
def _ramp(bins: int, device: torch.device) -> Tensor:
    lag = _lags(bins).float()
    return torch.where(lag % 2 == 1, -1 / (math.pi * lag) ** 2, (lag == 0).float() / 4).to(device)


@lru_cache(maxsize=8)
def _whitener(side_bins: float, arc_degrees: float, views: int, bins: int, device: torch.device) -> Tensor:
    # Below this frequency all the views overlap, so no more can.
    lowest = 0.25 / bins * (180 / arc_degrees)
    frequency = torch.fft.rfftfreq(2 * bins, dtype=torch.float32).clamp_min(lowest)
    overlap = views / (math.radians(arc_degrees) * side_bins / 2)
    return torch.fft.irfft(frequency / (frequency + overlap))[_lags(bins)].to(device)
