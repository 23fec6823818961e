"""The operator of any geometry: projection, its exact transpose and the first estimate, on CPU or GPU."""

import copy
import warnings
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ctuq.physics.beam import Beam
from ctuq.physics.geometry import GEOMETRIES, Geometry
from ctuq.physics.noise import GaussianNoise, NoiseModel, PoissonNoise, measured_views
from ctuq.physics.precision import Product, at_least_float32, full_float32
from ctuq.physics.sparse_rows import Matrix, Rows, transposed

_MATRICES = ("forward", "transpose")
_PARTS = ("rows", "columns", "weights")


@dataclass(frozen=True)
class Simulation:
    """How a study simulates its scans, beyond geometry and noise: the settings of these names in `scan`."""

    oversample: int = 1
    arcs_degrees: tuple[float, ...] | None = None


def scanner_arrays(
    geometry: Geometry, noise: PoissonNoise | None = None, simulation: Simulation | None = None
) -> dict[str, np.ndarray]:
    """All that `Scanner` needs, ready for numpy.savez. Without `noise`, it is the geometry's Gaussian one."""
    spec = asdict(geometry) | {"kind": geometry.kind} | (asdict(noise) if noise else {})
    # Defaults are left out: a stored study would retrain if the bytes of its scanner changed.
    spec |= asdict(simulation) if simulation and simulation != Simulation() else {}
    arrays = {name: np.asarray(value) for name, value in spec.items() if value is not None}
    matrix = geometry.matrix()
    for name, part in zip(_MATRICES, (matrix, transposed(matrix, geometry.size**2)), strict=True):
        arrays[f"{name}_rows"] = part.indptr.astype(np.int32, copy=False)
        arrays[f"{name}_columns"] = part.indices.astype(np.int32, copy=False)
        arrays[f"{name}_weights"] = part.data
    return arrays


def without_matrices(arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The few of the `scanner_arrays` from which the others follow."""
    return {name: arrays[name] for name in arrays if not name.startswith(_MATRICES)}


def _restored(kind: Any, spec: Mapping[str, Any]) -> Any:
    """The dataclass `kind`, from those of its fields that `spec` holds."""
    given = {field.name: spec[field.name] for field in fields(kind) if field.init and field.name in spec}
    return kind(**{name: tuple(value) if isinstance(value, list) else value for name, value in given.items()})


def _sparse(matrix: Matrix, columns: int, device: torch.device) -> Tensor:
    rows, indices = (torch.from_numpy(part).int() for part in (matrix.indptr, matrix.indices))
    shape = len(rows) - 1, columns
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # torch calls CSR a beta
        return torch.sparse_csr_tensor(rows, indices, torch.from_numpy(matrix.data), shape).to(device)


class Scanner:
    """The measurement A. Images are (n, size, size), and sinograms are (n, *geometry.shape)."""

    # Set in the result of `as_in_a_batch`, which uses the matrices of this one.
    _original: "Scanner | None" = None

    def __init__(self, arrays: Mapping[str, np.ndarray], device: torch.device | str = "cpu") -> None:
        """From `scanner_arrays`, with or `without_matrices`."""
        spec = {name: value.tolist() for name, value in without_matrices(arrays).items()}
        geometry = _restored(Beam if "angles_degrees" in spec else GEOMETRIES[spec["kind"]], spec)
        noise = _restored(PoissonNoise, spec) if "photons" in spec else None
        self._set_up(geometry, noise, device, _restored(Simulation, spec))
        if len(spec) == len(arrays):  # a Beam's matrix needs no ASTRA
            self._matrices = self._with_transpose((geometry.beam if geometry.has_rays else geometry).matrix())
        else:
            stored = (Rows(*(arrays[f"{name}_{part}"] for part in _PARTS)) for name in _MATRICES)
            self._matrices = self._on_device(*stored)

    @classmethod
    def load(cls, path: Path, device: torch.device | str = "cpu") -> "Scanner":
        with np.load(path) as arrays:
            return cls(arrays, device)

    @classmethod
    def of(
        cls,
        geometry: Geometry,
        noise: NoiseModel | None = None,
        device: torch.device | str = "cpu",
        simulation: Simulation | None = None,
    ) -> "Scanner":
        """From the spec alone. The matrices are built at their first use, and a `Beam`'s `fbp` needs none."""
        scanner = cls.__new__(cls)
        scanner._set_up(geometry, noise, device, simulation or Simulation())
        return scanner

    def _set_up(
        self, geometry: Geometry, noise: NoiseModel | None, device: torch.device | str, simulation: Simulation
    ) -> None:
        self.geometry, self.simulation = geometry, simulation
        self.noise: NoiseModel = noise or GaussianNoise(geometry.snr_db, geometry.has_rays)
        self.device = torch.empty(0, device=device).device
        # How often each distinct ray is measured.
        self.repeats = 2 if geometry.mirrored else 1

    def _on_device(self, forward: Matrix, transpose: Matrix) -> tuple[Tensor, Tensor]:
        pixels, rays = self.geometry.size**2, len(forward.indptr) - 1
        return _sparse(forward, pixels, self.device), _sparse(transpose, rays, self.device)

    def _with_transpose(self, matrix: Matrix) -> tuple[Tensor, Tensor]:
        return self._on_device(matrix, transposed(matrix, self.geometry.size**2))

    @cached_property
    def _matrices(self) -> tuple[Tensor, Tensor]:
        return self._with_transpose(self.geometry.matrix())

    @cached_property
    def _fine_matrix(self) -> Tensor:
        fine = self.geometry.beam.finer(self.simulation.oversample)
        return _sparse(fine.matrix(), fine.size**2, self.device)

    def as_in_a_batch(self) -> "Scanner":
        """The same operator, rounding a lone slice as it does one of several. That is a little slower."""
        twin = copy.copy(self)
        twin._original = self._original or self
        return twin

    def _product(self, rows: Tensor, transpose: bool) -> Tensor:
        matrices = (self._original or self)._matrices[:: -1 if transpose else 1]
        if self._original and len(rows) == 1:
            return Product.apply(rows.flatten(1).expand(2, -1), *matrices)[:1]
        return Product.apply(rows.flatten(1), *matrices)

    def project_distinct(self, images: Tensor) -> Tensor:
        """Ax, with each distinct ray once."""
        return self._product(images, transpose=False).unflatten(1, (-1, self.geometry.bins))

    def backproject_distinct(self, rays: Tensor) -> Tensor:
        """The transpose of `project_distinct`."""
        return self._product(rays, transpose=True).unflatten(1, (self.geometry.size, -1))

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

    @torch.no_grad()
    def project_fine(self, images: Tensor) -> Tensor:
        """As `project`, and in its units, of images with `simulation.oversample` times the pixels a side."""
        with full_float32(self.device):
            rays = torch.stack([self._fine_matrix @ image for image in images.flatten(1).float()])
        rays = rays.unflatten(1, (-1, self.geometry.bins)) / self.simulation.oversample
        return torch.cat([rays, rays.flip(-1)], dim=1) if rays.shape[1] < self.geometry.views else rays

    def backproject(self, sinograms: Tensor) -> Tensor:
        """Aᵀy, exactly. Differentiable."""
        return self.backproject_distinct(self.repeats * self.distinct(sinograms)).contiguous()

    def fbp(self, sinograms: Tensor) -> Tensor:
        """The geometry's first estimate: for CT, filtered backprojection. Differentiable."""
        return self.geometry.first_estimate(sinograms, self.backproject)

    def measured_views(self, sinograms: Tensor) -> Tensor:
        """(n, views) mask. A view that is all zeros was not measured."""
        return measured_views(sinograms) | (not self.geometry.has_rays)

    def noise_level(self, sinograms: Tensor) -> Tensor:
        """(n, 1, 1) standard deviation of the noise that the study's settings give these sinograms."""
        return self.noise.level(sinograms)
