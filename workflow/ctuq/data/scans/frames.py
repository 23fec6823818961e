"""A slice with its place in the patient, as readers deliver it and as writers take it.

Positions are in DICOM's patient coordinates (LPS, mm): x to the patient's left, y to the back, z to the head.
"""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import IO, NamedTuple

import numpy as np

from ctuq.io.unusable import Unusable

MAX_SIDE = 4096
MAX_FRAMES = 20_000
MAX_BYTES = 2 * 2**30
# Gantries tilt by up to 30 degrees.
MAX_TILT_DEGREES = 31.0


class SourceImage(NamedTuple):
    """The UIDs by which DICOM refers to a slice. `frame` counts from 1, and is None in a classic file."""

    series_uid: str
    class_uid: str
    instance_uid: str
    frame: int | None


@dataclass(frozen=True)
class Frame:
    """A slice as stored. The centre of values[row, col] is at origin + col × col_step + row × row_step.

    `values` are in the file's own unit. `padding` marks those that the header declares to be no image.
    `thickness_mm` and `source` are None unless the header states them.
    """

    values: np.ndarray
    origin: np.ndarray
    col_step: np.ndarray
    row_step: np.ndarray
    padding: np.ndarray | None = None
    thickness_mm: float | None = None
    source: SourceImage | None = None

    @property
    def spacing_mm(self) -> np.ndarray:
        """Return the distances between rows and between columns."""
        return np.linalg.norm([self.row_step, self.col_step], axis=1)

    @property
    def normal(self) -> np.ndarray:
        normal = np.cross(self.col_step, self.row_step)
        return normal / np.linalg.norm(normal)

    @property
    def z(self) -> float:
        """Return the position along the normal."""
        return float(self.origin @ self.normal)

    @property
    def digest(self) -> str:
        # Adding zero turns -0.0, which has other bytes, into 0.0.
        values = np.ascontiguousarray(self.values + 0.0, "<f4")
        return hashlib.sha256(repr(values.shape).encode() + values.tobytes()).hexdigest()[:16]


@dataclass(frozen=True)
class Scan:
    """An open file. `read(i)` gives frame i as it is stored, for i below `frames`. Each has `frame_pixels`.

    `patient` and `series` are empty if the header has no id. `notice` is what the user should know about a
    file that is used all the same. For DICOM, `clues(i)` tells whose frame i is, and when it was taken.
    """

    patient: str
    series: str
    frames: int
    frame_pixels: int
    read: Callable[[int], Frame]
    study_uid: str = ""
    frame_of_reference_uid: str = ""
    notice: str = ""
    clues: Callable[[int], dict[str, str]] | None = None


@dataclass(frozen=True)
class Slice:
    """A square slice. image[row, col] is centred at origin + pixel_mm × (col, row) @ direction.

    `image` is float32 (size, size), `origin` is (3,) in LPS mm and `direction` is (2, 3).
    `patient` and `series` are the index's. The UIDs are empty unless the source is DICOM.
    `fine` is the same field on the finer grid that a scan is simulated from, if one was asked for.
    `thickness_mm` and `source` are as in Frame.
    """

    image: np.ndarray
    pixel_mm: float
    origin: np.ndarray
    direction: np.ndarray
    patient: str = ""
    series: str = ""
    study_uid: str = ""
    frame_of_reference_uid: str = ""
    fine: np.ndarray | None = None
    thickness_mm: float | None = None
    source: SourceImage | None = None


class Plane(NamedTuple):
    """One slice of a map that waits to be written. Its float32 pixels lie in `spool`, from `offset` on."""

    place: Slice
    shape: tuple[int, ...]
    comment: str
    spool: IO[bytes]
    offset: int

    @property
    def axes(self) -> np.ndarray:
        """Return the nearest orthonormal axes as rows, which rounded headers miss a little."""
        left, _, right = np.linalg.svd(np.vstack([self.place.direction, np.cross(*self.place.direction)]))
        return left @ right

    def read(self) -> np.ndarray:
        self.spool.seek(self.offset)
        return np.ndarray(self.shape, np.float32, self.spool.read(4 * self.shape[0] * self.shape[1]))


def check_size(rows: int, cols: int, frames: int, bytes_per_pixel: int) -> None:
    """Refuse a header before any memory is taken for its pixels."""
    claim = f"the header claims {cols} x {rows} x {frames} pixels"
    if min(rows, cols) < 2 or frames < 1:
        raise Unusable(f"not an image: {claim}")
    size = rows * cols * frames * bytes_per_pixel
    if max(rows, cols) > MAX_SIDE or frames > MAX_FRAMES or size > MAX_BYTES:
        raise Unusable(
            f"too large: {claim}; the limit is {MAX_SIDE} a side, "
            f"{MAX_FRAMES} slices and {MAX_BYTES // 2**30} GiB a file"
        )


def check_axial(col_step: np.ndarray, row_step: np.ndarray) -> None:
    lengths = np.linalg.norm([col_step, row_step], axis=1)
    if not (np.isfinite(lengths).all() and lengths.min() > 0):
        raise Unusable("invalid geometry: the pixel spacing or orientation is zero or not a number")
    if abs(col_step @ row_step) > 0.01 * lengths.prod():
        raise Unusable("invalid geometry: rows and columns are not at right angles")
    normal = np.abs(np.cross(col_step, row_step)) / lengths.prod()
    if normal[2] < np.cos(np.radians(MAX_TILT_DEGREES)):
        plane = ("sagittal", "coronal")[normal[:2].argmax()] if normal[2] < 0.5 else "oblique"
        raise Unusable(f"not axial: the slice is {plane}")


def upright(frame: Frame) -> Frame:
    """Turn `frame` so that the back is at the bottom and the patient's left on the right."""
    values, origin, col_step, row_step = frame.values, frame.origin, frame.col_step, frame.row_step
    if abs(col_step[1]) > abs(col_step[0]):
        values, col_step, row_step = values.T, row_step, col_step
    if col_step[0] < 0:
        values, origin, col_step = values[:, ::-1], origin + (values.shape[1] - 1) * col_step, -col_step
    if row_step[1] < 0:
        values, origin, row_step = values[::-1], origin + (values.shape[0] - 1) * row_step, -row_step
    values = np.ascontiguousarray(values)
    return replace(frame, values=values, origin=origin, col_step=col_step, row_step=row_step, padding=None)
