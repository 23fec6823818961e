"""What is measured. Lengths are in pixels, so a sinogram holds sums of [0, 1] values along rays."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Geometry:
    """A parallel-beam scan of a size × size image or, with kind "denoising", the image itself."""

    size: int
    views: int
    arc_degrees: float
    snr_db: float
    kind: str = "ct"

    @property
    def bins(self) -> int:
        """Detector bins: enough for the diagonal, and odd, so that one is centred."""
        return self.size if self.kind == "denoising" else math.ceil(self.size * math.sqrt(2)) | 1

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of one measurement."""
        return (self.size if self.kind == "denoising" else self.views, self.bins)

    @property
    def mirrored(self) -> bool:
        """Whether the second half of the views repeats the first half's rays from the other side."""
        return self.kind == "ct" and self.arc_degrees == 360 and self.views % 2 == 0

    @property
    def angles(self) -> list[float]:
        """The view angles, in radians."""
        return [math.radians(self.arc_degrees) * view / self.views for view in range(self.views)]
