"""Linear forward operators: the CT projector, and the identity of a study that denoises images."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property, reduce, wraps
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from ctuq.errors import InputError
from ctuq.physics.fbp import filtered_backprojection, ramp_filter, whitening_filter
from ctuq.physics.geometry import MOST_RAYS, MOST_SIZE, Geometry, even_angles
from ctuq.physics.joseph import ray_sums
from ctuq.physics.kernel.sums import CurveSums
from ctuq.physics.noise import measured_views
from ctuq.physics.precision import at_least_float32

Array = TypeVar("Array", np.ndarray, Tensor)
# Beyond this size² × views, an FBP interpolates, which ripples less than the adjoint.
_MOST_FOR_FBP = 2**25


def _untraced(method: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Keep torch.compile out of numpy and the kernel. Its own decorator takes a second to import."""

    @wraps(method)
    def call(*arguments: Any) -> Tensor:
        return (torch.compiler.disable(method) if torch.compiler.is_compiling() else method)(*arguments)

    return call


class Operator(nn.Module, ABC):
    """A linear map A from (size, size) images to measurements of `shape`.

    Its solvers work on *distinct* rays: where opposite views measure the same lines, each line counts once.
    """

    geometry: Geometry | None = None
    _place: Tensor

    def __init__(self, size: int, shape: tuple[int, int], repeats: int = 1) -> None:
        super().__init__()
        self.size, self.shape, self.repeats, self._unit = size, shape, repeats, 1.0
        self.register_buffer("_place", torch.empty(0, device="cpu"), persistent=False)

    @property
    def device(self) -> torch.device:
        """Where numpy arrays are computed. A tensor is computed on its own device."""
        return self._place.device

    def forward(self, x: Array) -> Array:
        """Project images to line integrals (..., views, bins).

        Args:
            x: Attenuation per mm (..., size, size).
        """
        return self._batched(self._project, x, (self.size, self.size), "images", self._unit)

    def adjoint(self, y: Array) -> Array:
        """Backproject with the exact adjoint, to (..., size, size).

        Args:
            y: Sinograms (..., views, bins).
        """
        return self._batched(self._backproject, y, self.shape, "sinograms", self._unit)

    def distinct(self, sinograms: Tensor) -> Tensor:
        """Average the repeated measurements of each distinct ray."""
        if self.repeats == 1:
            return sinograms
        near, far = at_least_float32(sinograms).chunk(2, dim=1)
        return (near + far.flip(-1)) / 2

    def repeated(self, rays: Tensor) -> Tensor:
        """Return the sinograms that hold these distinct rays."""
        return rays if self.repeats == 1 else torch.cat([rays, rays.flip(-1)], dim=1)

    @abstractmethod
    def project_distinct(self, images: Tensor) -> Tensor:
        """Return Ax for (n, size, size) `images` as a new tensor: each distinct ray once, in pixels."""

    @abstractmethod
    def backproject_distinct(self, rays: Tensor) -> Tensor:
        """Apply the adjoint of `project_distinct`."""

    @abstractmethod
    def measured_views(self, sinograms: Tensor) -> Tensor:
        """Return the (n, views) mask of the views that were measured."""

    @abstractmethod
    def precondition(self, rays: Tensor) -> Tensor:
        """Apply roughly (AAᵀ)⁻¹ to distinct rays, by one symmetric filter. It only speeds up solvers."""

    @abstractmethod
    def invert(self, sinograms: Tensor) -> Tensor:
        """Return the (n, size, size) images that methods get as `fbp`, with lengths in pixels."""

    def _project(self, images: Tensor) -> Tensor:
        return self.repeated(self.project_distinct(images))

    def _backproject(self, sinograms: Tensor) -> Tensor:
        return self.backproject_distinct(sinograms if self.repeats == 1 else 2 * self.distinct(sinograms))

    def _batched(
        self, apply: Callable[[Tensor], Tensor], values: Any, shape: tuple[int, int], name: str, factor: float
    ) -> Any:
        """Apply a function of one batch to an array or a tensor with any leading axes."""
        tensor = values if isinstance(values, Tensor) else _as_tensor(values, name).to(self.device)
        if tensor.is_complex():
            raise InputError(f"The {name} must hold real numbers, but their type is {tensor.dtype}.")
        if tensor.shape[-2:] != shape or not tensor.numel():
            hint = " Swap their last two axes." if tensor.shape[-2:] == shape[::-1] != shape else ""
            wanted, given = f"(..., {shape[0]}, {shape[1]})", tuple(tensor.shape)
            raise InputError(f"The {name} must have the shape {wanted}, not {given}.{hint}")
        result = apply(at_least_float32(tensor).reshape(-1, *shape))
        result = (result if factor == 1 else result * factor).reshape(*tensor.shape[:-2], *result.shape[1:])
        return result if isinstance(values, Tensor) else result.cpu().numpy()


class Projector(Operator):
    """The X-ray transform of a geometry, with its exact adjoint and filtered backprojection.

    It takes numpy arrays or torch tensors with any leading axes, and returns the same kind. Tensors keep
    their device and their gradients. float64 stays float64, and all else is computed in float32.

    Args:
        geometry: The rays and the image's grid.

    >>> A = Projector(Geometry(size=32, pixel_mm=0.5, angles_degrees=range(0, 180, 3)))
    >>> y = A(np.full((32, 32), 0.02))  # a square of 16 mm
    >>> print(y.shape, f"{y[0].max():.2f}", f"{A.fbp(y)[8:24, 8:24].mean():.3f}")
    (60, 47) 0.32 0.020
    """

    geometry: Geometry

    def __init__(self, geometry: Geometry) -> None:
        if not isinstance(geometry, Geometry):
            raise InputError(f"geometry must be a ctuq.Geometry, not a {type(geometry).__name__}.")
        if geometry.size > MOST_SIZE or geometry.distinct_rays > MOST_RAYS:
            raise InputError(
                f"A projector takes at most {MOST_SIZE:,} pixels a side and {MOST_RAYS:,} rays, and this one "
                f"has {geometry.size:,} and {geometry.distinct_rays:,}. Use fewer pixels, views or bins."
            )
        super().__init__(geometry.size, geometry.shape, geometry.views // geometry.distinct_views)
        self.geometry, self._unit = geometry, geometry.pixel_mm
        # Where this is set, the FBP backprojects by the adjoint. It is then ASTRA's, as in the paper.
        self.even_arc_degrees = _even_arc_degrees(geometry)

    def extra_repr(self) -> str:
        return repr(self.geometry)

    @_untraced
    def project_distinct(self, images: Tensor) -> Tensor:
        shares = self._ray_sums(images).view(len(images), -1, self.shape[1], self.geometry.rays_a_bin)
        return reduce(torch.add, [shares[..., ray] for ray in range(shares.shape[-1])])

    @_untraced
    def backproject_distinct(self, rays: Tensor) -> Tensor:
        return self._ray_sums.adjoint(rays[..., None].expand(-1, -1, -1, self.geometry.rays_a_bin).flatten(1))

    def measured_views(self, sinograms: Tensor) -> Tensor:
        return measured_views(sinograms)

    def precondition(self, rays: Tensor) -> Tensor:
        geometry = self.geometry
        arc_degrees = 180 if self.even_arc_degrees else min(geometry.arc_degrees, 180)
        return whitening_filter(
            rays, geometry.distinct_views, self.size / geometry.axis_bin_pixels, arc_degrees
        )

    def fbp(self, y: Array) -> Array:
        """Reconstruct attenuation per mm (..., size, size) from `y` by filtered backprojection.

        The filter is Ram-Lak. Uneven angles, short scans and an offset detector are weighted so that each
        line counts once, and a view of zeros counts as not measured.

        Args:
            y: Line integrals (..., views, bins).
        """
        return self._batched(self._fbp_of_measured_views, y, self.shape, "sinograms", 1 / self._unit)

    @_untraced
    def invert(self, sinograms: Tensor) -> Tensor:
        if not self.even_arc_degrees:
            return filtered_backprojection(self.geometry, sinograms)
        weight = math.radians(min(self.even_arc_degrees, 180)) / self.geometry.views
        return self.backproject_distinct(ramp_filter(self.distinct(sinograms) * (self.repeats * weight)))

    @cached_property
    def _ray_sums(self) -> CurveSums:
        return ray_sums(self.geometry)

    @_untraced
    def _fbp_of_measured_views(self, sinograms: Tensor) -> Tensor:
        """Weight a scan with blank views anew. `invert` does not, since methods apply it to residuals."""
        images, measured = self.invert(sinograms), measured_views(sinograms)
        if self.even_arc_degrees and (gapped := measured.any(1) & ~measured.all(1)).any():
            images[gapped] = filtered_backprojection(self.geometry, sinograms[gapped])
        return images


class Identity(Operator):
    """The image itself is measured, so its FBP is the noisy image."""

    def __init__(self, size: int) -> None:
        super().__init__(size, (size, size))

    def project_distinct(self, images: Tensor) -> Tensor:
        return at_least_float32(images).clone()

    def backproject_distinct(self, rays: Tensor) -> Tensor:
        return at_least_float32(rays).clone()

    def measured_views(self, sinograms: Tensor) -> Tensor:
        return sinograms.new_ones(sinograms.shape[:2], dtype=torch.bool)

    def precondition(self, rays: Tensor) -> Tensor:
        return rays

    def invert(self, sinograms: Tensor) -> Tensor:
        return sinograms


def _even_arc_degrees(geometry: Geometry) -> float | None:
    """Return 180 or 360 for even parallel views over that arc from 0, in any order, on the default bins."""
    default = Geometry(geometry.size, geometry.pixel_mm, [0])
    if (
        (geometry.bins, geometry.centre_bin, geometry.source_mm) != (default.bins, default.centre_bin, None)
        or not math.isclose(geometry.bin_mm, default.bin_mm, rel_tol=1e-6)
        or geometry.size**2 * geometry.distinct_views > _MOST_FOR_FBP
        or any(geometry.offset_mm)
    ):
        return None
    for arc_degrees in (180, 360):
        angles = np.sort(np.round(geometry.angles_degrees, 3) % arc_degrees)
        if np.allclose(angles, even_angles(geometry.views, arc_degrees), rtol=0, atol=1e-3):
            return arc_degrees
    return None


def _as_tensor(values: Any, name: str) -> Tensor:
    array = np.asarray(values)
    if array.dtype.kind not in "buif":
        raise InputError(f"The {name} must hold real numbers, but their type is {array.dtype}.")
    double = array.dtype.kind == "f" and array.dtype.itemsize > 4
    # torch refuses read-only, flipped and byte-swapped arrays, so those are copied.
    copy = True if min(array.strides, default=0) < 0 or not array.flags.writeable else None
    return torch.from_numpy(np.array(array, np.float64 if double else np.float32, order="C", copy=copy))
