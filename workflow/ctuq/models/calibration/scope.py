"""What a λ was set on, and whether that covers a new slice.

Risk control assumes that new slices are exchangeable with the calibration set's. Nothing can prove that, but
another acquisition or anatomy rules it out. A method's rules.json holds its `Scope` under `scope`.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ctuq.data.conditions import Conditions, is_enlarged
from ctuq.data.phantoms import is_phantom
from ctuq.data.sinograms.records import is_recorded, read_measured, record_geometries, recorded_geometries
from ctuq.domains.domain import Domain
from ctuq.io.records import Records
from ctuq.physics.geometry import Geometry
from ctuq.physics.scan_settings import Scan

# One new patient in twenty lies outside the range of forty others, so each range has a margin.
_NOISE_MARGIN_DB, _PIXEL_MARGIN, _PITCH_MARGIN = 2.5, 1.1, 1.12
# A calibration is one of chests if this share of its patients show lung. Many chest slices pass below it.
WITH_ORGAN = 0.25


class Reason(NamedTuple):
    """Why there is no guarantee: a fixed `code`, such as `noise`, and the particulars."""

    code: str
    detail: str

    def __str__(self) -> str:
        return f"{self.code}: {self.detail}"


@dataclass(frozen=True)
class Scope:
    """The `Conditions` of a calibration set, as plain data. Numbers that vary are [least, greatest].

    `rays` is from `record_geometries`. `snr_db` and `photons` are both None if the noise was not recorded.
    `grouped` is False if each image counted as independent, since nobody named their patients. `patients`
    is their number, where it was recorded. `enlarged` is True if any slice was. `settings` is None if
    those were the study's own.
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
    grouped: bool = True
    patients: int | None = None
    enlarged: bool = False
    settings: Sequence[float | None] | None = None

    @classmethod
    def of(
        cls,
        slices: Sequence[Conditions],
        patients: Sequence[str],
        domain: Domain,
        arcs: Sequence[Geometry] = (),
    ) -> "Scope":
        """Sum up the `slices` of these `patients`. `arcs` are all the geometries that a simulation draws."""
        geometries, measured = arcs or [one.geometry for one in slices if one.geometry], slices[0].measured
        showing = pd.Series([one.shows_organ for one in slices]).groupby(list(patients)).any()
        return cls(
            measured=measured,
            rays=record_geometries(geometries, measured and domain.rotation_invariant)
            if geometries
            else None,
            snr_db=_range(one.snr_db for one in slices),
            air_snr_db=_range(one.air_snr_db for one in slices),
            photons=_range(one.photons for one in slices),
            size=slices[0].size,
            pixel_mm=_range(one.pixel_mm for one in slices),
            shows_organ=bool(showing.mean() >= WITH_ORGAN),
            generated=all(one.generated for one in slices),
            enlarged=any(one.enlarged for one in slices),
            settings=slices[0].settings,
        )

    @classmethod
    def of_stored_sinograms(cls, records: Records, pixel_mm: float, domain: Domain) -> "Scope":
        """Describe a study's own measured objects, one in each of the `records` of `write_measured`."""
        slices = [
            Conditions.of_sinogram(one["sinogram"], geometry, pixel_mm, domain)
            for geometry, one in map(read_measured, records)
        ]
        return cls.of(slices, [*map(str, range(len(slices)))], domain)

    @classmethod
    def of_simulation(
        cls, rows: pd.DataFrame, shows_organ: Sequence[bool], scan: Scan, size: int, domain: Domain
    ) -> "Scope":
        """Describe the `rows` of an index, as a study measures them. `shows_organ` has an entry for each."""
        from ctuq.physics.scanner_file import make_scanner  # here, since it loads torch

        generated = map(is_phantom, rows["patient"], rows["series"])
        enlarged = is_enlarged(rows[["rows", "cols"]].max(axis=1).min(), size, scan.oversample)
        slices = [
            Conditions(False, None, *scan.stated_noise, size, pixel_mm, organ, phantom, enlarged=enlarged)
            for pixel_mm, organ, phantom in zip(
                pixel_sizes_mm(rows, size), shows_organ, generated, strict=True
            )
        ]
        arcs = make_scanner(scan.spec(size, domain.attenuation())).simulated_geometries
        return cls.of(slices, rows["patient"].tolist(), domain, arcs)

    @property
    def geometries(self) -> list[str]:
        """The different sets of rays, in words."""
        return [*dict.fromkeys(one.describe() for one in recorded_geometries(self.rays))] if self.rays else []

    def has_geometry(self, geometry: Geometry) -> bool:
        return self.rays is None or is_recorded(geometry, self.rays)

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
        if one.geometry and not self.has_geometry(one.geometry):
            return Reason(
                "rays", f"it has {one.geometry.describe()}, and lambda was set on {self._geometries}"
            )
        if reason := self._other_field(one) or self._other_pitch(one) or self._other_noise(one):
            return reason
        if one.settings and self.settings and [*one.settings] != [*self.settings]:
            return Reason("settings", "lambda was set with other settings under scan")
        if one.enlarged and not self.enlarged:
            return Reason(
                "coarse", "its scan has too few pixels for the simulation, and lambda was set on finer ones"
            )
        if self.generated and not one.generated:
            return Reason("anatomy", "lambda was set on generated phantoms, and this is none of them")
        if domain.lesions and one.shows_organ != self.shows_organ:
            own, theirs = ("little or nothing of ", "with") if self.shows_organ else ("", "without")
            shows = f"its series shows {own}the {domain.lesions.organ_name}"
            return Reason("anatomy", f"{shows}, and lambda was set on scans {theirs} them")
        return None

    def distance(self, one: Conditions) -> float:
        """Say how unlike a slice's acquisition is. Twice the views or pixels, or 10 dB, count as about 1."""
        gaps = [10.0 * (one.measured != self.measured), abs(math.log2(one.size / self.size))]
        if one.geometry and self.rays:
            own = one.geometry
            gaps.append(
                min(
                    abs(math.log2(own.distinct_views / other.distinct_views))
                    + ((own.source_mm is None) != (other.source_mm is None)) / 4
                    for other in recorded_geometries(self.rays)
                )
            )
        in_db = [abs(own - np.mean(ends)) for own, ends in self._noise_levels_db(one) if own is not None]
        return float(sum(gaps) + min(in_db, default=10) / 10)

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

    def _other_pitch(self, one: Conditions) -> Reason | None:
        """Where the field is known and alike, one scanner's bins are about as many pixels wide."""
        if not (one.geometry and self.rays and self.pixel_mm) or self.assumed_field:
            return None
        own, ends = (
            one.geometry.axis_bin_pixels,
            _range(g.axis_bin_pixels for g in recorded_geometries(self.rays)),
        )
        if not ends or ends[0] / _PITCH_MARGIN <= own <= ends[1] * _PITCH_MARGIN:
            return None
        theirs = _between(ends, ".3g")
        return Reason("rays", f"its rays are {own:.3g} pixels apart, and lambda was set on {theirs}")

    def _noise_levels_db(self, one: Conditions) -> list[tuple[float | None, Sequence[float]]]:
        """Return each measure of the noise that was recorded: the slice's, and the calibration's range."""
        photons_db = (
            one.photons and 10 * np.log10(one.photons),
            self.photons and [*10 * np.log10(self.photons)],
        )
        pairs = [(one.snr_db, self.snr_db), (one.air_snr_db, self.air_snr_db), photons_db]
        return [(own, ends) for own, ends in pairs if ends]

    def _other_noise(self, one: Conditions) -> Reason | None:
        margin = _NOISE_MARGIN_DB if one.measured else 1e-6  # a simulation's noise is known
        outside = [
            own is None or not ends[0] - margin <= own <= ends[1] + margin
            for own, ends in self._noise_levels_db(one)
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


def pixel_sizes_mm(slices: pd.DataFrame, size: int) -> list[float]:
    """Return the pixel size of each row of an index, once it is resized to `size` pixels a side."""
    return (slices["pixel_mm"] * slices[["rows", "cols"]].max(axis=1) / size).tolist()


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
    parts = [f"an SNR of {_between(snr_db, '.0f' if air_snr_db else '.4g')} dB"] if snr_db else []
    if snr_db and air_snr_db:
        behind, beside = (_between(ends, ".0f") for ends in (snr_db, air_snr_db))
        parts = [f"an apparent SNR of {behind} dB behind the object and {beside} dB beside it"]
    parts += (
        [f"the noise of {_between(photons, '.2g' if air_snr_db else ',.0f')} photons a ray"]
        if photons
        else []
    )
    return ", ".join(parts) or "a noise level that was not recorded"


def _between(ends: Sequence[float], form: str) -> str:
    return " to ".join(dict.fromkeys(format(end, form) for end in ends))
