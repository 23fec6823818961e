"""Move an estimate toward the sinogram, most where it is least sure."""

import math

import torch
from torch import Tensor

from ctuq.tomo.scanner import Scanner


def _whitener(scanner: Scanner, views: int) -> Tensor:
    """A (bins, bins) filter that nearly inverts AAᵀ: a ramp where neighbouring views overlap, flat above."""
    geometry = scanner.geometry
    if geometry.kind == "denoising":
        return torch.eye(geometry.bins, device=scanner.device)
    frequency = torch.fft.rfftfreq(2 * geometry.bins).clamp_min(0.25 / geometry.bins)
    overlap = views / (math.pi * geometry.size / 2)
    kernel = torch.fft.irfft(frequency / (frequency + overlap))
    place = torch.arange(geometry.bins)
    return kernel[(place[:, None] - place).abs()].to(scanner.device)


def _dot(a: Tensor, b: Tensor) -> Tensor:
    return (a * b).sum((1, 2), keepdim=True)


@torch.no_grad()
def gaussian_update(
    scanner: Scanner, sinogram: Tensor, mean: Tensor, variance: Tensor, iterations: int
) -> Tensor:
    """E[x | y] for independent pixels x ~ N(mean, variance): mean + ΣAᵀ(AΣAᵀ + σ²I)⁻¹(y − A mean).

    Images are (n, H, W). Preconditioned conjugate gradients, for each slice on its own.
    """
    tiny = torch.finfo(torch.float32).tiny
    with torch.autocast(scanner.device.type, enabled=False):
        noise = scanner.noise_level(sinogram).square() / scanner.repeats + 1e-12
        residual = scanner.distinct(sinogram) - scanner.project_distinct(mean)
        scale = (scanner.project_distinct(variance) + noise).rsqrt()
        whitener = _whitener(scanner, residual.shape[1])
        # The sparse product has the batch as its fastest axis: the same layout saves two copies a step.
        variance = variance.permute(1, 2, 0).contiguous().permute(2, 0, 1)
        change, direction = torch.zeros_like(variance), torch.zeros_like(residual)
        previous = torch.ones_like(noise)
        for _ in range(iterations):
            whitened = scale * ((scale * residual) @ whitener)
            energy = _dot(residual, whitened)
            direction = whitened + energy / previous * direction
            moved = scanner.backproject_distinct(direction).mul_(variance)
            response = scanner.project_distinct(moved) + noise * direction
            length = energy / _dot(direction, response).clamp_min(tiny)
            change.addcmul_(moved, length)
            residual = residual - length * response
            previous = energy.clamp_min(tiny)
    return (mean + change).contiguous()
