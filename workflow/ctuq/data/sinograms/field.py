"""A file's rays and field in full: what it states, and the rest from a study."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import ndimage

from ctuq.data.sinograms.formats.stated import STUDY, Projections
from ctuq.domains.choice import domain_of
from ctuq.domains.domain import Domain
from ctuq.errors import InputError
from ctuq.io.unusable import Unusable
from ctuq.physics.beam import Beam, magnification
from ctuq.physics.geometry import Geometry, fan_distances_mm, geometry_of
from ctuq.physics.truncation import is_full_turn

# A ray meets the object if it reads this share of the densest one, and this many times the noise.
_SOLID, _NOISES = 0.08, 5
# An object fits a field if it seems at most this many times as wide.
_SLACK = 1.1
# A full turn whose axis is off the detector's middle by this share of its width is a half acquisition.
_OFFSET = 1 / 8


@dataclass(frozen=True)
class Setup:
    """A study's `geometry` and `domain`, and its settings under `scan`."""

    geometry: Geometry
    domain: Domain
    scan: Mapping[str, Any]

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> "Setup":
        """From a study's or a job's settings, of which it needs `scan`, `data.size` and `data.domain`."""
        scan = settings["scan"]
        return cls(geometry_of(settings["data"]["size"], scan), domain_of(settings), scan)

    @property
    def own(self) -> Beam | None:
        return self.geometry.beam if self.geometry.has_rays else None


@dataclass(frozen=True)
class Rays:
    """Every view and bin of a file, and the field to reconstruct.

    The file's values times `gain` are sums of [0, 1] values with lengths in mm. Without `has_lengths`,
    nothing ties the file's attenuation to a length, and those in mm are nominal. `notes` say what was
    assumed. The field is `widened` times as wide as the file says, if its object needs that.
    """

    angles_degrees: tuple[float, ...]
    bins: int
    centre_bin: float
    bin_mm: float
    source_mm: float | None
    detector_mm: float | None
    field_mm: float
    gain: float
    has_lengths: bool
    notes: tuple[str, ...]
    widened: int = 1

    @property
    def axis_bin_mm(self) -> float:
        return self.bin_mm / magnification(self.source_mm, self.detector_mm)

    @property
    def covered_bins(self) -> int:
        """Count the bins across all that the views measure. A full turn mirrors the detector's far side."""
        offset = abs(self.centre_bin - (self.bins - 1) / 2)
        return self.bins + 2 * round(offset) if is_full_turn(np.array(self.angles_degrees)) else self.bins

    def beam(self, size: int, snr_db: float = 120) -> Beam:
        """For an image of the field with `size` pixels a side."""
        per_mm = size / self.field_mm
        try:
            return Beam(
                size=size,
                snr_db=snr_db,
                angles_degrees=self.angles_degrees,
                bins=self.bins,
                bin_pixels=self.bin_mm * per_mm,
                centre_bin=self.centre_bin,
                source_pixels=None if self.source_mm is None else self.source_mm * per_mm,
                detector_pixels=None if self.detector_mm is None else self.detector_mm * per_mm,
            )
        except InputError as error:
            raise Unusable(
                f"wrong geometry: the source, {self.source_mm:g} mm from the axis, lies inside the image of "
                f"{self.field_mm:.4g} mm; give source_mm, bin_mm and pixel_mm all in mm"
            ) from error

    def object_mm(self, sinogram: np.ndarray) -> float:
        """The side of the least centred square that every ray through the object crosses."""
        smooth = ndimage.uniform_filter1d(sinogram.astype(np.float64), max(self.bins // 100, 1))
        noise = np.sqrt(np.mean(smooth[smooth < 0] ** 2)) if (smooth < 0).any() else 0
        solid = smooth > max(_SOLID * np.percentile(smooth, 99), _NOISES * noise)
        offsets = (np.arange(self.bins) - self.centre_bin) * self.axis_bin_mm
        fan = np.arctan(offsets / (self.source_mm or math.inf))
        normals = np.radians(self.angles_degrees)[:, None] - fan
        sides = 2 * np.abs(offsets * np.cos(fan)) / (np.abs(np.cos(normals)) + np.abs(np.sin(normals)))
        # Not the largest, which one faulty bin would set.
        return float(np.percentile(sides[solid], 99.8)) if solid.any() else 0.0


def with_covered_field(found: Projections, setup: Setup, sample: list[np.ndarray]) -> Projections:
    """Widen the native grid of a half acquisition, in which the detector sees one side of the axis."""
    if not found.native_size or found.source_mm is not None:
        return found
    rays = _as_stated(found, setup)
    on_purpose = rays.covered_bins > (1 + 2 * _OFFSET) * rays.bins
    if on_purpose or any(rays.object_mm(one) > rays.bins * rays.axis_bin_mm for one in sample):
        return replace(found, native_size=rays.covered_bins)
    return found


def rays_of(found: Projections, setup: Setup, sample: list[np.ndarray]) -> Rays:
    """`sample` are some of the file's sinograms, which show whether the object fits. Raises Unusable."""
    rays = _as_stated(found, setup)
    needed = max(map(rays.object_mm, sample), default=0)
    if found.native_size or needed <= _SLACK * rays.field_mm:
        return rays
    # What lies outside the field would be forced into it. Mostly the lengths were those of a finer grid.
    size, factor = setup.geometry.size, 2 ** math.ceil(math.log2(needed / _SLACK / rays.field_mm))
    if found.bin_mm and not found.pixel_mm:
        bins = rays.covered_bins if needed > rays.bins * rays.axis_bin_mm else rays.bins
        return _as_stated(found, setup, bins * rays.axis_bin_mm)
    note = (
        f"its object is at least {needed / rays.field_mm * size:.0f} pixels wide, and the study's images "
        f"have {size}, so their pixels are {factor} times as wide: {factor * rays.field_mm / size:.4g} mm"
    )
    return replace(rays, field_mm=factor * rays.field_mm, notes=(*rays.notes, note), widened=factor)


def _as_stated(found: Projections, setup: Setup, field_mm: float | None = None) -> Rays:
    """`field_mm` is for a file that states none."""
    bins, size, notes = found.sinograms.shape[-1], setup.geometry.size, []
    # A scanner's own format leaves nothing to the study: without a source, its rays are parallel.
    own = None if found.native_size else setup.own
    like_own = own if own and own.bins == bins else None
    fan = (found.source_mm, found.detector_mm)
    if borrows_fan := found.source_mm is None and own is not None and own.source_pixels is not None:
        fan = fan_distances_mm(setup.scan)
    zoom = magnification(*fan)

    field_mm = found.field_mm or (found.pixel_mm and found.pixel_mm * size) or field_mm
    if not field_mm:
        if found.native_size:
            field_mm = found.native_size * (found.bin_mm or 1) / zoom
        elif found.bin_mm and like_own:
            field_mm = size * found.bin_mm / zoom / like_own.axis_bin_pixels
        else:
            field_mm = min(setup.scan["field_mm"], bins * (found.bin_mm or math.inf) / zoom)
    if not (found.native_size or found.pixel_mm):
        notes.append(f"it states no pixel_mm, so its pixels are taken to be {field_mm / size:.4g} mm wide")
    if borrows_fan:
        fan = fan_distances_mm({**setup.scan, "field_mm": field_mm})
        notes.append(f"it states no source_mm, so it is taken for the study's fan, with {fan[0]:.4g} mm")

    pixel_mm = field_mm / (found.native_size or size)
    own_bin_mm = own and (setup.scan["bin_mm"] or pixel_mm * own.axis_bin_pixels * zoom)
    lengths = found.bin_mm, found.pixel_mm, found.field_mm, own and setup.scan["bin_mm"]
    middle = like_own.centre_bin if like_own else (bins - 1) / 2
    return Rays(
        _angles(found, setup),
        bins,
        middle if found.centre_bin is None else found.centre_bin,
        found.bin_mm or own_bin_mm or pixel_mm,
        *fan,
        field_mm,
        gain=pixel_mm if found.units == STUDY else 1 / setup.domain.attenuation(found.water_per_mm),
        has_lengths=found.units == STUDY or any(lengths),
        notes=tuple(notes),
    )


def _angles(found: Projections, setup: Setup) -> tuple[float, ...]:
    views, bins = found.sinograms.shape[-2:]
    if found.angles_degrees is not None:
        return tuple(found.angles_degrees)
    if setup.own and views == setup.own.views:
        return setup.own.angles_degrees
    raise Unusable(
        f"wrong shape: it has {views} views of {bins} bins and no angles_degrees, and the study measures "
        f"{setup.geometry.describe()}; add angles_degrees, one for each view"
    )
