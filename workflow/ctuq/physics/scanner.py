"""Projection, its exact transpose and FBP of whole batches, on CPU or GPU."""

import math
import warnings
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ctuq.physics.geometry import Geometry
from ctuq.physics.precision import at_least_float32, full_float32


class _Apply(torch.autograd.Function):
    """rows @ matrix.T in float32. The stored transpose makes the backward pass as fast, and as exact."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, matrix: Tensor, transpose: Tensor) -> Tensor:
        ctx.matrices = transpose, matrix
        with full_float32(rows.device):
            if matrix.layout == torch.strided:
                return rows.float() @ transpose
            return (matrix @ rows.float().T.contiguous()).T

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return _Apply.apply(gradient, *ctx.matrices), None, None


def _sparse(arrays: Mapping[str, np.ndarray], name: str, columns: int) -> Tensor:
    parts = [torch.from_numpy(arrays[f"{name}_{part}"]) for part in ("rows", "columns", "weights")]
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # torch calls CSR a beta
        return torch.sparse_csr_tensor(parts[0], parts[1], parts[2], (len(parts[0]) - 1, columns))


def _rms(sinograms: Tensor) -> Tensor:
    return at_least_float32(sinograms).square().mean((1, 2), keepdim=True).sqrt()


def ram_lak(bins: int) -> Tensor:
    """The (bins, bins) band-limited ramp: 1/4 at lag 0, −1/(πk)² at odd lags k, 0 at even ones."""
    lag = (torch.arange(bins)[:, None] - torch.arange(bins)).abs().float()
    return torch.where(lag % 2 == 1, -1 / (math.pi * lag) ** 2, (lag == 0).float() / 4)


class Scanner:
    """The measurement A. Images are (n, size, size), and sinograms are (n, *geometry.shape)."""

    def __init__(self, arrays: Mapping[str, np.ndarray], device: torch.device | str = "cpu") -> None:
        self.geometry = Geometry(**{field.name: arrays[field.name].item() for field in fields(Geometry)})
        self._forward = _sparse(arrays, "forward", self.geometry.size**2).to(device)
        self._transpose = _sparse(arrays, "transpose", self._forward.shape[0]).to(device)
        self._ramp = ram_lak(self.geometry.bins).to(device)

    @classmethod
    def load(cls, path: Path, device: torch.device | str = "cpu") -> "Scanner":
        with np.load(path) as arrays:
            return cls(arrays, device)

    @property
    def device(self) -> torch.device:
        return self._ramp.device

    @property
    def repeats(self) -> int:
        """How often each distinct ray is measured."""
        return 2 if self.geometry.mirrored else 1

    def project_distinct(self, images: Tensor) -> Tensor:
        """Ax, with each distinct ray once."""
        rays = _Apply.apply(images.flatten(1), self._forward, self._transpose)
        return rays.unflatten(1, (-1, self.geometry.bins))

    def backproject_distinct(self, rays: Tensor) -> Tensor:
        """The transpose of `project_distinct`."""
        pixels = _Apply.apply(rays.flatten(1), self._transpose, self._forward)
        return pixels.unflatten(1, (self.geometry.size, -1))

    def distinct(self, sinograms: Tensor) -> Tensor:
        """Average the measurements of each distinct ray."""
        if not self.geometry.mirrored:
            return sinograms
        near, far = at_least_float32(sinograms).chunk(2, dim=1)
        return (near + far.flip(-1)) / 2

    def project(self, images: Tensor) -> Tensor:
        """Ax. Differentiable."""
        rays = self.project_distinct(images)
        return torch.cat([rays, rays.flip(-1)], dim=1) if self.geometry.mirrored else rays.contiguous()

    def backproject(self, sinograms: Tensor) -> Tensor:
        """Aᵀy, exactly. Differentiable."""
        return self.backproject_distinct(self.repeats * self.distinct(sinograms)).contiguous()

    def fbp(self, sinograms: Tensor) -> Tensor:
        """Filtered backprojection with the Ram-Lak filter. For denoising, the measurement itself."""
        if self.geometry.kind == "denoising":
            return sinograms
        weight = math.radians(min(self.geometry.arc_degrees, 180)) / self.geometry.views
        return self.backproject(_Apply.apply(sinograms, self._ramp.T, self._ramp)) * weight

    def noise_level(self, sinograms: Tensor) -> Tensor:
        """(n, 1, 1) standard deviation of the noise at the geometry's signal-to-noise ratio."""
        return _rms(sinograms) * 10 ** (-self.geometry.snr_db / 20)

    def add_noise(self, sinograms: Tensor, standard_normal: Tensor) -> Tensor:
        """Scale each slice's noise so that 20 log₁₀(‖y₀‖ / ‖y − y₀‖) is the geometry's ratio, and add it."""
        unit = standard_normal / _rms(standard_normal)
        return sinograms + self.noise_level(sinograms) * unit
