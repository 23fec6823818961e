"""Filters along the detector, for sinograms (n, views, bins). Each is one dense matrix product."""

import math
from functools import cache

import torch
from torch import Tensor

from ctuq.physics.precision import Product


def ram_lak_filter(sinograms: Tensor) -> Tensor:
    """The band-limited ramp: 1/4 at lag 0, −1/(πk)² at odd lags k, 0 at even ones. Differentiable."""
    ramp = _ramp(sinograms.shape[-1], sinograms.device)
    return Product.apply(sinograms, ramp.T, ramp)


def whitening_filter(rays: Tensor, size: int) -> Tensor:
    """Nearly inverts AAᵀ for size × size images: a ramp where neighbouring views overlap, and flat above."""
    return rays @ _whitener(size, *rays.shape[1:], rays.device)


def _lags(bins: int) -> Tensor:
    return (torch.arange(bins)[:, None] - torch.arange(bins)).abs()


@cache
def _ramp(bins: int, device: torch.device) -> Tensor:
    lag = _lags(bins).float()
    return torch.where(lag % 2 == 1, -1 / (math.pi * lag) ** 2, (lag == 0).float() / 4).to(device)


@cache
def _whitener(size: int, views: int, bins: int, device: torch.device) -> Tensor:
    frequency = torch.fft.rfftfreq(2 * bins, dtype=torch.float32).clamp_min(0.25 / bins)
    overlap = views / (math.pi * size / 2)
    return torch.fft.irfft(frequency / (frequency + overlap))[_lags(bins)].to(device)
