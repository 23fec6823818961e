"""A user's sinograms, in the study's geometry or in one that their file states, checked slice by slice."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import lru_cache, partial
from itertools import islice, repeat
from pathlib import Path

import numpy as np

from ctuq.data.scans.frames import Slice
from ctuq.data.sinograms.averaging import Averaging
from ctuq.data.sinograms.checks.density import METAL_SHARE, Plausibility
from ctuq.data.sinograms.checks.geometry import mirror_fault, rays_fault
from ctuq.data.sinograms.checks.slices import (
    object_ends,
    object_width,
    scale_faults,
    stored_faults,
    truth_faults,
)
from ctuq.data.sinograms.checks.truth_fit import WORST_MISFIT, TruthFit
from ctuq.data.sinograms.formats.opening import open_projections, projections_of
from ctuq.data.sinograms.formats.stated import Projections, WrongShape
from ctuq.data.sinograms.measured import OVERHANG_NOTE, MeasuredScan
from ctuq.data.sinograms.truths import checked_truth, read_reference
from ctuq.data.target import Target
from ctuq.io.arrays import MEASUREMENTS, SUFFIXES, Stack, open_stacks, own_kind
from ctuq.io.records import Record
from ctuq.io.unusable import Unusable
from ctuq.physics.geometry import Geometry
from ctuq.physics.measure import with_fbp
from ctuq.physics.scanner import Scanner
from ctuq.seeds import sinogram_identity


def open_sinograms(path: Path, given: Sequence[Path], centre_bin: float | None = None) -> Projections:
    """Open a file that was found among the paths `given`. Raises Unusable, also for ctuq's own files."""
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
    """The sinograms of one file or array, with the truth in the file `reference`, if any. Raises Unusable.

    `centre_bin` is the user's, which holds for a full scan in `reference` too. `geometry` is an array's.

    Attributes:
        scan: How they are converted, if the file states a geometry.
        faults: The reason for each slice that is skipped.
        overhanging: The slices whose object is wider than the detector.
        notes: What was assumed or found.
    """

    def __init__(
        self,
        found: Projections,
        target: Target,
        reference: Path | None = None,
        centre_bin: float | None = None,
        geometry: Geometry | None = None,
    ) -> None:
        self.found, self._target, self.count = found, target, found.sinograms.count
        self._is_given = geometry is not None
        self.scan = MeasuredScan(found, target, geometry) if found.states_geometry else None
        if self.scan:
            self.faults = stored_faults(found, self.scan.geometry)
        elif found.sinograms.shape[-2:] == target.scanner.shape:
            self.faults = stored_faults(found, target.geometry, self._own_rays_fault)
        else:
            raise wrong_shape(found.sinograms.shape, target)
        if self.scan and self.faults:
            # A slice that is off centre seems wide, and would have the field widened for all.
            self.scan = MeasuredScan(replace(found, faulty=frozenset(self.faults)), target, geometry)
        self.notes = (*self.scan.notes, *self._reduction_notes(self.scan)) if self.scan else found.notes
        self.overhanging = self._overhanging(self.scan) if self.scan else set()
        if self.overhanging and OVERHANG_NOTE not in self.notes:
            self.notes += (OVERHANG_NOTE,)
        self.has_spacing = self.scan.has_lengths if self.scan else found.pixel_mm is not None
        self._field_mm = self.scan.geometry.field_mm if self.scan else (found.pixel_mm or 1) * target.size
        self.truth = found.truth and checked_truth(found.truth, self.count, target, finer=bool(self.scan))
        if reference and self.truth:
            raise Unusable(f"ambiguous: it holds a truth, and {reference.name} is one too; keep one of them")
        if reference:
            field_mm = self._field_mm if self.scan or self.has_spacing else None
            widened = self.scan.widened if self.scan else 1
            self.truth = read_reference(reference, self.count, target, field_mm, widened, centre_bin)
        if self.truth:
            self.faults = self.truth.faults | self.faults
        self._check_objects()
        if not self.frames:
            raise Unusable(self.faults[0])

    @property
    def frames(self) -> list[int]:
        """The numbers of the usable slices."""
        return [frame for frame in range(self.count) if frame not in self.faults]

    def read(
        self, name: str, patients: Mapping[int, str], native_size: int | None = None
    ) -> Iterator[tuple[int, Slice, Record, Scanner]]:
        """Yield the number, place, measurement and scanner of each usable slice.

        The first is centred on the origin. With `native_size`, the FBP has that many pixels a side and uses
        every view and bin.
        """
        found, size = self.found, native_size or self._target.size
        pixel_mm = self._field_mm / size
        # The study's own measurements name their random streams, and so give the study's own results.
        identities = found.identity.whole() if found.identity else None
        # The FBP of a dense object is not cut at the top of the scale, so neither is its truth.
        top = None if self._target.fbp_only and self.scan else 1
        for frame, stored, truth in self._usable():
            scanner, sinogram = self._converted(stored)
            measured = with_fbp(scanner, sinogram if truth is None else truth.clip(0, top), sinogram)
            if truth is None:
                del measured["truth"]
            if self.scan and (native_size or (self._target.fbp_only and frame in self.overhanging)):
                measured["fbp"] = self.scan.fbp(stored, size)
            identity = sinogram_identity(sinogram.tobytes()) if identities is None else identities[frame]
            origin = np.array([*[-pixel_mm * (size - 1) / 2] * 2, frame * (found.slice_mm or 1)])
            place = Slice(measured["fbp"], pixel_mm, origin, np.eye(3)[:2], patients[frame], name)
            yield frame, place, measured | {"identity": np.asarray(identity)}, scanner

    def only(self, frames: Collection[int], target: Target | None = None) -> "Sinograms":
        """Return just these slices, perhaps for another method's `target` on the same grid."""
        fewer = copy(self)
        fewer._target = target or self._target
        fewer.faults = {frame: "not chosen" for frame in range(self.count) if frame not in frames}
        return fewer

    def _usable(self) -> Iterator[tuple[int, np.ndarray, np.ndarray | None]]:
        truths = self.truth.images.entries() if self.truth else repeat(None)
        for frame, (stored, truth) in enumerate(zip(self.found.sinograms.entries(), truths, strict=False)):
            if frame not in self.faults:
                yield frame, stored, truth

    def _converted(self, stored: np.ndarray) -> tuple[Scanner, np.ndarray]:
        """Return a slice's scanner, and its sinogram in the study's units.

        Views of zeros are dropped here, so that no method can tell them from views that the file never had.
        Only an arc that the study simulates keeps them, as in its training.
        """
        target, own, measured = self._target, self._target.geometry, np.asarray(stored.any(1))
        if not own or (not self.scan and target.simulates(measured)):
            return target.scanner, np.ascontiguousarray(stored, np.float32)
        geometry = self.scan.geometry if self.scan else own
        if self._is_given and target.fbp_only:  # the same image as from `Projector.fbp`
            averaging = Averaging.keeping_all(geometry, measured)
        else:
            averaging = Averaging.of(geometry, own, measured[None])
        sinogram = averaging(self.scan.readings(stored) if self.scan else stored.astype(np.float64))
        if (views := target.own_views(averaging.geometry)) is None:
            return target.scanner_for(averaging.geometry), sinogram.astype(np.float32)
        filled = np.zeros(own.shape, np.float32)
        filled[views] = sinogram
        return target.scanner, filled

    def _overhanging(self, scan: MeasuredScan) -> set[int]:
        slices = enumerate(self.found.sinograms.entries())
        return {frame for frame, stored in slices if frame not in self.faults and scan.overhangs(stored)}

    def _reduction_notes(self, scan: MeasuredScan) -> Iterator[str]:
        (views, bins), (kept, merged) = self.found.sinograms.shape[-2:], scan.averaging.geometry.shape
        if not self._target.fbp_only and (views, bins) != (kept, merged):
            yield (
                f"its {views} views of {bins} bins are reduced to {kept} of {merged}, which were measured "
                "and suit the study's grid"
            )

    def _own_rays_fault(self, stored: np.ndarray, own: Geometry) -> str | None:
        """Check a slice that states no geometry against the study's."""
        if fault := rays_fault(stored, own) or (own.mirrored and mirror_fault(stored)):
            return (
                f"{fault}; the study expects {own.describe()}, unless the file states its angles_degrees and "
                "centre_bin"
            )
        return None

    def _check_objects(self) -> None:
        """Add the slices to `faults` whose truth or density is wrong."""
        # The FBP of a stated geometry is for any object.
        any_density = bool(self.scan and self._target.fbp_only)
        if any_density and not self.truth:
            return
        plausibility = lru_cache(maxsize=1)(partial(Plausibility, domain=self._target.domain))
        wording = plausibility(self._target.scanner)
        cure = wording.expected_scale(self.found.units)
        if self.scan and not self.has_spacing:
            cure = "but it states no pitch, which decides that; state one, or use --method fbp"
        widths, densities, misfits, with_metal = {}, {}, {}, set()
        for frame, stored, truth in self._usable():
            scanner, sinogram = self._converted(stored)
            widths[frame] = object_width(stored)
            if not any_density:
                densities[frame] = plausibility(scanner).density(sinogram)
            if truth is not None:
                misfits[frame] = TruthFit(scanner, cure).misfit(sinogram, truth)
                if 0 < np.mean(truth >= 1) < METAL_SHARE:
                    with_metal.add(frame)
        ends = object_ends(widths, densities)
        # Before the density, since a truth gives the exact factor.
        if self.truth:
            search = partial(self._truth_change, self.truth.images, cure)
            self.faults |= truth_faults(misfits, ends, with_metal, search, self.truth.reference)
        densities = {frame: one for frame, one in densities.items() if frame not in self.faults}
        confirmed = {frame for frame, misfit in misfits.items() if misfit <= WORST_MISFIT}
        describe = partial(wording.wrong_scale, cure=cure)
        # An object that overhangs seems too dense, so it is held only to the limit of an object's end.
        self.faults |= scale_faults(densities, ends | self.overhanging, confirmed, describe)

    def _truth_change(self, truths: Stack, cure: str, frame: int) -> str | None:
        seek = self.found.seek or partial(_entry, self.found.sinograms)
        scanner, sinogram = self._converted(seek(frame))
        fit = TruthFit(scanner, cure)
        return fit.better(sinogram, _entry(truths, frame), _entry(truths, self.count - 1 - frame), frame)


def _entry(stack: Stack, index: int) -> np.ndarray:
    return next(islice(stack.entries(), index, None))


def wrong_shape(shape: tuple[int, ...], target: Target) -> WrongShape:
    """Return the error for an array that states no geometry, and has not the study's."""
    views, bins = target.scanner.shape
    return WrongShape(
        f"wrong shape: it is {shape}, and the study expects ({views}, {bins}) or (n, {views}, {bins}): "
        f"{target.describe()}{_shape_cure(shape, target.geometry)}",
        shape,
    )


def _shape_cure(shape: tuple[int, ...], geometry: Geometry | None) -> str:
    if not geometry or len(shape) < 2 or shape[-2:] == geometry.shape:
        return ""
    views, bins = geometry.shape
    if {views, bins} <= set(shape):
        return "; it looks transposed, so swap its axes"
    # scikit-image's radon gives (bins, views), with bins that span the image's side or its diagonal.
    sides = (geometry.size, bins - 1, bins)
    transposed = shape[-1] == views or (shape[-2] in sides and shape[-1] not in sides)
    swap = "; it looks transposed, (bins, views) as from scikit-image's radon, so swap its axes"
    return (
        f"{swap if transposed else ''}; for another geometry, save an .npz that also holds angles_degrees "
        "and, as needed, bin_mm, centre_bin, pixel_mm and units (docs/sinograms.md), or in Python give a "
        "geometry"
    )
