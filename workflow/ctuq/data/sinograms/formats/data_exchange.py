"""Raw tomography in the Data Exchange layout of HDF5: a parallel beam, with one slice a detector row."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import h5py
import numpy as np

from ctuq.data.sinograms.formats.counts import Row, normalise
from ctuq.data.sinograms.formats.exchange_metadata import (
    stated_angles,
    stated_centre,
    stated_field,
    stated_pitch,
)
from ctuq.data.sinograms.formats.hdf5 import dataset_at, opened
from ctuq.data.sinograms.formats.stated import ATTENUATION, MAX_VIEWS, Projections, as_text, check_sinograms
from ctuq.io.arrays import Stack
from ctuq.io.unusable import Unusable
from ctuq.physics.air import air_levels, without_air
from ctuq.physics.noise_floor import noise_sigma

# Readings that are held at once. Files are mostly chunked by view, so each block costs a pass over the file.
BLOCK_READINGS = 2**26
# The flux and the notes come from at most this many rows, spread over the detector.
_SURVEYED_ROWS = 16
# A smaller change of flux is corrected without a note.
_NOTED_FLUX = 0.02
# Air that reads more than this in every view may be an object that covers the detector.
_DOUBTFUL_FLUX = 0.1


@dataclass(frozen=True)
class _Frames:
    """A dataset seen as (rows, frames, bins). `axes` has a letter for each stored axis: y, t or x."""

    name: str
    axes: str
    shape: tuple[int, ...]

    def length(self, axis: str) -> int:
        return self.shape[self.axes.index(axis)] if axis in self.axes else 1

    def read(self, file: h5py.File, rows: slice) -> np.ndarray:
        block = file[self.name][tuple(rows if axis == "y" else slice(None) for axis in self.axes)]
        axes = self.axes + "".join(axis for axis in "yt" if axis not in self.axes)
        return block.reshape(*block.shape, *[1] * (3 - block.ndim)).transpose([axes.index(a) for a in "ytx"])


@dataclass(frozen=True, eq=False)
class _Scan:
    """A file's raw counts. A flat or dark field is frames or a constant. `air` is from `air_levels`."""

    path: Path
    data: _Frames
    flats: _Frames | float
    darks: _Frames | float
    air: np.ndarray | None = None

    @property
    def rows_at_once(self) -> int:
        stacks = (one for one in (self.data, self.flats, self.darks) if isinstance(one, _Frames))
        return max(BLOCK_READINGS // (max(one.length("t") for one in stacks) * self.data.length("x")), 1)

    def rows(self, rows: slice) -> Iterator[Row]:
        with opened(self.path) as file:
            counts = self.data.read(file, rows)
            flats, darks = (
                one.read(file, rows) if isinstance(one, _Frames) else np.full(counts[:, :1].shape, one)
                for one in (self.flats, self.darks)
            )
        return map(normalise, counts, flats, darks)

    def survey(self) -> list[Row]:
        total = self.data.length("y")
        step = -(-total // min(max(self.rows_at_once // 4, 1), _SURVEYED_ROWS))
        return list(self.rows(slice(step // 2, total, step)))

    def sinogram(self, row: int) -> np.ndarray:
        return without_air(next(self.rows(slice(row, row + 1))).sinogram, self.air)

    def read(self, axes: int) -> Iterator[np.ndarray]:
        total, step = self.data.length("y"), self.rows_at_once
        blocks = (self.rows(slice(start, start + step)) for start in range(0, total, step))
        sinograms = (without_air(row.sinogram, self.air) for block in blocks for row in block)
        return sinograms if axes == 2 else Stack.of(np.stack(list(sinograms))).read(axes)


def read_data_exchange(path: Path) -> Projections:
    notes: list[str] = []
    with opened(path) as file:
        scan = _open_scan(path, file, notes)
        rows, views, bins = shape = tuple(map(scan.data.length, "ytx"))
        angles = stated_angles(file, views, notes)
        bin_mm, slice_mm = stated_pitch(file, notes)
        centre = stated_centre(file, bins, notes)
    surveyed = [row for row in scan.survey() if row.dead.mean() <= 0.5]
    if not surveyed:
        raise Unusable(
            "wrong flat fields: in most pixels /exchange/data_white is saturated, or hardly brighter than "
            "the dark field; the two may be swapped, or the beam was off"
        )
    scan = replace(scan, air=air_levels(row.sinogram for row in surveyed))
    return Projections(
        # The datasets' own inflation was checked as they were opened.
        Stack("/exchange/data", shape, np.dtype(np.float32), 4 * rows * views * bins, scan.read),
        angles,
        bin_mm=bin_mm,
        centre_bin=centre,
        slice_mm=slice_mm,
        native_size=bins,
        units=ATTENUATION,
        find_centre=centre is None,
        notes=(*notes, *_repairs(surveyed, rows), *_flux_change(scan.air, surveyed[0].sinogram)),
        seek=scan.sinogram,
    )


def _open_scan(path: Path, file: h5py.File, notes: list[str]) -> _Scan:
    if (data := dataset_at(file, "/exchange/data")) is None:
        raise Unusable(
            f"not a scan: it holds [{', '.join(map(str, file)):.200}], and an HDF5 file must hold "
            "/exchange/data, as in the Data Exchange layout"
        )
    counts = _frames(data, "/exchange/data", {3: "tyx", 2: "tx"})
    check_sinograms(tuple(map(counts.length, "ytx")), data.dtype)
    flats = _field(file, "/exchange/data_white", counts) or stated_field(file, "flat", notes)
    darks = _field(file, "/exchange/data_dark", counts) or stated_field(file, "dark", notes)
    if flats is None:
        raise Unusable(
            "incomplete: it has no flat fields in /exchange/data_white, or only blank ones; add them, or "
            "save corrected line integrals with np.savez(path, sinogram=..., angles_degrees=..., "
            'units="attenuation")'
        )
    if darks is None:
        notes.append("its dark field is taken as 0, since /exchange/data_dark is missing or blank")
    return _Scan(path, counts, flats, darks or 0.0)


def _field(file: h5py.File, name: str, counts: _Frames) -> _Frames | None:
    """Return the flat or dark frames, or None. areaDetector writes zeros where it took none."""
    if (dataset := dataset_at(file, name)) is None or _is_blank(dataset):
        return None
    frames = _frames(dataset, name, {3: "tyx", 2: "yx" if "y" in counts.axes else "tx", 1: "x"})
    own, wanted = ([one.length(axis) for axis in "yx"] for one in (frames, counts))
    if own != wanted:
        raise Unusable(
            f"wrong shape: the frames of {name} have {own[0]} rows of {own[1]} pixels, and those of "
            f"{counts.name} {wanted[0]} of {wanted[1]}; crop them alike, or correct their axes attributes"
        )
    check_sinograms(tuple(map(frames.length, "ytx")), dataset.dtype)
    return frames


def _is_blank(dataset: h5py.Dataset) -> bool:
    if dataset.dtype.kind not in "uif" or not dataset.ndim or len(dataset) > MAX_VIEWS:
        return False
    return not any(np.nan_to_num(frame).any() for frame in dataset)


def _frames(dataset: h5py.Dataset, name: str, defaults: dict[int, str]) -> _Frames:
    if dataset.ndim not in defaults:
        raise Unusable(f"wrong shape: {name} is {dataset.shape}, and must be (views, rows, bins)")
    axes = defaults[dataset.ndim]
    if stated := as_text(dataset.attrs.get("axes")):
        names = [part.strip() for part in stated.split(":")]
        axes = "".join("t" if part.startswith("theta") else part for part in names)
        if dataset.ndim < len(axes):  # a writer's fixed attribute, on a single frame or row
            axes = "".join(axis for axis in axes if axis in defaults[dataset.ndim])
        if len(axes) != dataset.ndim or sorted(axes) not in map(list, ("txy", "tx", "xy", "x")):
            raise Unusable(
                f"not projections: the axes attribute of {name} is {stated[:40]!r}, and must name theta, y "
                'and x in the order of its axes, such as "theta:y:x"'
            )
    return _Frames(name, axes, dataset.shape)


def _repairs(surveyed: list[Row], total: int) -> Iterator[str]:
    """Say what `normalise` left out or filled in, in the `surveyed` rows of the file's `total`."""
    for kind, masks in {
        "blank views of /exchange/data": [row.blank_views for row in surveyed],
        "faulty frames of /exchange/data_white": [row.bad_flats for row in surveyed],
        "faulty frames of /exchange/data_dark": [row.bad_darks for row in surveyed],
    }.items():
        if len(frames := np.flatnonzero(np.any(masks, axis=0))):
            yield f"{kind} are left out, counted from 0: {_as_ranges(frames)}"
    where = f" in {len(surveyed)} of its {total} rows" if len(surveyed) < total else ""
    dead, lost = sum(row.dead.sum() for row in surveyed), sum(row.lost.sum() for row in surveyed)
    if dead or lost:
        yield (
            f"filled in from their neighbours{where}: dead pixels ({dead:,}), and readings that are "
            f"saturated, NaN, or at or below the dark field ({lost:,})"
        )
    if outliers := sum(row.outliers for row in surveyed):
        yield f"left out of the flat and dark fields{where}: saturated, NaN or outlying pixels ({outliers:,})"
    if guessed := sum((row.unknown_flat & ~row.dead).sum() for row in surveyed):
        yield (
            f"every flat frame is saturated or NaN in runs of neighbouring pixels{where} ({guessed:,}), so "
            "the flat field is estimated there, and values may be biased"
        )


def _flux_change(air: np.ndarray | None, sinogram: np.ndarray) -> Iterator[str]:
    if air is not None and np.abs(air).max() > _NOTED_FLUX + noise_sigma(sinogram):
        yield (
            f"the air beside the object shows {np.exp(-air.max()):.0%} to {np.exp(-air.min()):.0%} of the "
            "flat field's flux, and each view is corrected for that"
        )
        if air.min() > _DOUBTFUL_FLUX:
            yield "no view has the full flux; if that air is a wide, even object, all values are too low"


def _as_ranges(numbers: np.ndarray, most: int = 12) -> str:
    """Write rising numbers as in "3, 10 to 14"."""
    runs = np.split(numbers, np.flatnonzero(np.diff(numbers) > 1) + 1)
    listed = ", ".join(f"{run[0]} to {run[-1]}" if len(run) > 1 else str(run[0]) for run in runs[:most])
    return f"{listed} and {sum(map(len, runs[most:])):,} more" if runs[most:] else listed
