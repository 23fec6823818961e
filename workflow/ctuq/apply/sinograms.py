"""A user's sinograms, checked against the study's geometry and scale."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from itertools import repeat
from pathlib import Path

import numpy as np

from ctuq.apply.plausibility import POSSIBLE_SCALE, TYPICAL_SCALE, Plausibility
from ctuq.apply.truth_fit import TruthFit
from ctuq.domains.domain import Domain
from ctuq.io.arrays import Stack, open_stacks
from ctuq.io.own_arrays import MEASUREMENTS, own_kind
from ctuq.io.records import Record
from ctuq.io.scans.frames import MAX_FRAMES, Slice
from ctuq.io.unusable import Unusable
from ctuq.physics.geometry import Geometry
from ctuq.physics.measure import with_fbp
from ctuq.seeds import slice_identity

_SPACINGS = ("pixel_mm", "slice_mm")
_SPACING_MM = (0.001, 1000.0)
# Resampling can carry a truth a little past the ends of the scale.
_TRUTH = (-0.1, 1.1)


def open_sinograms(path: Path, given: Sequence[Path]) -> dict[str, Stack]:
    """The arrays of a file that was found among the paths `given`. Raises Unusable for ctuq's own files."""
    stacks = open_stacks(path)
    if (kind := own_kind(stacks)) == MEASUREMENTS:
        named = {one.resolve() for one in given}
        if path.resolve() not in named and not (path.parent.name == "measurements" and path.parent in named):
            raise Unusable(f"not a scan: it holds {kind}, which are used only if you name the file itself")
    elif kind:
        raise Unusable(f"not a scan: it holds {kind}")
    return stacks


class Sinograms:
    """The sinograms of one file. Raises Unusable. `faults` has the reason for each skipped slice."""

    def __init__(self, stacks: Mapping[str, Stack], plausibility: Plausibility) -> None:
        self._scanner, geometry = plausibility.scanner, plausibility.scanner.geometry
        self._sinograms = _find(stacks)
        _check_shape(self._sinograms, geometry)
        self.count = self._sinograms.count
        self._truth = stacks.get("truth")
        if self._truth is not None:
            _check_truth(self._truth, self.count, geometry.size, plausibility.domain)
        # The study's own measurements name their random streams, and so give the study's own results.
        identity = stacks.get("identity")
        own = identity is not None and identity.shape == (self.count,) and identity.dtype == np.int64
        self._identities = identity.whole() if identity and own else None
        self.has_spacing = "pixel_mm" in stacks
        self._pixel_mm, self._slice_mm = (_spacing(stacks, name) for name in _SPACINGS)
        self.faults = self._survey(plausibility)

    def read(self, name: str) -> Iterator[tuple[int, Slice, Record]]:
        """The number, place and measurement of each usable slice. The first is centred on the origin."""
        size = self._scanner.geometry.size
        corner_mm = -self._pixel_mm * (size - 1) / 2
        truths = self._truth.entries() if self._truth else repeat(None)
        for frame, (stored, truth) in enumerate(zip(self._sinograms.entries(), truths, strict=False)):
            if frame in self.faults:
                continue
            sinogram = np.ascontiguousarray(stored, np.float32)
            measured = with_fbp(self._scanner, sinogram if truth is None else truth.clip(0, 1), sinogram)
            if truth is None:
                del measured["truth"]
            digest = hashlib.sha256(sinogram.tobytes()).hexdigest()
            identity = slice_identity(digest) if self._identities is None else self._identities[frame]
            origin = np.array([corner_mm, corner_mm, frame * self._slice_mm])
            place = Slice(measured["fbp"], self._pixel_mm, origin, np.eye(3)[:2], name, name)
            yield frame, place, measured | {"identity": np.asarray(identity)}

    def _survey(self, plausibility: Plausibility) -> dict[int, str]:
        faults, scales, asymmetries = {}, {}, []
        for frame, stored in enumerate(self._sinograms.entries()):
            if not np.abs(stored.astype(np.float64)).max() <= np.sqrt(np.finfo(np.float32).max):
                faults[frame] = "not a sinogram: it holds NaN or infinity"
            elif not stored.any():
                faults[frame] = "blank: every value is 0"
            else:
                scales[frame] = plausibility.scale(stored)
                asymmetries.append(plausibility.asymmetry(stored))
        if not scales:
            raise Unusable(faults[0])
        # First, since views at other angles also blur the object and so spoil its scale.
        if (asymmetry := np.median(asymmetries)) > plausibility.asymmetry_limit:
            raise Unusable(
                f"wrong geometry: views half a turn apart differ by {asymmetry:.0%}, and should be mirror "
                f"images; the study expects {self._scanner.geometry.describe()}"
            )
        low, high = POSSIBLE_SCALE
        possible = {frame for frame, scale in scales.items() if low <= scale <= high}
        # Before the scale, since a truth gives the exact factor.
        fit = TruthFit(self._scanner, plausibility.expected_scale())
        if self._truth and (change := fit.better(self._sinograms, self._truth, possible or scales)):
            raise Unusable(
                f"sinogram and truth disagree: {change}; correct one of them, or leave truth out if the "
                "sinogram is right"
            )
        if not TYPICAL_SCALE[0] <= (typical := float(np.median(list(scales.values())))) <= TYPICAL_SCALE[1]:
            raise Unusable(plausibility.wrong_scale(typical))
        return faults | {frame: plausibility.wrong_scale(scales[frame]) for frame in scales.keys() - possible}


def _find(stacks: Mapping[str, Stack]) -> Stack:
    named = [name for name in stacks if name.lower() in ("sinogram", "sinograms")]
    names = named or [name for name in stacks if name not in ("truth", *_SPACINGS)]
    if len(names) != 1:
        raise Unusable(
            f"no sinogram: it holds the arrays [{', '.join(map(repr, stacks)):.200}]; "
            "save it as np.savez(path, sinogram=...)"
        )
    return stacks[names[0]]


def _check_shape(stack: Stack, geometry: Geometry) -> None:
    if stack.dtype.kind not in "uif":
        raise Unusable(f"not a sinogram: its type is {stack.dtype}; save an array of real numbers")
    if stack.shape[-2:] != geometry.shape or len(stack.shape) > 3 or not stack.count:
        views, bins = geometry.shape
        raise Unusable(
            f"wrong shape: it is {stack.shape}, and the study expects ({views}, {bins}) or "
            f"(n, {views}, {bins}): {geometry.describe()}{_shape_cure(stack.shape, geometry)}"
        )
    if stack.count > MAX_FRAMES:
        raise Unusable(f"too large: {stack.count} sinograms, and the limit is {MAX_FRAMES} a file; split it")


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
        f"{swap if transposed else ''}; a file cannot state its own geometry, so resample it to these views "
        f"and to bins one pixel wide, with the axis of rotation at bin {bins // 2} counted from 0, or state "
        "its geometry in a new study: ctuq run --set scan.views=N --set scan.arc_degrees=DEGREES "
        "--set data.size=PIXELS"
    )


def _check_truth(truth: Stack, count: int, size: int, domain: Domain) -> None:
    shapes = [(count, size, size), *[(size, size)] * (count == 1)]
    if truth.shape not in shapes or truth.dtype.kind not in "uif":
        raise Unusable(
            f"wrong shape: truth is {truth.shape} of {truth.dtype}, and must be {shapes[0]} of real numbers"
        )
    for image in truth.entries():
        if not _TRUTH[0] <= image.min() <= image.max() <= _TRUTH[1]:
            raise Unusable(
                f"wrong scale: truth runs from {image.min():g} to {image.max():g}, and must be on the "
                f"[0, 1] scale: ({domain.unit} + {-domain.low:g}) / {domain.span:g}, clipped"
            )


def _spacing(stacks: Mapping[str, Stack], name: str) -> float:
    if (stack := stacks.get(name)) is None:
        return 1.0
    one_number = stack.shape in ((), (1,)) and stack.dtype.kind in "uif"
    if one_number and _SPACING_MM[0] <= (value := float(stack.whole().item())) <= _SPACING_MM[1]:
        return value
    raise Unusable(f"invalid geometry: {name} must be one length in mm, above 0")
