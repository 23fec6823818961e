"""Measurements on disk with their own rays, and whether a measurement's rays are among recorded ones."""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ctuq.data.sinograms.averaging import along_arc
from ctuq.io.records import Record, record_writer
from ctuq.physics.geometry import Geometry, from_stored, to_stored

# A scanner repeats its angles, its centre in bins, and its fan's shape to within these.
_DEGREES, _BINS, _SHARE = 0.2, 0.5, 0.01
# The images' centres must lie this close to one another.
_PIXELS = 0.1
# The field is chosen for each object, so one scanner's bins cover up to this many times more or fewer pixels.
_ZOOM = 1.5
# What rounding leaves of a difference, in degrees, bins or shares.
_ROUNDING = 1e-3


def write_measured(path: Path, geometries: Sequence[Geometry], records: Sequence[Record]) -> None:
    """Store each `sinogram` as padded `readings` beside its geometry, since records have one shape."""
    specs = np.array([json.dumps(to_stored(geometry)).encode() for geometry in geometries])
    most = max(record["sinogram"].size for record in records)
    with record_writer(path, len(records)) as append:
        for index, record in enumerate(map(dict, records)):
            readings = record.pop("sinogram").ravel()
            append(
                record | {"readings": np.pad(readings, (0, most - readings.size)), "beam": specs[index, ...]}
            )


def read_measured(stored: Record) -> tuple[Geometry, Record]:
    """Return one of the records of `write_measured` as it was given."""
    record = dict(stored)
    geometry = from_stored(json.loads(bytes(record.pop("beam"))))
    return geometry, record | {
        "sinogram": record.pop("readings")[: geometry.views * geometry.bins].reshape(geometry.shape)
    }


def record_geometries(geometries: Iterable[Geometry], any_start: bool = False) -> dict[str, Any]:
    """List the different ones as plain data. With `any_start`, an arc is the same wherever it starts."""
    kept: list[Geometry] = []
    for geometry in geometries:
        if not any(_alike(geometry, one, any_start) and _zoom(geometry, one) < 1 + _SHARE for one in kept):
            kept.append(geometry)
    return {"any_start": any_start, "beams": [*map(to_stored, kept)]}


def recorded_geometries(record: Mapping[str, Any]) -> list[Geometry]:
    return [from_stored(stored) for stored in record["beams"]]


def is_recorded(geometry: Geometry, record: Mapping[str, Any]) -> bool:
    """Say whether `geometry` is one of those in `record`, with its views in any order."""
    others = recorded_geometries(record)
    return any(_alike(geometry, one, record["any_start"]) and _zoom(geometry, one) <= _ZOOM for one in others)


def view_order(geometry: Geometry, own: Geometry) -> np.ndarray | None:
    """Return the index in `geometry` of each view of `own`, if the two have exactly the same rays."""
    if not (_same_detector(geometry, own, _ROUNDING, _ROUNDING) and _zoom(geometry, own) < 1 + _ROUNDING):
        return None
    return _matched(np.array(geometry.angles_degrees), np.array(own.angles_degrees), _ROUNDING)


def _alike(geometry: Geometry, other: Geometry, any_start: bool) -> bool:
    if not _same_detector(geometry, other, _BINS, _SHARE):
        return False
    first, second = (
        along_arc(one.angles_degrees)[0] if any_start else np.array(one.angles_degrees)
        for one in (geometry, other)
    )
    return _matched(first, second, _DEGREES) is not None


def _same_detector(geometry: Geometry, other: Geometry, bins: float, share: float) -> bool:
    """Compare all but the pitch in pixels. A fan's shape is its pitch at the axis over `source_mm`."""
    fans = (one.axis_bin_mm / (one.source_mm or math.inf) for one in (geometry, other))
    return (
        (geometry.size, geometry.shape) == (other.size, other.shape)
        and abs(geometry.centre_bin - other.centre_bin) <= bins
        and math.isclose(*fans, rel_tol=share)
        and math.dist(*(one.in_pixels().offset_mm for one in (geometry, other))) <= min(bins, _PIXELS)
    )


def _zoom(geometry: Geometry, other: Geometry) -> float:
    return max(
        geometry.axis_bin_pixels / other.axis_bin_pixels, other.axis_bin_pixels / geometry.axis_bin_pixels
    )


def _matched(angles: np.ndarray, wanted: np.ndarray, degrees: float) -> np.ndarray | None:
    """Give each of `wanted` its own index into as many `angles`, if all are within `degrees`."""
    apart = np.abs((angles - wanted[:, None] + 180) % 360 - 180)
    order = apart.argmin(1)
    return order if apart.min(1).max() <= degrees and len(set(order)) == len(order) else None
