"""Draws of the share of each pixel that the material fills."""

import math

import torch
from torch import Tensor

from ctuq.methods.unet import Noise
from ctuq.physics.precision import full_float32


def filled_share(odds: Tensor, wholeness: Tensor, noise: Tensor) -> Tensor:
    """Shares whose mean over standard normal `noise` is sigmoid(`odds`), whatever the `wholeness`.

    With a high `wholeness` a pixel is full or empty, as where a hole may or may not be. With a low one it is
    near its mean, as on an edge whose place is known. This is Vasicek's distribution.
    """
    ratio = (wholeness.clamp(-8, 8) / 2).exp()
    threshold = -odds.sign() * torch.special.ndtri((-odds.abs()).sigmoid())
    return torch.special.ndtr(threshold * (1 + ratio.square()).sqrt() + ratio * noise)


def coherent_noise(noise: Noise, size: int, pixels: float) -> Tensor:
    """(draws, 1, size, size) standard normal values, with a correlation of exp(−½) at `pixels` apart."""
    step = max(pixels / 1.5, 1)
    white = noise(1, count := math.ceil(size / step) + 6, count)
    knots = (torch.arange(count, device=white.device) - 3) * step
    distances = (torch.arange(size, device=white.device)[:, None] - knots) / max(pixels, 0.25)
    weights = torch.exp(-distances.square()).where(distances.abs() < 4, 0)
    weights = weights / weights.norm(dim=1, keepdim=True)
    with full_float32(white.device):
        return weights @ white @ weights.T
