"""Measurements on disk with their own rays, and whether a measurement's rays are among recorded ones."""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from ctuq.data.sinograms.averaging import along_arc
from ctuq.io.records import Record, record_writer
from ctuq.physics.beam import Beam

# A scanner repeats its angles, its centre in bins, and its fan's shape to within these.
_DEGREES, _BINS, _SHARE = 0.2, 0.5, 0.01
# The field is chosen for each object, so one scanner's bins cover up to this many times more or fewer pixels.
_ZOOM = 1.5
# What rounding leaves of a difference, in degrees, bins or shares.
_ROUNDING = 1e-3


def write_measured(path: Path, beams: Sequence[Beam], records: Sequence[Record]) -> None:
    """Records have one shape, so each `sinogram` is stored as padded `readings` beside its `beam`."""
    specs = np.array([json.dumps(_spec(beam)).encode() for beam in beams])
    most = max(record["sinogram"].size for record in records)
    with record_writer(path, len(records)) as append:
        for index, record in enumerate(map(dict, records)):
            readings = record.pop("sinogram").ravel()
            append(
                record | {"readings": np.pad(readings, (0, most - readings.size)), "beam": specs[index, ...]}
            )


def read_measured(stored: Record) -> tuple[Beam, Record]:
    """One of the records of `write_measured`, as it was given."""
    record = dict(stored)
    beam = Beam(**json.loads(bytes(record.pop("beam"))))
    return beam, record | {"sinogram": record.pop("readings")[: beam.views * beam.bins].reshape(beam.shape)}


def record_beams(beams: Iterable[Beam], any_start: bool = False) -> dict[str, Any]:
    """With `any_start` the objects have no upright side, so an arc is the same wherever it starts."""
    kept: list[Beam] = []
    for beam in beams:
        if not any(_alike(beam, one, any_start) and _zoom(beam, one) < 1 + _SHARE for one in kept):
            kept.append(beam)
    return {"any_start": any_start, "beams": [*map(_spec, kept)]}


def recorded_beams(record: Mapping[str, Any]) -> list[Beam]:
    return [Beam(**spec) for spec in record["beams"]]


def is_recorded(beam: Beam, record: Mapping[str, Any]) -> bool:
    """Whether `beam` is one of the measurements of `record`. The order of the views does not matter."""
    others = recorded_beams(record)
    return any(_alike(beam, one, record["any_start"]) and _zoom(beam, one) <= _ZOOM for one in others)


def view_order(beam: Beam, own: Beam) -> np.ndarray | None:
    """If `beam` has exactly the rays of `own`: for each view of `own`, which of `beam` it is."""
    if not (_same_detector(beam, own, _ROUNDING, _ROUNDING) and _zoom(beam, own) < 1 + _ROUNDING):
        return None
    return _matched(np.array(beam.angles_degrees), np.array(own.angles_degrees), _ROUNDING)


def _spec(beam: Beam) -> dict[str, Any]:
    return {key: value for key, value in asdict(beam).items() if key not in ("views", "arc_degrees")}


def _alike(beam: Beam, other: Beam, any_start: bool) -> bool:
    if not _same_detector(beam, other, _BINS, _SHARE):
        return False
    first, second = (
        along_arc(one.angles_degrees)[0] if any_start else np.array(one.angles_degrees)
        for one in (beam, other)
    )
    return _matched(first, second, _DEGREES) is not None


def _same_detector(beam: Beam, other: Beam, bins: float, share: float) -> bool:
    """But for its size in pixels. A flat fan's shape is its pitch at the axis over the source's distance."""
    fans = (one.axis_bin_pixels / (one.source_pixels or math.inf) for one in (beam, other))
    return (
        (beam.size, beam.shape) == (other.size, other.shape)
        and abs(beam.centre_bin - other.centre_bin) <= bins
        and math.isclose(*fans, rel_tol=share)
    )


def _zoom(beam: Beam, other: Beam) -> float:
    return max(beam.axis_bin_pixels / other.axis_bin_pixels, other.axis_bin_pixels / beam.axis_bin_pixels)


def _matched(angles: np.ndarray, wanted: np.ndarray, degrees: float) -> np.ndarray | None:
    """For each of `wanted`, its own index into as many `angles`, if all are within `degrees`."""
    apart = np.abs((angles - wanted[:, None] + 180) % 360 - 180)
    order = apart.argmin(1)
    return order if apart.min(1).max() <= degrees and len(set(order)) == len(order) else None
