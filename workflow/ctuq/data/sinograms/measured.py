"""A file's measured sinograms as a study's methods take them, and their FBP at full resolution."""

import math
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch

from ctuq.data.sinograms.averaging import Averaging, along_arc
from ctuq.data.sinograms.checks.geometry import shared_fault
from ctuq.data.sinograms.field import Setup, rays_of, with_covered_field
from ctuq.data.sinograms.formats.stated import ATTENUATION, Projections
from ctuq.io.unusable import Unusable
from ctuq.physics.beam import Beam
from ctuq.physics.centre import find_centre
from ctuq.physics.filtered_backprojection import filtered_backprojection
from ctuq.physics.redundancy import wedge_factors
from ctuq.physics.truncation import dense_reading, extrapolate, is_truncated

# The side of the largest FBP. Its time grows with the square.
MAX_NATIVE_SIZE = 4096
OVERHANG_NOTE = "its object overhangs the detector, so its values are biased, most of all near the rim"


class MeasuredScan:
    """The sinograms of `found`, for the study that `setup` describes. Raises Unusable.

    Images lie as the file's angles put them, whatever the study's own. The methods take one `stored`
    sinogram of the file, as it is there.

    Attributes:
        found: With the centre of rotation, if that had to be found, and the grid of a half acquisition.
        sample: A few of the file's sinograms that are finite and not blank.
        rays: All of the file's views and bins, in mm.
        notes: What was assumed or found.
    """

    def __init__(self, found: Projections, setup: Setup) -> None:
        self.setup = setup
        self.sample = [one for one in found.sample() if np.isfinite(one).all() and one.any()]
        self._dense = max(map(dense_reading, self.sample), default=0.0)
        if found.find_centre and self.sample:
            centre = _centre(self.sample, found.angles_degrees)
            notes = (*found.notes, f"the centre of rotation was found at bin {centre:.1f}")
            found = replace(found, centre_bin=centre, find_centre=False, notes=notes)
        found = with_covered_field(found, setup, self.sample)
        self.found, self.rays = found, rays_of(found, setup, self.sample)
        self.notes = (*found.notes, *self.rays.notes)
        if not self.rays.has_lengths:
            self.notes += ("it states no pitch, so its values are attenuation per pixel of the detector",)
        if any(map(self.overhangs, self.sample)):
            self.notes += (OVERHANG_NOTE,)
        if found.units == ATTENUATION and setup.scan["linearisation"]:
            self.notes += (
                "its values are corrected by scan.linearisation, which suits the study's scanner only",
            )
        if fault := shared_fault(self.sample, self.rays.beam(setup.geometry.size)):
            raise Unusable(fault)

    @cached_property
    def averaging(self) -> Averaging:
        if (own := self.setup.own) is None:
            raise Unusable("not an image: it states a sinogram's geometry, and the study denoises images")
        # Raw counts are slow to read, and their rows share the blank views.
        sinograms = self.sample if self.found.seek else self.found.sinograms.entries()
        measured = np.array([one.any(1) for one in sinograms if one.any()], bool)
        return Averaging.of(self.rays.beam(own.size, own.snr_db), own, measured)

    @property
    def beam(self) -> Beam:
        """The rays of `sinogram`, on the study's grid and with the study's noise."""
        return self.averaging.beam

    @property
    def native_size(self) -> int:
        """The pixels a side that resolve the field as finely as the file's bins do."""
        size = self.found.native_size or round(self.rays.field_mm / self.rays.axis_bin_mm)
        return min(max(size, 1), MAX_NATIVE_SIZE)

    def overhangs(self, stored: np.ndarray) -> bool:
        """Say whether the object reaches past what the views measure, so that its values are biased."""
        return is_truncated(stored, self.rays.beam(self.setup.geometry.size), self._dense)

    def readings(self, stored: np.ndarray, size: int | None = None) -> np.ndarray:
        """Every view and bin, after `scan.linearisation`, in the study's units on a grid of `size`."""
        values = stored.astype(np.float64)
        if self.found.units == ATTENUATION and (terms := self.setup.scan["linearisation"]):
            # A view of zeros was not measured, and must stay so.
            values = np.polynomial.polynomial.polyval(values, terms) * values.any(1, keepdims=True)
        return values * (self.rays.gain * (size or self.setup.geometry.size) / self.rays.field_mm)

    def sinogram(self, stored: np.ndarray) -> np.ndarray:
        """Float32, in the study's units, and averaged down to about the study's own sampling."""
        return self.averaging(self.readings(stored)).astype(np.float32)

    def fbp(self, stored: np.ndarray, size: int | None = None) -> np.ndarray:
        """From every view and bin, on the [0, 1] scale but not clipped. `size` defaults to `native_size`.

        It is 0 beyond the detector's reach. The views of an object that overhangs are extrapolated.
        """
        beam = self.rays.beam(size := size or self.native_size)
        readings, padded = self.readings(stored, size), beam
        if self.overhangs(stored):
            readings, padded = extrapolate(readings, beam)
        readings *= wedge_factors(beam, np.asarray(stored.any(1)))[:, None]
        sinograms = torch.from_numpy(readings.astype(np.float32, order="C"))[None]
        image = filtered_backprojection(padded, sinograms)[0].numpy()
        reach = (max(beam.centre_bin, beam.bins - 1 - beam.centre_bin) + 0.5) * beam.axis_bin_pixels
        reach /= math.hypot(1, reach / (beam.source_pixels or math.inf))
        axis = np.arange(size, dtype=np.float32) - (size - 1) / 2
        return np.where(np.hypot(axis, axis[:, None]) <= reach, image, np.float32(0))

    def reference(self, stored: np.ndarray) -> np.ndarray:
        """The truth that a full scan gives: its `fbp`, averaged down to the study's grid, and not clipped."""
        self.check_full(stored)
        size = self.setup.geometry.size
        factor = math.ceil(self.native_size / size)
        return self.fbp(stored, factor * size).reshape(size, factor, size, factor).mean((1, 3))

    def check_full(self, stored: np.ndarray) -> None:
        """Raises Unusable unless the views are enough for an FBP to stand for the truth."""
        rays, size = self.rays, self.setup.geometry.size
        angles = tuple(np.array(rays.angles_degrees)[stored.any(1)])
        views = len(np.unique(along_arc(angles)[0])) if angles else 0
        arc = replace(rays, angles_degrees=angles).beam(size).arc_degrees if angles else 0
        half = min(rays.bins * rays.axis_bin_mm, rays.field_mm) / 2
        needed = 180 + 2 * math.degrees(math.atan(half / (rays.source_mm or math.inf)))
        if arc < needed - 1 or views < size // 2:
            raise Unusable(
                f"not a full scan: it has {views} views over {arc:.4g} degrees, and a reference needs at "
                f"least {size // 2} over {needed:.0f}"
            )


def _centre(sample: list[np.ndarray], angles_degrees: Any) -> float:
    """The median over the rows that show one, since some may pass above the object."""
    centres, reasons = [], []
    for sinogram in sample:
        try:
            centres.append(find_centre(sinogram, angles_degrees))
        except Unusable as reason:
            reasons.append(reason)
    if not centres:
        raise reasons[len(reasons) // 2]
    return float(np.median(centres))
