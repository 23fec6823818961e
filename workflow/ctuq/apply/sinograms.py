"""A user's sinograms, in the study's geometry or in one that their file states, checked for their scale."""

from collections.abc import Collection, Iterator, Sequence
from copy import copy
from itertools import repeat
from pathlib import Path

import numpy as np

from ctuq.apply.plausibility import POSSIBLE_SCALE
from ctuq.apply.target import Target
from ctuq.apply.truth_fit import WORST_MISFIT, TruthFit
from ctuq.apply.truths import checked_truth, read_reference
from ctuq.datasets.measured import MeasuredScan
from ctuq.datasets.measured_record import view_order
from ctuq.io.arrays import SUFFIXES, open_stacks
from ctuq.io.own_arrays import MEASUREMENTS, own_kind
from ctuq.io.projections.opening import open_projections, projections_of
from ctuq.io.projections.stated import Projections, WrongShape
from ctuq.io.records import Record
from ctuq.io.scans.frames import Slice
from ctuq.io.unusable import Unusable
from ctuq.physics.beam import Beam
from ctuq.physics.geometry import Geometry
from ctuq.physics.measure import with_fbp
from ctuq.seeds import sinogram_identity


def open_sinograms(path: Path, given: Sequence[Path], centre_bin: float | None = None) -> Projections:
    """Of a file that was found among the paths `given`. Raises Unusable, also for ctuq's own files."""
    if not path.name.lower().endswith(SUFFIXES):
        return open_projections(path, centre_bin)
    stacks = open_stacks(path)
    if (kind := own_kind(stacks)) == MEASUREMENTS:
        named = {one.resolve() for one in given}
        if path.resolve() not in named and not (path.parent.name == "measurements" and path.parent in named):
            raise Unusable(f"not a scan: it holds {kind}, which are used only if you name the file itself")
    elif kind:
        raise Unusable(f"not a scan: it holds {kind}")
    return projections_of(stacks, centre_bin)


class Sinograms:
    """The sinograms of one file, with the truth in the file `reference`, if any. Raises Unusable.

    `centre_bin` is the user's, which holds for a full scan in `reference` too.

    Attributes:
        scan: How they are converted, if the file states a geometry.
        beam: Their rays once converted, or None if those are the study's own.
        faults: The reason for each slice that is skipped.
        notes: What was assumed or found.
    """

    def __init__(
        self,
        found: Projections,
        target: Target,
        reference: Path | None = None,
        centre_bin: float | None = None,
    ) -> None:
        self.found, self._target, self.count = found, target, found.sinograms.count
        self.scan = MeasuredScan(found, target.setup) if found.states_geometry else None
        self.beam: Beam | None = None
        self._order, self.notes = None, self.scan.notes if self.scan else found.notes
        if self.scan:
            self._order = view_order(self.scan.beam, target.own.geometry.beam)
            self.beam = self.scan.beam if self._order is None else None
            if not target.direct and (given := found.sinograms.shape[-2:]) != self.scan.beam.shape:
                reduced = "its {} views of {} bins are reduced to {} of {}, which suit the study's grid"
                self.notes += (reduced.format(*given, *self.scan.beam.shape),)
        elif found.sinograms.shape[-2:] != target.own.geometry.shape:
            raise wrong_shape(found.sinograms.shape, target.own.geometry)
        self.has_spacing = self.scan.rays.has_lengths if self.scan else found.pixel_mm is not None
        size = target.own.geometry.size
        self._field_mm = self.scan.rays.field_mm if self.scan else (found.pixel_mm or 1) * size
        self.truth = found.truth and checked_truth(
            found.truth, self.count, target.setup, finer=bool(self.scan)
        )
        if reference and self.truth:
            raise Unusable(f"ambiguous: it holds a truth, and {reference.name} is one too; keep one of them")
        if reference:
            field_mm = self._field_mm if self.has_spacing else None
            widened = self.scan.rays.widened if self.scan else 1
            self.truth = read_reference(reference, self.count, target.setup, field_mm, widened, centre_bin)
        self.faults = self._survey(reference)

    def read(self, name: str, native_size: int | None = None) -> Iterator[tuple[int, Slice, Record]]:
        """The number, place and measurement of each usable slice. The first is centred on the origin.

        With `native_size`, the FBP has that many pixels a side and uses every view and bin.
        """
        scanner, found = self._target.scanner(self.beam), self.found
        size = native_size or scanner.geometry.size
        pixel_mm = self._field_mm / size
        # The study's own measurements name their random streams, and so give the study's own results.
        identities = found.identity.whole() if found.identity else None
        truths = self.truth.entries() if self.truth else repeat(None)
        for frame, (stored, truth) in enumerate(zip(found.sinograms.entries(), truths, strict=False)):
            if frame in self.faults:
                continue
            sinogram = self._converted(stored)
            measured = with_fbp(scanner, sinogram if truth is None else truth.clip(0, 1), sinogram)
            if truth is None:
                del measured["truth"]
            if self.scan and native_size:
                measured["fbp"] = self.scan.fbp(stored, native_size)
            identity = sinogram_identity(sinogram.tobytes()) if identities is None else identities[frame]
            origin = np.array([*[-pixel_mm * (size - 1) / 2] * 2, frame * (found.slice_mm or 1)])
            place = Slice(measured["fbp"], pixel_mm, origin, np.eye(3)[:2], name, name)
            yield frame, place, measured | {"identity": np.asarray(identity)}

    def only(self, frames: Collection[int]) -> "Sinograms":
        fewer = copy(self)
        fewer.faults = {frame: "not chosen" for frame in range(self.count) if frame not in frames}
        return fewer

    def _converted(self, stored: np.ndarray) -> np.ndarray:
        if not self.scan:
            return np.ascontiguousarray(stored, np.float32)
        return self.scan.sinogram(stored)[slice(None) if self._order is None else self._order]

    def _survey(self, reference: Path | None) -> dict[int, str]:
        faults, scales, asymmetries = {}, {}, []
        plausibility, trusted = self._target.plausibility(self.beam), self.scan and self._target.direct
        for frame, stored in enumerate(self.found.sinograms.entries()):
            if not np.abs(stored.astype(np.float64)).max() <= np.sqrt(np.finfo(np.float32).max):
                faults[frame] = "not a sinogram: it holds NaN or infinity"
            elif not stored.any():
                faults[frame] = "blank: every value is 0"
            else:
                scales[frame] = 1.0 if trusted else plausibility.scale(self._converted(stored))
                asymmetries.append(0.0 if self.scan else plausibility.asymmetry(stored))
        if not scales:
            raise Unusable(faults[0])
        # First, since views at other angles also blur the object and so spoil its scale.
        if (asymmetry := np.median(asymmetries)) > plausibility.asymmetry_limit:
            raise Unusable(
                f"wrong geometry: views half a turn apart differ by {asymmetry:.0%}, and should be mirror "
                f"images; the study expects {self._target.own.geometry.describe()}, unless the file states "
                "its angles_degrees and centre_bin"
            )
        low, high = POSSIBLE_SCALE
        possible = {frame for frame, scale in scales.items() if low <= scale <= high}
        cure = plausibility.expected_scale(self.found.units)
        # Before the scale, since a truth gives the exact factor.
        self._check_truth(TruthFit(plausibility.scanner, cure), possible or set(scales), reference)
        low, high = plausibility.domain.typical_density
        if not low <= (typical := float(np.median(list(scales.values())))) <= high:
            raise Unusable(plausibility.wrong_scale(typical, cure))
        return faults | {at: plausibility.wrong_scale(scales[at], cure) for at in scales.keys() - possible}

    def _check_truth(self, fit: TruthFit, frames: set[int], reference: Path | None) -> None:
        if not self.truth:
            return

        def sinograms() -> Iterator[np.ndarray]:
            return map(self._converted, self.found.sinograms.entries())

        misfits = fit.misfits(sinograms(), self.truth, frames)
        if change := fit.better(sinograms, self.truth, misfits):
            raise Unusable(
                f"sinogram and truth disagree: {change}; correct one of them, or leave truth out if the "
                "sinogram is right"
            )
        if reference and (misfit := np.median(list(misfits.values()))) > WORST_MISFIT:
            raise Unusable(
                f"bad reference: {reference.name} misses this sinogram by {misfit:.1%}, so it shows another "
                "object, or the object moved; check the files' names"
            )


def wrong_shape(shape: tuple[int, ...], geometry: Geometry) -> WrongShape:
    """For an array that states no geometry, and has not the study's."""
    views, bins = geometry.shape
    return WrongShape(
        f"wrong shape: it is {shape}, and the study expects ({views}, {bins}) or (n, {views}, {bins}): "
        f"{geometry.describe()}{_shape_cure(shape, geometry)}",
        shape,
    )


def _shape_cure(shape: tuple[int, ...], geometry: Geometry) -> str:
    views, bins = geometry.shape
    if not geometry.has_rays or len(shape) < 2 or shape[-2:] == (views, bins):
        return ""
    if {views, bins} <= set(shape):
        return "; it looks transposed, so swap its axes"
    # scikit-image's radon gives (bins, views), with bins that span the image's side or its diagonal.
    sides = (geometry.size, bins - 1, bins)
    transposed = shape[-1] == views or (shape[-2] in sides and shape[-1] not in sides)
    swap = "; it looks transposed, (bins, views) as from scikit-image's radon, so swap its axes"
    return (
        f"{swap if transposed else ''}; for another geometry, save an .npz that also holds angles_degrees "
        "and, as needed, bin_mm, centre_bin, pixel_mm and units (docs/sinograms.md)"
    )
