"""Raw tomography in the Data Exchange layout of HDF5: a parallel beam, with one slice a detector row."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np

from ctuq.io.arrays import MAX_PIECE_BYTES, Stack
from ctuq.io.projections.counts import dead_pixels, line_integrals, lost_readings
from ctuq.io.projections.exchange_metadata import stated_angles, stated_centre, stated_pitch
from ctuq.io.projections.hdf5 import dataset_at, opened
from ctuq.io.projections.stated import ATTENUATION, Projections, as_text, check_sinograms
from ctuq.io.unusable import Unusable

# Readings that are held at once. Files are mostly chunked by view, so each block costs a pass over the file.
BLOCK_READINGS = 2**26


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


@dataclass(frozen=True)
class _Scan:
    path: Path
    data: _Frames
    flats: _Frames
    darks: _Frames | None

    @property
    def rows_at_once(self) -> int:
        frames = max(one.length("t") for one in (self.data, self.flats, self.darks) if one)
        return max(BLOCK_READINGS // (frames * self.data.length("x")), 1)

    def rows(self, start: int, count: int) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Each row's counts (views, bins), and its mean flat and dark fields (bins,)."""
        rows = slice(start, start + count)
        with opened(self.path) as file, np.errstate(all="ignore"):
            flat = self.flats.read(file, rows).mean(axis=1, dtype=np.float64)
            dark = self.darks.read(file, rows).mean(axis=1, dtype=np.float64) if self.darks else 0 * flat
            return zip(self.data.read(file, rows), flat, dark, strict=True)

    def sinogram(self, row: int) -> np.ndarray:
        return line_integrals(*next(self.rows(row, 1)))

    def read(self, axes: int) -> Iterator[np.ndarray]:
        total, step = self.data.length("y"), self.rows_at_once
        sinograms = (
            line_integrals(*row) for start in range(0, total, step) for row in self.rows(start, step)
        )
        if axes == 2:
            return sinograms
        if total * self.data.length("t") * self.data.length("x") * 4 > MAX_PIECE_BYTES:
            raise Unusable("too large: its sinograms would be read at once, and the limit is 1 GiB")
        return Stack.of(np.stack(list(sinograms))).read(axes)


def read_data_exchange(path: Path) -> Projections:
    notes: list[str] = []
    with opened(path) as file:
        scan = _open_scan(path, file, notes)
        rows, views, bins = shape = tuple(map(scan.data.length, "ytx"))
        angles = stated_angles(file, views, notes)
        bin_mm = stated_pitch(file, "x", notes)
        slice_mm = stated_pitch(file, "y", []) or bin_mm
        centre = stated_centre(file, bins, notes)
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
        notes=(*notes, *_repairs(scan)),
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
    flats, darks = (_field(file, f"/exchange/data_{name}", counts) for name in ("white", "dark"))
    if flats is None:
        raise Unusable(
            "incomplete: it has no flat fields in /exchange/data_white; add them, or save corrected line "
            'integrals with np.savez(path, sinogram=..., angles_degrees=..., units="attenuation")'
        )
    if darks is None:
        notes.append("it has no /exchange/data_dark, so the dark field is taken as 0")
    return _Scan(path, counts, flats, darks)


def _field(file: h5py.File, name: str, counts: _Frames) -> _Frames | None:
    if (dataset := dataset_at(file, name)) is None:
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


def _repairs(scan: _Scan) -> Iterator[str]:
    """What `line_integrals` fills in. Of a large file, only the middle rows are counted."""
    total = scan.data.length("y")
    count = min(max(scan.rows_at_once // 4, 1), total)
    dead = lost = 0
    for counts, flat, dark in scan.rows((total - count) // 2, count):
        gaps = dead_pixels(flat, dark)
        dead += int(gaps.sum())
        lost += int((lost_readings(counts, dark) & ~gaps).sum())
    if dead > count * scan.data.length("x") / 2:
        raise Unusable(
            "wrong flat fields: in most pixels /exchange/data_white is no brighter than the dark field; the "
            "two may be swapped, or the beam was off"
        )
    if dead or lost:
        where = f" in the middle {count} of its {total} rows" if count < total else ""
        yield (
            f"filled in from their neighbours{where}: dead pixels ({dead:,}), and readings at or below the "
            f"dark field ({lost:,})"
        )
