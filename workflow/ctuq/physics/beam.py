"""Any 2-D scan with straight rays and a flat detector: parallel or fan, at any angles, pitch and centre."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

from ctuq.errors import InputError
from ctuq.physics.angles import view_cells
from ctuq.physics.geometry import Geometry

if TYPE_CHECKING:
    from torch import Tensor

    from ctuq.physics.sparse_rows import Matrix


@dataclass(frozen=True, kw_only=True)
class Beam(Geometry):
    """Lengths are in the image's pixels, and the image is centred on the axis of rotation.

    Attributes:
        angles_degrees: One for each view, in any order. At θ the bins run along (cos θ, sin θ), with x to the
            right and y up, and a fan's source lies toward (sin θ, −cos θ): ASTRA's `parallel` and `fanflat`.
        bin_pixels: The pitch, at the detector.
        centre_bin: Where the ray through the axis meets the detector, counted from 0.
        source_pixels: From the axis to the source, or None for parallel rays.
        detector_pixels: From the axis to the detector. Likewise.
        arc_degrees: What the views stand for, with half a step beyond the first and the last.
    """

    views: int = field(init=False)
    arc_degrees: float = field(init=False)
    angles_degrees: tuple[float, ...]
    bins: int = field()
    bin_pixels: float
    centre_bin: float
    source_pixels: float | None = None
    detector_pixels: float | None = None

    kind = "ct"

    def __post_init__(self) -> None:
        angles = tuple(map(float, self.angles_degrees))
        if not angles or not all(map(math.isfinite, angles)):
            raise InputError("A scan needs at least one view, and a finite angle for each.")
        if (self.source_pixels is None) != (self.detector_pixels is None):
            raise InputError("A fan needs the distances of both its source and its detector.")
        if self.source_pixels is not None and self.source_pixels <= self.size / math.sqrt(2):
            raise InputError("The fan's source lies inside the image. Check its distance and the pixel size.")
        arc = sum((cell.high - cell.low) / cell.sharers for cell in view_cells(angles))
        for name, value in {
            "angles_degrees": angles,
            "views": len(angles),
            "arc_degrees": round(arc, 3),
        }.items():
            object.__setattr__(self, name, value)

    @property
    def shape(self) -> tuple[int, int]:
        return self.views, self.bins

    @property
    def beam(self) -> "Beam":
        return self

    @cached_property
    def mirrored(self) -> bool:
        if self.source_pixels is not None or self.views % 2 or self.centre_bin != (self.bins - 1) / 2:
            return False
        pairs = zip(self.angles_degrees, self.angles_degrees[self.views // 2 :], strict=False)
        return all(abs((far - near) % 360 - 180) < 1e-6 for near, far in pairs)

    @property
    def axis_bin_pixels(self) -> float:
        """The distance between neighbouring rays where they pass the axis."""
        return self.bin_pixels / magnification(self.source_pixels, self.detector_pixels)

    def turned(self, degrees: float) -> "Beam":
        """With `degrees` added to every angle. The same sinogram then shows the object turned left."""
        return replace(self, angles_degrees=tuple(angle + degrees for angle in self.angles_degrees))

    def with_views(self, views: Iterable[int]) -> "Beam":
        """Return the same detector with only the views of these numbers."""
        return replace(self, angles_degrees=tuple(self.angles_degrees[view] for view in views))

    def finer(self, factor: int) -> "Beam":
        """The same rays through an image with `factor` times the pixels a side."""
        source, detector = (far and far * factor for far in (self.source_pixels, self.detector_pixels))
        return replace(
            self,
            size=self.size * factor,
            bin_pixels=self.bin_pixels * factor,
            source_pixels=source,
            detector_pixels=detector,
        )

    def describe(self) -> str:
        rays = "parallel" if self.source_pixels is None else "fan"
        centred = self.centre_bin == (self.bins - 1) / 2
        bins = "centred bins" if centred else f"bins with the axis at bin {self.centre_bin:g}"
        return f"{self.views} {rays}-beam views over {self.arc_degrees:g} degrees, of {self.bins} {bins}"

    def matrix(self) -> "Matrix":
        from ctuq.physics.joseph import joseph_matrix

        return joseph_matrix(self)

    def first_estimate(self, sinograms: "Tensor", backproject: Callable[["Tensor"], "Tensor"]) -> "Tensor":
        from ctuq.physics.filtered_backprojection import filtered_backprojection

        return filtered_backprojection(self, sinograms)

    def precondition(self, rays: "Tensor") -> "Tensor":
        from ctuq.physics.filters import whitening_filter

        return whitening_filter(
            rays, self.distinct_views, self.size / self.axis_bin_pixels, min(self.arc_degrees, 180)
        )


def magnification(source: float | None, detector: float | None) -> float:
    """Of an object at the axis, on the detector."""
    return 1.0 if source is None or detector is None else (source + detector) / source


def corner_reach(size: int, source_pixels: float | None) -> float:
    """How far from the axis a ray can meet a corner of the image, on a detector through the axis."""
    radius = size / math.sqrt(2)
    return radius if source_pixels is None else radius / math.sqrt(1 - (radius / source_pixels) ** 2)
