"""The operator of any geometry: projection, its exact transpose and the first estimate, on CPU or GPU."""

import warnings
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ctuq.physics.geometry import Geometry, geometry_of
from ctuq.physics.noise import GaussianNoise, NoiseModel
from ctuq.physics.precision import Product, at_least_float32

_MATRICES = ("forward", "transpose")


def scanner_arrays(geometry: Geometry) -> dict[str, np.ndarray]:
    """All that `Scanner` needs, ready for numpy.savez: the geometry, the matrix and its transpose."""
    arrays = {name: np.asarray(value) for name, value in (asdict(geometry) | {"kind": geometry.kind}).items()}
    matrix = geometry.matrix()
    for name, part in zip(_MATRICES, (matrix, matrix.T.tocsr()), strict=True):
        arrays[f"{name}_rows"] = part.indptr.astype(np.int32)
        arrays[f"{name}_columns"] = part.indices.astype(np.int32)
        arrays[f"{name}_weights"] = part.data
    return arrays


def _sparse(arrays: Mapping[str, np.ndarray], name: str, columns: int) -> Tensor:
    parts = [torch.from_numpy(arrays[f"{name}_{part}"]) for part in ("rows", "columns", "weights")]
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # torch calls CSR a beta
        return torch.sparse_csr_tensor(parts[0], parts[1], parts[2], (len(parts[0]) - 1, columns))


class Scanner:
    """The measurement A. Images are (n, size, size), and sinograms are (n, *geometry.shape)."""

    def __init__(self, arrays: Mapping[str, np.ndarray], device: torch.device | str = "cpu") -> None:
        scan = {name: arrays[name].tolist() for name in arrays if not name.startswith(_MATRICES)}
        self.geometry = geometry_of(scan["size"], scan)
        self.noise: NoiseModel = GaussianNoise(scan["snr_db"])
        self._forward = _sparse(arrays, "forward", self.geometry.size**2).to(device)
        self._transpose = _sparse(arrays, "transpose", self._forward.shape[0]).to(device)
        self.device = self._forward.device
        # How often each distinct ray is measured.
        self.repeats = 2 if self.geometry.mirrored else 1

    @classmethod
    def load(cls, path: Path, device: torch.device | str = "cpu") -> "Scanner":
        with np.load(path) as arrays:
            return cls(arrays, device)

    def project_distinct(self, images: Tensor) -> Tensor:
        """Ax, with each distinct ray once."""
        rays = Product.apply(images.flatten(1), self._forward, self._transpose)
        return rays.unflatten(1, (-1, self.geometry.bins))

    def backproject_distinct(self, rays: Tensor) -> Tensor:
        """The transpose of `project_distinct`."""
        pixels = Product.apply(rays.flatten(1), self._transpose, self._forward)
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
        """The geometry's first estimate: for CT, filtered backprojection. Differentiable."""
        return self.geometry.first_estimate(sinograms, self.backproject)

    def noise_level(self, sinograms: Tensor) -> Tensor:
        """(n, 1, 1) standard deviation of the noise that the study's settings give these sinograms."""
        return self.noise.level(sinograms)
