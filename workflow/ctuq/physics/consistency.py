"""Move an estimate toward the sinogram, most where it is least sure."""

import math

import torch
from torch import Tensor

from ctuq.physics.precision import at_least_float32, full_float32
from ctuq.physics.scanner import Scanner

# The share of its squared norm at which a residual is below float32's precision.
_CONVERGED = 1e-14


def _whitener(scanner: Scanner, views: int) -> Tensor:
    """A (bins, bins) filter that nearly inverts AAᵀ: a ramp where neighbouring views overlap, flat above."""
    geometry = scanner.geometry
    if geometry.kind == "denoising":
        return torch.eye(geometry.bins, dtype=torch.float32, device=scanner.device)
    frequency = torch.fft.rfftfreq(2 * geometry.bins, dtype=torch.float32).clamp_min(0.25 / geometry.bins)
    overlap = views / (math.pi * geometry.size / 2)
    kernel = torch.fft.irfft(frequency / (frequency + overlap))
    place = torch.arange(geometry.bins)
    return kernel[(place[:, None] - place).abs()].to(scanner.device)


def _dot(a: Tensor, b: Tensor) -> Tensor:
    return (a * b).sum((1, 2), keepdim=True)


def observed_noise(scanner: Scanner, sinogram: Tensor) -> Tensor:
    """(n, 1, 1) standard deviation of the noise: the geometry's, or more where the sinogram shows more.

    No ray is truly negative, so the negative readings, which rays through air give, are noise alone.
    """
    negative = sinogram.clamp_max(0)
    count = (negative < 0).sum((1, 2), keepdim=True).clamp_min(1)
    return torch.maximum(scanner.noise_level(sinogram), (_dot(negative, negative) / count).sqrt())


@torch.no_grad()
def gaussian_update(
    scanner: Scanner, sinogram: Tensor, noise_level: Tensor, mean: Tensor, variance: Tensor, iterations: int
) -> Tensor:
    """E[x | y] for independent pixels x ~ N(mean, variance): mean + ΣAᵀ(AΣAᵀ + σ²I)⁻¹(y − A mean).

    Images are (n, H, W), and σ is `noise_level`. Preconditioned conjugate gradients, for each slice alone.
    """
    tiny = torch.finfo(torch.float32).tiny
    noise_level, variance = at_least_float32(noise_level), at_least_float32(variance)
    with full_float32(scanner.device):
        noise = noise_level.square() / scanner.repeats + 1e-12
        residual = scanner.distinct(sinogram) - scanner.project_distinct(mean)
        scale = (scanner.project_distinct(variance) + noise).rsqrt()
        whitener = _whitener(scanner, residual.shape[1])
        # The sparse product has the batch as its fastest axis: the same layout saves two copies a step.
        variance = variance.permute(1, 2, 0).contiguous().permute(2, 0, 1)
        change, direction = torch.zeros_like(variance), torch.zeros_like(residual)
        previous, floor = torch.ones_like(noise), torch.full_like(noise, tiny)
        for _ in range(iterations):
            whitened = scale * ((scale * residual) @ whitener)
            energy = _dot(residual, whitened)
            # A slice that has converged must rest: further steps would underflow, and then diverge.
            floor = torch.maximum(floor, _CONVERGED * energy)
            direction = whitened + energy / previous * direction
            moved = scanner.backproject_distinct(direction).mul_(variance)
            response = scanner.project_distinct(moved) + noise * direction
            length = torch.where(energy > floor, energy / _dot(direction, response).clamp_min(tiny), 0)
            change.addcmul_(moved, length)
            residual = residual - length * response
            previous = energy.clamp_min(tiny)
    return (mean + change).contiguous()
