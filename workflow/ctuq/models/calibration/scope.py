"""What a λ was set on, and whether that covers a new slice.

Risk control assumes that new slices are exchangeable with the calibration set's. Nothing can prove that, but
another acquisition or anatomy rules it out. A method's rules.json holds its `Scope` under `SCOPE`.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ctuq.data.phantoms import is_phantom
from ctuq.data.sinograms.records import is_recorded, read_measured, record_beams, recorded_beams
from ctuq.domains.choice import domain_of
from ctuq.domains.domain import Domain
from ctuq.io.records import Records
from ctuq.physics.angles import middle_views
from ctuq.physics.beam import Beam
from ctuq.physics.geometry import geometry_of
from ctuq.physics.noise_floor import estimate_noise
from ctuq.physics.scan_settings import stated_noise

SCOPE = "scope"

# One new patient in twenty lies outside the range of forty others, so each range has a margin.
_NOISE_MARGIN_DB, _PIXEL_MARGIN = 2.5, 1.1
# A calibration is one of chests if this share of its patients show lung. Many chest slices pass below it.
WITH_ORGAN = 0.25


class Reason(NamedTuple):
    """Why there is no guarantee: a fixed `code`, such as `noise`, and the particulars."""

    code: str
    detail: str

    def __str__(self) -> str:
        return f"{self.code}: {self.detail}"


@dataclass(frozen=True)
class Conditions:
    """How one slice was acquired, and what it shows.

    Attributes:
        measured: Whether the user gave its sinogram. Otherwise ctuq simulated that from an image.
        rays: Its measured views. None in a study that denoises images.
        snr_db: Of the noise behind the object against the readings. `air_snr_db` is of that beside it.
        photons: The count of a ray through air that has this noise. A simulation states this or the SNR.
            A measured sinogram gives an estimate of each, since its scanner may hold any fixed.
        size: The pixels a side of the reconstruction, which are `pixel_mm` wide, if that is known.
        shows_organ: Whether any slice of its series shows the domain's organ: for a chest, lung.
        generated: Whether it is one of ctuq's phantoms.
        overhangs: Whether the object is wider than the detector.
    """

    measured: bool
    rays: Beam | None
    snr_db: float | None
    photons: float | None
    size: int
    pixel_mm: float | None
    shows_organ: bool
    generated: bool = False
    overhangs: bool = False
    air_snr_db: float | None = None

    @classmethod
    def of_sinogram(
        cls,
        sinogram: np.ndarray,
        beam: Beam | None,
        pixel_mm: float | None,
        shows_organ: bool,
        domain: Domain,
    ) -> "Conditions":
        """Describe a measured `sinogram` of `beam`. Without a beam it is a noisy image."""
        size, rays = beam.size if beam else len(sinogram), measured_rays(beam, sinogram)
        noise = estimate_noise(sinogram)
        # Without a pixel size it is only compared with others that have none.
        photons = (noise.floor * domain.attenuation() * (pixel_mm or 1)) ** -2
        snr_db, air_snr_db = noise.snr_db(noise.in_object), noise.snr_db(noise.floor)
        return cls(True, rays, snr_db, photons, size, pixel_mm, shows_organ, air_snr_db=air_snr_db)


@dataclass(frozen=True)
class Scope:
    """The `Conditions` of a calibration set, as plain data. Numbers that vary are [least, greatest].

    `rays` is from `record_beams`. `snr_db` and `photons` are both None if the noise was not recorded.
    """

    measured: bool
    rays: Mapping[str, Any] | None
    snr_db: Sequence[float] | None
    photons: Sequence[float] | None
    size: int
    pixel_mm: Sequence[float] | None
    shows_organ: bool
    generated: bool
    air_snr_db: Sequence[float] | None = None
    assumed_field: bool = False

    @classmethod
    def of_sinograms(cls, slices: Sequence[Conditions], patients: Sequence[str], domain: Domain) -> "Scope":
        beams = [one.rays for one in slices if one.rays]
        return cls(
            measured=True,
            rays=record_beams(beams, any_start=not domain.orientation) if beams else None,
            snr_db=_range(one.snr_db for one in slices),
            air_snr_db=_range(one.air_snr_db for one in slices),
            photons=_range(one.photons for one in slices),
            size=slices[0].size,
            pixel_mm=_range(one.pixel_mm for one in slices),
            shows_organ=mostly_show_organ([one.shows_organ for one in slices], patients),
            generated=False,
        )

    @classmethod
    def of_stored_sinograms(cls, settings: Mapping[str, Any], records: Records) -> "Scope":
        """Describe a study's own measured objects, one in each of the `records` of `write_measured`."""
        pixel_mm, domain = settings["scan"]["field_mm"] / settings["data"]["size"], domain_of(settings)
        slices = [
            Conditions.of_sinogram(one["sinogram"], beam, pixel_mm, False, domain)
            for beam, one in map(read_measured, records)
        ]
        return cls.of_sinograms(slices, [*map(str, range(len(slices)))], domain)

    @classmethod
    def of_simulation(cls, settings: Mapping[str, Any], slices: pd.DataFrame, shows_organ: bool) -> "Scope":
        """Describe the `slices` of an index, as a study with these `settings` measures them."""
        size, scan = settings["data"]["size"], settings["scan"]
        snr_db, photons = stated_noise(scan)
        return cls(
            measured=False,
            rays=_simulated_rays(size, scan),
            snr_db=None if snr_db is None else [snr_db, snr_db],
            photons=None if photons is None else [photons, photons],
            size=size,
            pixel_mm=_range(pixel_sizes_mm(slices, size)),
            shows_organ=shows_organ,
            generated=all(map(is_phantom, slices["patient"], slices["series"])),
        )

    @property
    def geometries(self) -> list[str]:
        """The different sets of rays, in words."""
        return [*dict.fromkeys(beam.describe() for beam in recorded_beams(self.rays))] if self.rays else []

    def has_rays(self, rays: Beam | None) -> bool:
        return rays is None or self.rays is None or is_recorded(rays, self.rays)

    def why_not_covered(self, one: Conditions, domain: Domain) -> Reason | None:
        """Return the first way in which a slice is unlike the calibration set, or None if there is none."""
        if one.overhangs:
            return Reason("overhang", "the object is wider than the detector, which biases its values")
        if one.measured != self.measured:
            if one.measured:
                return Reason("measured", "the input is a sinogram, and lambda was set on simulated scans")
            return Reason("simulated", "this scan is simulated, and lambda was set on measured sinograms")
        if one.size != self.size:
            return Reason("grid", f"it has {one.size} pixels a side, and lambda was set on {self.size}")
        if one.rays and not self.has_rays(one.rays):
            return Reason("rays", f"it has {one.rays.describe()}, and lambda was set on {self._geometries}")
        if reason := self._other_field(one) or self._other_noise(one):
            return reason
        if self.generated and not one.generated:
            return Reason("anatomy", "lambda was set on generated phantoms, and this is none of them")
        if domain.lesions and one.shows_organ != self.shows_organ:
            own, theirs = ("little or nothing of ", "with") if self.shows_organ else ("", "without")
            shows = f"its series shows {own}the {domain.lesions.organ_name}"
            return Reason("anatomy", f"{shows}, and lambda was set on scans {theirs} them")
        return None

    def describe(self) -> str:
        """Name the acquisition, as in "simulated scans (72 views ...; ...)"."""
        parts = [self._geometries] if self.rays else []
        parts += [_noise(self.snr_db, self.air_snr_db, self.photons if self.pixel_mm else None), self._fields]
        return f"{'measured sinograms' if self.measured else 'simulated scans'} ({'; '.join(parts)})"

    def _other_field(self, one: Conditions) -> Reason | None:
        if one.pixel_mm is None or self.pixel_mm is None:
            alike = one.pixel_mm is None and self.pixel_mm is None
        else:
            alike = self.pixel_mm[0] / _PIXEL_MARGIN <= one.pixel_mm <= self.pixel_mm[1] * _PIXEL_MARGIN
        own = _field([one.pixel_mm] if one.pixel_mm else None, one.size)
        return None if alike else Reason("field", f"it has {own}, and lambda was set on {self._fields}")

    def _other_noise(self, one: Conditions) -> Reason | None:
        photons_db = (
            one.photons and 10 * np.log10(one.photons),
            self.photons and [*10 * np.log10(self.photons)],
        )
        outside = [
            own is None or not ends[0] - _NOISE_MARGIN_DB <= own <= ends[1] + _NOISE_MARGIN_DB
            for own, ends in [(one.snr_db, self.snr_db), (one.air_snr_db, self.air_snr_db), photons_db]
            if ends
        ]
        if outside and not any(outside):
            return None
        own = _noise(*(None if x is None else [x] for x in (one.snr_db, one.air_snr_db, one.photons)))
        theirs = _noise(self.snr_db, self.air_snr_db, self.photons)
        return Reason("noise", f"it has {own}, and lambda was set on {theirs}")

    @property
    def _geometries(self) -> str:
        first, *others = self.geometries
        return f"{first}, and {len(others)} other geometr{'ies' if others[1:] else 'y'}" if others else first

    @property
    def _fields(self) -> str:
        return _field(self.pixel_mm, self.size) + (" (assumed)" if self.assumed_field else "")


def measured_rays(beam: Beam | None, sinogram: np.ndarray) -> Beam | None:
    """Leave out the views of zeros, which were not measured."""
    return beam and replace(beam, angles_degrees=tuple(np.array(beam.angles_degrees)[sinogram.any(1)]))


def pixel_sizes_mm(slices: pd.DataFrame, size: int) -> list[float]:
    """Of the rows of an index, once they are resized to `size` pixels a side."""
    return (slices["pixel_mm"] * slices[["rows", "cols"]].max(axis=1) / size).tolist()


def mostly_show_organ(shows_organ: Sequence[bool], patients: Sequence[str]) -> bool:
    """Tell the anatomy of a calibration set from that of each of its slices."""
    return bool(pd.Series(shows_organ).groupby(list(patients)).any().mean() >= WITH_ORGAN)


def _simulated_rays(size: int, scan: Mapping[str, Any]) -> dict[str, Any] | None:
    if not (geometry := geometry_of(size, scan)).has_rays:
        return None
    whole = geometry.beam
    angles = np.array(whole.angles_degrees)
    arcs = [angles[middle_views(whole.angles_degrees, arc)] for arc in scan["arcs_degrees"] or ()]
    return record_beams([replace(whole, angles_degrees=tuple(arc)) for arc in arcs] or [whole])


def _range(values: Iterable[float | None]) -> list[float] | None:
    known = sorted(float(value) for value in values if value is not None)
    return [known[0], known[-1]] if known else None


def _field(pixel_mm: Sequence[float] | None, size: int) -> str:
    if pixel_mm is None:
        return "an unknown field of view"
    return f"a field of view of {_between([size * one for one in pixel_mm], '.4g')} mm"


def _noise(
    snr_db: Sequence[float] | None, air_snr_db: Sequence[float] | None, photons: Sequence[float] | None
) -> str:
    parts = [f"an SNR of {_between(snr_db, '.0f')} dB"] if snr_db else []
    if snr_db and air_snr_db:
        behind, beside = (_between(ends, ".0f") for ends in (snr_db, air_snr_db))
        parts = [f"an apparent SNR of {behind} dB behind the object and {beside} dB beside it"]
    parts += [f"the noise of {_between(photons, '.2g')} photons a ray"] if photons else []
    return ", ".join(parts) or "a noise level that was not recorded"


def _between(ends: Sequence[float], form: str) -> str:
    return " to ".join(dict.fromkeys(format(end, form) for end in ends))
