"""The geometry of a 2-D CT scan, as plain data. The Snakefile imports this, so it needs no numpy."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any

from ctuq.errors import InputError
from ctuq.physics.angles import are_radians, view_cells
from ctuq.physics.interop import astra_arguments, deepinv_arguments

# The limits of a projector. Its tables take 24 bytes for each distinct ray, and an FBP's 16 for each pixel.
MOST_RAYS, MOST_SIZE = 2**26, 2**13
# A bin gets one more ray only when it is this much wider than a whole number of pixels.
_SLACK_PIXELS = 0.1


@dataclass(frozen=True, init=False, repr=False)
class Geometry:
    """A square image, and parallel or fan-beam rays onto a flat detector. Lengths are in mm.

    The conventions are those of ASTRA's `parallel` and `fanflat`. With x to the right and y up, the bins of
    the view at θ run along (cos θ, sin θ), and a fan's source lies toward (sin θ, −cos θ).

    Args:
        size: The image's pixels a side.
        pixel_mm: The side of a pixel.
        angles_degrees: One angle for each view, in any order.
        bins: The detector's number of bins. By default it is odd, and they just cover the image.
        bin_mm: The pitch on the detector. By default the rays are a pixel apart at the axis of rotation.
        centre_bin: Where the ray through the axis meets the detector, counted from 0. By default its middle.
        source_mm: The distance from the axis to a fan's source. None gives parallel rays.
        detector_mm: The distance from the axis to a fan's detector.
        offset_mm: How far the image's centre lies to the right of the axis, and above it.

    Defaults are filled in once. So `dataclasses.replace(geometry, bins=...)` keeps `centre_bin`, unless it
    also gets `centre_bin=None`.

    >>> geometry = Geometry(size=64, pixel_mm=0.5, angles_degrees=range(0, 180, 10))
    >>> geometry.shape
    (18, 91)
    """

    size: int
    pixel_mm: float
    angles_degrees: tuple[float, ...]
    bins: int
    bin_mm: float
    centre_bin: float
    source_mm: float | None
    detector_mm: float | None
    offset_mm: tuple[float, float]

    def __init__(
        self,
        size: int,
        pixel_mm: float,
        angles_degrees: Iterable[float],
        bins: int | None = None,
        bin_mm: float | None = None,
        centre_bin: float | None = None,
        source_mm: float | None = None,
        detector_mm: float | None = None,
        offset_mm: Iterable[float] = (0.0, 0.0),
    ) -> None:
        size, pixel_mm = _count("size", size), _length("pixel_mm", pixel_mm)
        offset_mm = _numbers("offset_mm", offset_mm)
        if len(offset_mm) != 2:
            raise InputError(f"offset_mm must be two numbers, right and up, not {len(offset_mm)}.")
        radius_mm = size * pixel_mm / math.sqrt(2) + math.hypot(*offset_mm)
        source_mm, detector_mm = _fan(source_mm, detector_mm, radius_mm)
        zoom = magnification(source_mm, detector_mm)
        bin_mm = pixel_mm * zoom if bin_mm is None else _length("bin_mm", bin_mm)
        if bins is None:
            bins = math.ceil(2 * _shadow(radius_mm, source_mm) * zoom / bin_mm) | 1
        bins = _count("bins", bins)
        self.__dict__.update(
            size=size,
            pixel_mm=pixel_mm,
            angles_degrees=_angles(angles_degrees),
            bins=bins,
            bin_mm=bin_mm,
            centre_bin=_centre(centre_bin, bins),
            source_mm=source_mm,
            detector_mm=detector_mm,
            offset_mm=offset_mm,
        )

    @classmethod
    def from_astra(cls, proj_geom: Mapping[str, Any], vol_geom: Mapping[str, Any]) -> "Geometry":
        """Convert a 2-D geometry of the ASTRA Toolbox, whose unit of length is taken for the mm.

        Args:
            proj_geom: Of the type `parallel` or `fanflat`, or their `_vec` forms for a circular scan.
            vol_geom: A square grid of square pixels.
        """
        return cls(**astra_arguments(proj_geom, vol_geom))

    @classmethod
    def from_deepinv(cls, physics: Any, pixel_mm: float | None = None) -> "Geometry":
        """Convert deepinv's `Tomography`, which often turns about a point beside the image's centre.

        Its measurements y are (n, 1, bins, views), so ctuq takes `y[:, 0].mT`.

        Args:
            physics: A `deepinv.physics.Tomography`.
            pixel_mm: The side of a pixel. By default it is the one at which a `Projector` gives the values
                of `physics.A`: 1, or for a normalised operator 1 / `physics.operator_norm`.
        """
        return cls(**deepinv_arguments(physics, pixel_mm))

    def __repr__(self) -> str:
        return f"<Geometry: {self.size} x {self.size} pixels of {self.pixel_mm:g} mm, {self.describe()}>"

    @property
    def views(self) -> int:
        return len(self.angles_degrees)

    @property
    def shape(self) -> tuple[int, int]:
        """The (views, bins) of a sinogram."""
        return self.views, self.bins

    @property
    def field_mm(self) -> float:
        """The side of the image."""
        return self.size * self.pixel_mm

    @property
    def axis_bin_mm(self) -> float:
        """The distance between neighbouring rays where they pass the axis."""
        return self.bin_mm / magnification(self.source_mm, self.detector_mm)

    @property
    def axis_bin_pixels(self) -> float:
        return self.axis_bin_mm / self.pixel_mm

    @property
    def radius_mm(self) -> float:
        """The radius of a circle about the axis that holds the image."""
        return self.field_mm / math.sqrt(2) + math.hypot(*self.offset_mm)

    @property
    def shadow_bins(self) -> float:
        """How many bins from `centre_bin` a ray can still meet the image."""
        return _shadow(self.radius_mm, self.source_mm) / self.axis_bin_mm

    @cached_property
    def arc_degrees(self) -> float:
        """The arc that the views stand for, with half a step beyond the first and the last."""
        return round(
            sum((cell.high - cell.low) / cell.sharers for cell in view_cells(self.angles_degrees)), 3
        )

    @cached_property
    def mirrored(self) -> bool:
        """Whether the second half of the views repeats the first half's rays from the other side."""
        if self.source_mm is not None or self.views % 2 or self.centre_bin != (self.bins - 1) / 2:
            return False
        pairs = zip(self.angles_degrees, self.angles_degrees[self.views // 2 :], strict=False)
        return all(abs((far - near) % 360 - 180) < 1e-6 for near, far in pairs)

    @property
    def distinct_views(self) -> int:
        return self.views // 2 if self.mirrored else self.views

    @property
    def rays_a_bin(self) -> int:
        """A bin that is wider than a pixel is the mean of this many rays."""
        return max(1, math.ceil(self.axis_bin_pixels - _SLACK_PIXELS))

    @property
    def distinct_rays(self) -> int:
        return self.distinct_views * self.bins * self.rays_a_bin

    def with_views(self, views: Iterable[int]) -> "Geometry":
        """Return the geometry with only the views at these indices."""
        indices = [*map(_plain, _plain(views))]
        if not all(type(view) is int and -self.views <= view < self.views for view in indices):
            raise InputError(f"with_views takes indices below {self.views}. Of a mask, give np.flatnonzero.")
        return replace(self, angles_degrees=tuple(self.angles_degrees[view] for view in indices))

    def with_size(self, size: int) -> "Geometry":
        """Return the same rays through the same field, divided into `size` pixels a side."""
        return replace(self, size=size, pixel_mm=self.pixel_mm * (self.size / _count("size", size)))

    def padded(self, pixels: int) -> "Geometry":
        """Add `pixels` rows and columns around the image, `pixels // 2` of them above it and to its left."""
        (right, up), shift_mm = self.offset_mm, pixels % 2 * self.pixel_mm / 2
        return replace(self, size=self.size + pixels, offset_mm=(right + shift_mm, up - shift_mm))

    def turned(self, degrees: float) -> "Geometry":
        """Add `degrees` to every angle. The same sinogram then shows the image turned anticlockwise."""
        offset = complex(*self.offset_mm) * 1j ** (degrees / 90)
        angles = tuple(angle + degrees for angle in self.angles_degrees)
        return replace(self, angles_degrees=angles, offset_mm=(offset.real, offset.imag))

    def in_pixels(self) -> "Geometry":
        """Return the same rays with the pixel as the unit of length, as a study's methods take them."""
        source, detector = (far and far / self.pixel_mm for far in (self.source_mm, self.detector_mm))
        return replace(
            self,
            pixel_mm=1.0,
            bin_mm=self.bin_mm / self.pixel_mm,
            source_mm=source,
            detector_mm=detector,
            offset_mm=(self.offset_mm[0] / self.pixel_mm, self.offset_mm[1] / self.pixel_mm),
        )

    def describe(self) -> str:
        """Name the views and bins, for a message."""
        rays = "parallel" if self.source_mm is None else "fan"
        centred = self.centre_bin == (self.bins - 1) / 2
        bins = "centred bins" if centred else f"bins with the axis at bin {self.centre_bin:g}"
        beside = ", about an axis beside the image's centre" if any(self.offset_mm) else ""
        return (
            f"{self.views} {rays}-beam views over {self.arc_degrees:g} degrees, of {self.bins} {bins}{beside}"
        )


def even_angles(views: int, arc_degrees: float) -> tuple[float, ...]:
    """Return `views` evenly spaced angles from 0, without the end of the arc."""
    return tuple(arc_degrees * view / views for view in range(views))


def magnification(source_mm: float | None, detector_mm: float | None) -> float:
    """Return how much larger an object at the axis appears on the detector."""
    return 1.0 if source_mm is None or detector_mm is None else (source_mm + detector_mm) / source_mm


def to_stored(geometry: Geometry) -> dict[str, Any]:
    """Return the geometry as a study's files hold it: plain data, with lengths in pixels."""
    scaled = geometry.in_pixels()
    stored = {
        "size": scaled.size,
        "angles_degrees": scaled.angles_degrees,
        "bins": scaled.bins,
        "bin_pixels": scaled.bin_mm,
        "centre_bin": scaled.centre_bin,
        "source_pixels": scaled.source_mm,
        "detector_pixels": scaled.detector_mm,
    }
    return stored | ({"offset_pixels": scaled.offset_mm} if any(scaled.offset_mm) else {})


def from_stored(stored: Mapping[str, Any]) -> Geometry:
    """Invert `to_stored`. The pixels of the result have the side 1."""
    return Geometry(
        stored["size"],
        pixel_mm=1.0,
        angles_degrees=stored["angles_degrees"],
        bins=stored["bins"],
        bin_mm=stored["bin_pixels"],
        centre_bin=stored["centre_bin"],
        source_mm=stored.get("source_pixels"),
        detector_mm=stored.get("detector_pixels"),
        offset_mm=stored.get("offset_pixels", (0, 0)),
    )


def _shadow(radius_mm: float, source_mm: float | None) -> float:
    """Return the half width of a centred circle's shadow, on a detector through the axis."""
    return radius_mm if source_mm is None else radius_mm / math.sqrt(1 - (radius_mm / source_mm) ** 2)


def _plain(value: Any) -> Any:
    """Turn a numpy array or a tensor into Python's own numbers and lists."""
    return value.tolist() if hasattr(value, "tolist") else value


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def _numbers(name: str, values: Any) -> tuple[float, ...]:
    listed = _plain(values)
    if isinstance(listed, Iterable) and all(map(_is_number, numbers := [*map(_plain, listed)])):
        return tuple(map(float, numbers))
    raise InputError(f"{name} must be a flat list of finite numbers, not {values!r:.80}.")


def _angles(values: Iterable[float]) -> tuple[float, ...]:
    if not (angles := _numbers("angles_degrees", values)):
        raise InputError("angles_degrees is empty, and a scan needs at least one view.")
    if are_radians(angles):
        raise InputError(
            f"angles_degrees runs from {min(angles):.3g} to {max(angles):.3g}, so it holds radians. "
            "Give degrees, as from np.degrees(angles)."
        )
    return angles


def _count(name: str, value: Any) -> int:
    if not (_is_number(count := _plain(value)) and isinstance(count, int) and count > 0):
        raise InputError(f"{name} must be a whole number above 0, not {value!r:.80}.")
    return int(count)


def _length(name: str, value: Any) -> float:
    if not (_is_number(length := _plain(value)) and length > 0):
        raise InputError(f"{name} must be one length above 0, not {value!r:.80}.")
    return float(length)


def _centre(centre_bin: Any, bins: int) -> float:
    if centre_bin is None:
        return (bins - 1) / 2
    if not (_is_number(_plain(centre_bin)) and -1 <= centre_bin <= bins):
        raise InputError(
            f"centre_bin is {centre_bin!r:.80}, which is off the detector. It is counted from the first bin, "
            f"so the middle is {(bins - 1) / 2:g}."
        )
    return float(centre_bin)


def _fan(source_mm: Any, detector_mm: Any, radius_mm: float) -> tuple[float | None, float | None]:
    if source_mm is None and detector_mm is None:
        return None, None
    if source_mm is None or detector_mm is None:
        raise InputError("A fan needs both source_mm and detector_mm, each from the axis of rotation.")
    if (source_mm := _length("source_mm", source_mm)) <= radius_mm:
        raise InputError(
            f"source_mm is {source_mm:g}, so the source lies inside the image, whose corners are "
            f"{radius_mm:.4g} mm from the axis. Give source_mm, bin_mm and pixel_mm all in mm."
        )
    return source_mm, 0.0 if _plain(detector_mm) == 0 else _length("detector_mm", detector_mm)
