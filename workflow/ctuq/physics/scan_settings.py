"""The settings under `scan`: the geometry and the noise with which a study simulates its measurements."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt

from ctuq.physics.angles import middle_views
from ctuq.physics.geometry import MOST_RAYS, Geometry, even_angles, magnification, to_stored
from ctuq.sections import AnyCase, Section

Length = Annotated[float, Field(ge=1e-6, le=1e6)]
Angle = Annotated[float, Field(ge=-1e5, le=1e5)]

# For each ray, unless scan.photons is set.
_PHOTONS = 1e5
_FEWEST_BINS, _MOST_BINS = 8, 8192
# Any of these makes the scan another than the paper's even parallel views on the default detector.
_OWN_RAYS = ("beam", "angles_degrees", "bins", "bin_mm", "centre_bin", "arcs_degrees")
# Settings that have an effect only while another has a certain value.
_NEEDS = {"source_mm": ("beam", "fan"), "detector_mm": ("beam", "fan"), "photons": ("noise", "poisson")}
_NEEDS |= dict.fromkeys([*_OWN_RAYS, "noise", "oversample"], ("kind", "ct"))


class Scan(Section):
    """config.yaml has the meanings. `size` is always data.size, the image's pixels a side."""

    kind: Annotated[Literal["ct", "denoising"], AnyCase]
    views: Annotated[int, Field(ge=2, le=2048)]
    arc_degrees: Annotated[float, Field(gt=0, le=360)]
    snr_db: Annotated[float, Field(ge=-20, le=120)]
    beam: Annotated[Literal["parallel", "fan"], AnyCase] = "parallel"
    source_mm: Length | None = None
    detector_mm: Annotated[float, Field(ge=0, le=1e6)] | None = None
    angles_degrees: Annotated[list[Angle], Field(min_length=2, max_length=2048)] | None = None
    bins: PositiveInt | None = None
    bin_mm: Length | None = None
    centre_bin: float | None = None
    field_mm: Length = 360.0
    noise: Annotated[Literal["gaussian", "poisson"], AnyCase] = "gaussian"
    photons: Annotated[float, Field(ge=1, le=1e15)] | None = None
    oversample: Annotated[int, Field(ge=1, le=8)] = 1
    arcs_degrees: Annotated[list[PositiveFloat], Field(min_length=1, max_length=100)] | None = None
    linearisation: Annotated[list[float], Field(min_length=2, max_length=8)] | None = None

    @property
    def stated_noise(self) -> tuple[float | None, float | None]:
        """The SNR in dB of Gaussian noise and the photons a ray of Poisson noise, of which one is None."""
        return (None, self.photons or _PHOTONS) if self.noise == "poisson" else (self.snr_db, None)

    def unseen_in_rays(self, measured: bool) -> list[float | None]:
        """Return the settings that shape a slice's result, though its rays and its noise do not show them.

        For a simulation they are its finer grid, the field that photons cross, and the kind of FBP. For a
        `measured` sinogram they are the noise that methods assume, and the correction of its readings.
        """
        field_mm = self.field_mm if self.noise == "poisson" else None
        if measured:
            return [*self.stated_noise, field_mm, *(self.linearisation or ())]
        return [self.oversample, field_mm, any(map(self._is_set, _OWN_RAYS))]

    def without_effect(self) -> dict[str, str]:
        """Return the settings that are always there, but that another one overrules, with that one."""
        overruled = {"snr_db": "noise"} if self.noise == "poisson" else {}
        if self.angles_degrees or self.kind == "denoising":
            overruled |= dict.fromkeys(
                ("views", "arc_degrees"), "angles_degrees" if self.angles_degrees else "kind"
            )
        return overruled

    def fan_distances_mm(self, field_mm: float) -> tuple[float, float]:
        """Return the distances from the axis to the source and the detector, by default a clinical CT's."""
        detector_mm = 1.25 * field_mm if self.detector_mm is None else self.detector_mm
        return self.source_mm or 1.5 * field_mm, detector_mm

    def geometry(self, size: int) -> Geometry | None:
        """Return the rays with lengths in pixels, or None for a study that denoises images."""
        if self.kind == "denoising":
            return None
        pixel_mm, source, detector = self.field_mm / size, None, None
        if self.beam == "fan":
            source, detector = (distance / pixel_mm for distance in self.fan_distances_mm(self.field_mm))
        pitch = self.bin_mm / pixel_mm if self.bin_mm else magnification(source, detector)
        angles = self.angles_degrees or even_angles(self.views, self.arc_degrees)
        return Geometry(size, 1.0, angles, self.bins, pitch, self.centre_bin, source, detector)

    def shape(self, size: int) -> tuple[int, int]:
        """Return the (views, bins) of one measurement."""
        return geometry.shape if (geometry := self.geometry(size)) else (size, size)

    def spec(self, size: int, attenuation_per_mm: float) -> dict[str, Any]:
        """Return the plain values of the scanner's file. A pixel of value 1 has `attenuation_per_mm`.

        Defaults are left out, so that a new setting does not change the scanner of a stored study.
        """
        spec: dict[str, Any] = {"size": size, "views": self.views, "arc_degrees": self.arc_degrees}
        spec["snr_db"] = self.snr_db
        if any(map(self._is_set, _OWN_RAYS)) and (geometry := self.geometry(size)):
            spec |= {"views": geometry.views, "arc_degrees": geometry.arc_degrees, **to_stored(geometry)}
        spec["kind"] = self.kind
        if photons := self.stated_noise[1]:
            spec |= {"photons": photons, "attenuation_per_pixel": attenuation_per_mm * self.field_mm / size}
        if self.oversample > 1 or self.arcs_degrees:
            spec |= {"oversample": self.oversample, "arcs_degrees": self.arcs_degrees}
        return {name: value for name, value in spec.items() if value is not None}

    def with_half_the_views(self) -> Self:
        """Keep the arc. Of listed angles, keep every other one in rising order."""
        angles = self.angles_degrees and sorted(self.angles_degrees)[::2]
        return self.model_copy(update={"views": self.views // 2, "angles_degrees": angles})

    def describe(self, size: int) -> str:
        """Say in sentences how each slice was measured, and on which grid."""
        if not (geometry := self.geometry(size)):
            return f"Each slice was observed as Y = X + Gaussian noise, at {self.snr_db:g} dB."
        views = f"{geometry.views} {self.beam}-beam views over {self.arc_degrees:g}°"
        if angles := self.angles_degrees:
            views = f"{geometry.views} {self.beam}-beam views from {min(angles):g}° to {max(angles):g}°"
        if geometry.mirrored:
            views += f" ({geometry.distinct_views} distinct directions)"
        noise = f"Gaussian noise at {self.snr_db:g} dB"
        if photons := self.stated_noise[1]:
            noise = f"Poisson noise of {photons:,.0f} photons a ray"
        sentences = [f"Each slice was measured with {views}, with {noise}."]
        if self.arcs_degrees:
            arcs = ", ".join(f"{arc:g}°" for arc in sorted(set(self.arcs_degrees)))
            sentences.append(f"It kept the middle views only, over an arc drawn from {arcs}.")
        if self.beam == "fan":
            source, detector = self.fan_distances_mm(self.field_mm)
            sentences.append(f"The source was {source:g} mm from the axis, and the detector {detector:g} mm.")
        if self.beam == "fan" or photons or self.bin_mm:
            sentences.append(f"Every slice was taken to be {self.field_mm:g} mm wide.")
        return " ".join([*sentences, self.describe_grid(size)])

    def describe_grid(self, size: int) -> str:
        """Say in a sentence whether the simulation shared the reconstruction's grid."""
        own, fine = (f"{side} × {side}" for side in (size, size * self.oversample))
        if self.oversample == 1:
            return f"Scans were simulated on the reconstruction's own {own} grid, which flatters the results."
        return f"Scans were simulated on a {fine} grid, finer than the reconstruction's {own}."

    def conflict(self, size: int) -> str | None:
        """Return the cause and the cure if these settings are at odds with one another."""
        for key, (switch, needed) in _NEEDS.items():
            if self._is_set(key) and getattr(self, switch) != needed:
                return (
                    f"scan.{key} has no effect while scan.{switch} is {getattr(self, switch)}. "
                    f"Set scan.{switch}={needed}, or scan.{key}={Scan.model_fields[key].default or 'null'}"
                )
        corner_mm, source_mm = self.field_mm / math.sqrt(2), self.fan_distances_mm(self.field_mm)[0]
        if self.beam == "fan" and source_mm <= 1.001 * corner_mm:
            return (
                f"scan.source_mm is {source_mm:g}, which is inside the field: its corners are "
                f"{corner_mm:.0f} mm from the axis. Raise it, or lower scan.field_mm, the image's side, from "
                f"{self.field_mm:g}"
            )
        centred = self.model_copy(update={"centre_bin": None}).geometry(size)
        return self._detector_conflict(centred) if centred else None

    def _detector_conflict(self, geometry: Geometry) -> str | None:
        if not _FEWEST_BINS <= geometry.bins <= _MOST_BINS:
            return (
                f"the detector would have {geometry.bins:,} bins, and can have {_FEWEST_BINS} to "
                f"{_MOST_BINS:,}. Set scan.bins, or check scan.bin_mm against scan.field_mm, which is "
                f"{self.field_mm:g}"
            )
        if geometry.axis_bin_pixels > geometry.size / 4:
            return f"scan.bin_mm is over a quarter of scan.field_mm, which is {self.field_mm:g}. Lower it"
        if not 0 <= (self.centre_bin or 0) <= geometry.bins - 1:
            return f"scan.centre_bin is {self.centre_bin:g}, off the detector. Give 0 to {geometry.bins - 1}"
        for arc in set(self.arcs_degrees or ()):
            if arc > geometry.arc_degrees or sum(middle_views(geometry.angles_degrees, arc)) < 2:
                return (
                    f"scan.arcs_degrees lists {arc:g}. An arc must hold two views or more, and be at most "
                    f"the {geometry.arc_degrees:g} degrees that all views span"
                )
        if (rays := geometry.with_size(geometry.size * self.oversample).distinct_rays) > MOST_RAYS:
            return (
                f"the simulation would follow {rays:,} rays, and the limit is {MOST_RAYS:,}. Lower "
                "scan.views, scan.bins or scan.oversample"
            )
        return None

    def _is_set(self, key: str) -> bool:
        return getattr(self, key) != Scan.model_fields[key].default
