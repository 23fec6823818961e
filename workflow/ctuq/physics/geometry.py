"""What is measured. Lengths are in pixels, so a sinogram holds sums of [0, 1] values along rays.

A geometry is plain data, and `Scanner` is the operator built from it. `ParallelBeam` is the paper's, and
`Beam` (beam.py) any other CT. The Snakefile imports this, so torch and ASTRA are imported only where needed.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

if TYPE_CHECKING:
    from torch import Tensor

    from ctuq.physics.beam import Beam
    from ctuq.physics.sparse_rows import Matrix


@dataclass(frozen=True)
class Geometry(ABC):
    """A measurement of size × size images. The other fields are the settings of the same names in `scan`."""

    size: int
    views: int
    arc_degrees: float
    snr_db: float

    kind: ClassVar[str]
    # False if there are no views to leave out, and no beam for metal to harden.
    has_rays: ClassVar[bool] = True

    @property
    @abstractmethod
    def shape(self) -> tuple[int, int]:
        """Of one measurement: (views, bins)."""

    @cached_property  # not a property, which a subclass could not make a field of
    def bins(self) -> int:
        return self.shape[1]

    @property
    def beam(self) -> "Beam":
        """The same rays as a `Beam`, if it `has_rays`."""
        raise TypeError(f"A measurement of {self.describe()} has no rays.")

    @property
    def mirrored(self) -> bool:
        """Whether the second half of the views repeats the first half's rays from the other side."""
        return False

    @property
    def distinct_views(self) -> int:
        return self.views // (1 + self.mirrored) if self.has_rays else 1

    @abstractmethod
    def describe(self) -> str:
        """What a measurement consists of, for messages."""

    @abstractmethod
    def matrix(self) -> "Matrix":
        """The projection A of the distinct views, (rays, pixels) in float32. Aᵀ is the backprojection."""

    @abstractmethod
    def first_estimate(self, sinograms: "Tensor", backproject: Callable[["Tensor"], "Tensor"]) -> "Tensor":
        """(n, size, size) images by a direct linear inversion of `sinograms` (n, *shape)."""

    def precondition(self, rays: "Tensor") -> "Tensor":
        """Roughly (AAᵀ)⁻¹ `rays`, by one symmetric filter for every view. It only speeds up solvers."""
        return rays


class ParallelBeam(Geometry):
    """Evenly spaced views of parallel rays, on a centred detector whose bins are a pixel wide."""

    kind = "ct"

    @property
    def shape(self) -> tuple[int, int]:
        # Enough bins for the diagonal, and an odd number, so that one is centred.
        return self.views, math.ceil(self.size * math.sqrt(2)) | 1

    @property
    def mirrored(self) -> bool:
        return self.arc_degrees == 360 and self.views % 2 == 0

    @property
    def beam(self) -> "Beam":
        from ctuq.physics.beam import Beam

        return Beam(
            size=self.size,
            snr_db=self.snr_db,
            angles_degrees=tuple(self.arc_degrees * view / self.views for view in range(self.views)),
            bins=self.bins,
            bin_pixels=1.0,
            centre_bin=(self.bins - 1) / 2,
        )

    def describe(self) -> str:
        spacing = f"evenly spaced over {self.arc_degrees:g} degrees"
        return f"{self.views} parallel-beam views, {spacing}, of {self.bins} centred bins"

    def matrix(self) -> "Matrix":
        from ctuq.physics.astra_matrix import astra_matrix

        angles = [math.radians(self.arc_degrees) * view / self.views for view in range(self.distinct_views)]
        return astra_matrix("linear", self.size, "parallel", 1.0, self.bins, angles)

    def first_estimate(self, sinograms: "Tensor", backproject: Callable[["Tensor"], "Tensor"]) -> "Tensor":
        from ctuq.physics.filters import ram_lak_filter

        weight = math.radians(min(self.arc_degrees, 180)) / self.views
        return backproject(ram_lak_filter(sinograms)) * weight

    def precondition(self, rays: "Tensor") -> "Tensor":
        from ctuq.physics.filters import whitening_filter

        return whitening_filter(rays, self.distinct_views, self.size)


class Denoising(Geometry):
    """The image itself is measured. `views` and `arc_degrees` have no effect."""

    kind = "denoising"
    has_rays = False

    @property
    def shape(self) -> tuple[int, int]:
        return self.size, self.size

    def describe(self) -> str:
        return "noisy images"

    def matrix(self) -> "Matrix":
        import numpy as np

        from ctuq.physics.sparse_rows import Rows

        ones = np.ones(self.size**2, np.float32)
        return Rows.of(ones.astype(int), np.arange(len(ones), dtype=np.int32), ones)

    def first_estimate(self, sinograms: "Tensor", backproject: Callable[["Tensor"], "Tensor"]) -> "Tensor":
        return sinograms


GEOMETRIES = {geometry.kind: geometry for geometry in (ParallelBeam, Denoising)}
# With any of these settings, or a fan, the geometry is a `Beam`.
_OF_A_BEAM = ("angles_degrees", "bins", "bin_mm", "centre_bin", "arcs_degrees")


def geometry_of(size: int, scan: Mapping[str, Any]) -> Geometry:
    """From the setting `data.size` and the settings under `scan`."""
    geometry = GEOMETRIES[scan["kind"]]
    if geometry is ParallelBeam and (
        scan.get("beam") == "fan" or any(scan.get(key) is not None for key in _OF_A_BEAM)
    ):
        return _beam_of(size, scan)
    return geometry(size, *(scan[field.name] for field in fields(geometry)[1:]))


def fan_distances_mm(scan: Mapping[str, Any]) -> tuple[float, float]:
    """From the axis to the source and to the detector. The defaults are about a clinical scanner's."""
    detector_mm = 1.25 * scan["field_mm"] if scan["detector_mm"] is None else scan["detector_mm"]
    return scan["source_mm"] or 1.5 * scan["field_mm"], detector_mm


def _beam_of(size: int, scan: Mapping[str, Any]) -> "Beam":
    from ctuq.physics.beam import Beam, corner_reach, magnification

    pixel_mm, source, detector = scan["field_mm"] / size, None, None
    if scan["beam"] == "fan":
        source, detector = (distance / pixel_mm for distance in fan_distances_mm(scan))
    enlarged = magnification(source, detector)
    pitch = scan["bin_mm"] / pixel_mm if scan["bin_mm"] else enlarged
    bins = scan["bins"] or math.ceil(2 * corner_reach(size, source) * enlarged / pitch) | 1
    even = (scan["arc_degrees"] * view / scan["views"] for view in range(scan["views"]))
    return Beam(
        size=size,
        snr_db=scan["snr_db"],
        angles_degrees=tuple(scan["angles_degrees"] or even),
        bins=bins,
        bin_pixels=pitch,
        centre_bin=(bins - 1) / 2 if scan["centre_bin"] is None else scan["centre_bin"],
        source_pixels=source,
        detector_pixels=detector,
    )
