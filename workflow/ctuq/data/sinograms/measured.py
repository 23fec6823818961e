"""A file's measured sinograms as a study's methods take them, and their FBP at full resolution."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from ctuq.data.sinograms.averaging import Averaging, along_arc
from ctuq.data.sinograms.checks.geometry import shared_fault
from ctuq.data.sinograms.field import Completed, complete_geometry, with_covered_field
from ctuq.data.sinograms.formats.stated import ATTENUATION, STUDY, Projections
from ctuq.data.target import Target
from ctuq.io.unusable import Unusable
from ctuq.physics.centre import find_centre
from ctuq.physics.geometry import Geometry
from ctuq.physics.projector import Projector
from ctuq.physics.redundancy import wedge_factors
from ctuq.physics.truncation import dense_reading, extrapolate, is_truncated

# The side of the largest FBP. Its time grows with the square.
MAX_NATIVE_SIZE = 4096
OVERHANG_NOTE = "its object overhangs the detector, so its values are biased, most of all near the rim"


class MeasuredScan:
    """The sinograms of `found`, converted for `target`. Raises Unusable.

    Images lie as the file's angles put them, whatever the study's own. The methods take one `stored`
    sinogram of the file, as it is there. A `geometry` that the caller gives is used as it is.

    Attributes:
        found: With the centre of rotation, if that had to be found, and the grid of a half acquisition.
        sample: A few of the file's sinograms that are finite and not blank.
        geometry: All of the file's views and bins, in mm, on the target's grid.
        has_lengths: False if nothing ties the attenuation to a length. Those in mm are then nominal.
        gain: The factor from the file's values to sums of [0, 1] values with lengths in mm.
        notes: What was assumed or found.
    """

    def __init__(self, found: Projections, target: Target, geometry: Geometry | None = None) -> None:
        self._target = target
        self.sample = [one for one in found.sample() if np.isfinite(one).all() and one.any()]
        self._dense = max(map(dense_reading, self.sample), default=0.0)
        if found.find_centre and self.sample:
            centre = _centre(self.sample, found.angles_degrees)
            notes = (*found.notes, f"the centre of rotation was found at bin {centre:.1f}")
            found = replace(found, centre_bin=centre, find_centre=False, notes=notes)
        self.found = found = with_covered_field(found, target, self.sample)
        completed = Completed(geometry) if geometry else complete_geometry(found, target, self.sample)
        self.geometry, self.widened = completed.geometry, completed.widened
        self.gain = 1 / target.domain.attenuation(found.water_per_mm)
        if found.units == STUDY:
            self.gain = self.geometry.pixel_mm / self.widened
        lengths = found.bin_mm, found.pixel_mm, found.field_mm, not found.native_size and target.scan.bin_mm
        self.has_lengths = found.units == STUDY or any(lengths)
        self.notes = (*found.notes, *completed.notes, *self._cautions())
        if fault := shared_fault(self.sample, self.geometry):
            raise Unusable(fault)

    def _cautions(self) -> Iterator[str]:
        if not self.has_lengths:
            yield "it states no pitch, so its values are attenuation per pixel of the detector"
        if any(map(self.overhangs, self.sample)):
            yield OVERHANG_NOTE
        if self.found.units == ATTENUATION and self._target.scan.linearisation:
            yield "its values are corrected by scan.linearisation, which suits the study's scanner only"

    @cached_property
    def averaging(self) -> Averaging:
        """From the file's views and bins to about as many as the study has."""
        if (own := self._target.geometry) is None:
            raise Unusable("not an image: it states a sinogram's geometry, and the study denoises images")
        # Raw counts are slow to read, and their rows share the blank views.
        sinograms = self.sample if self.found.seek else self.found.sinograms.entries()
        measured = np.array([one.any(1) for one in sinograms if one.any()], bool)
        return Averaging.of(self.geometry, own, measured)

    @property
    def native_size(self) -> int:
        """The pixels a side that resolve the field as finely as the file's bins do."""
        size = self.found.native_size or round(self.geometry.field_mm / self.geometry.axis_bin_mm)
        return min(max(size, 1), MAX_NATIVE_SIZE)

    def overhangs(self, stored: np.ndarray) -> bool:
        """Say whether the object reaches past what the views measure, so that its values are biased."""
        return is_truncated(stored, self.geometry, self._dense)

    def readings(self, stored: np.ndarray, size: int | None = None) -> np.ndarray:
        """Return every view and bin, after `scan.linearisation`, in the study's units on a grid of `size`."""
        values: np.ndarray = stored.astype(np.float64)
        if self.found.units == ATTENUATION and (terms := self._target.scan.linearisation):
            # A view of zeros was not measured, and must stay so.
            values = np.polynomial.polynomial.polyval(values, terms) * values.any(1, keepdims=True)
        return values * (self.gain * (size or self.geometry.size) / self.geometry.field_mm)

    def sinogram(self, stored: np.ndarray) -> np.ndarray:
        """Return the `readings` after `averaging`, in float32."""
        return self.averaging(self.readings(stored)).astype(np.float32)

    def fbp(self, stored: np.ndarray, size: int | None = None) -> np.ndarray:
        """Reconstruct every view and bin, on the [0, 1] scale but not clipped, by default at `native_size`.

        It is 0 beyond the detector's reach. The views of an object that overhangs are extrapolated.
        """
        geometry = self.geometry.with_size(size := size or self.native_size).in_pixels()
        readings, padded = self.readings(stored, size), geometry
        if self.overhangs(stored):
            readings, padded = extrapolate(readings, geometry)
        readings *= wedge_factors(geometry, np.asarray(stored.any(1)))[:, None]
        image = Projector(padded).fbp(readings.astype(np.float32))
        reach = max(geometry.centre_bin, geometry.bins - 1 - geometry.centre_bin) + 0.5
        reach *= geometry.axis_bin_pixels
        reach /= math.hypot(1, reach / (geometry.source_mm or math.inf))
        axis = np.arange(size, dtype=np.float32) - (size - 1) / 2
        return np.where(np.hypot(axis, axis[:, None]) <= reach, image, np.float32(0))

    def reference(self, stored: np.ndarray) -> np.ndarray:
        """Return the truth that a full scan gives: its `fbp`, averaged down to the study's grid."""
        self.check_full(stored)
        size = self.geometry.size
        factor = math.ceil(self.native_size / size)
        return self.fbp(stored, factor * size).reshape(size, factor, size, factor).mean((1, 3))

    def check_full(self, stored: np.ndarray) -> None:
        """Raise Unusable unless the views are enough for an FBP to stand for the truth."""
        geometry, views, arc = self.geometry, 0, 0.0
        if stored.any():
            measured = geometry.with_views(np.flatnonzero(stored.any(1)))
            views, arc = len(np.unique(along_arc(measured.angles_degrees)[0])), measured.arc_degrees
        half = min(geometry.bins * geometry.axis_bin_mm, geometry.field_mm) / 2
        needed = 180 + 2 * math.degrees(math.atan(half / (geometry.source_mm or math.inf)))
        if arc < needed - 1 or views < geometry.size // 2:
            raise Unusable(
                f"not a full scan: it has {views} views over {arc:.4g} degrees, and a reference needs at "
                f"least {geometry.size // 2} over {needed:.0f}"
            )


def _centre(sample: list[np.ndarray], angles_degrees: Any) -> float:
    """Return the median over the rows that show one, since some may pass above the object."""
    centres, reasons = [], []
    for sinogram in sample:
        try:
            centres.append(find_centre(sinogram, angles_degrees))
        except Unusable as reason:
            reasons.append(reason)
    if not centres:
        raise reasons[len(reasons) // 2]
    return float(np.median(centres))
