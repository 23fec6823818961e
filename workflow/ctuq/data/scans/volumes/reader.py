"""Axial CT slices from NIfTI, NRRD and MetaImage volumes, on disk or in a zip, in any order of axes."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from ctuq.data.scans.frames import Frame, Scan, check_axial, check_size
from ctuq.data.scans.volumes.formats import Volume, read_metaimage, read_nifti, read_nrrd
from ctuq.data.scans.volumes.mapped_slices import MappedSlices
from ctuq.data.scans.volumes.nifti_writer import is_own_label
from ctuq.data.scans.volumes.staging import staged
from ctuq.io.unusable import Unusable

_READERS = {".mhd": read_metaimage, ".mha": read_metaimage, ".nrrd": read_nrrd, ".nhdr": read_nrrd}
# Ratios of the longer side to the shorter: up to which pixels are square, and from which a plane is a strip.
_SQUARE, _STRIP = 1.01, 3.0


def read_header(header: Path, pixels: Path) -> Volume:
    """Of the two paths that `staged` gives."""
    return _READERS.get(header.suffix, read_nifti)(header, pixels)


def open_volume(root: Path, file: str) -> Scan:
    with staged(root, file) as (header, pixels):
        volume = read_header(header, pixels)
        axes = _checked_axes(volume)
        stored = MappedSlices(volume.voxels(), axes)
    return Scan(
        "", "", len(stored), partial(_read_frame, volume, stored, volume.steps[axes]), notice=volume.notice
    )


def _checked_axes(volume: Volume) -> list[int]:
    """The axes of columns, rows and slices. Raises Unusable unless the header is an axial scan's."""
    shape = volume.shape
    if any(map(is_own_label, volume.labels)):
        raise Unusable("not a scan: a map that ctuq wrote")
    if len(shape) < 3 or any(size != 1 for size in shape[3:]):
        raise Unusable(f"not a CT volume: its shape is {' x '.join(map(str, shape))}, in place of three axes")
    if volume.dtype.kind not in "iuf":
        raise Unusable("not a CT volume: its voxels are colours or complex numbers")
    if not np.isfinite(volume.steps).all() or (shape[2] > 1 and np.linalg.det(volume.steps) == 0):
        raise Unusable("invalid geometry: the spacing or orientation is zero or not a number")
    slice_axis = _slice_axis(np.array(shape[:3]), volume.steps)
    axes = [*(axis for axis in range(3) if axis != slice_axis), slice_axis]
    cols, rows, frames = (shape[axis] for axis in axes)
    check_size(rows, cols, frames, volume.dtype.itemsize)
    check_axial(*volume.steps[axes[:2]])
    return axes


def _slice_axis(shape: np.ndarray, steps: np.ndarray) -> int:
    """The axis along which the slices were stacked: the one from foot to head, unless it is a reformat.

    Tools reorder axes freely, but scanners make square pixels, so the spacing tells the slices' plane.
    """
    if shape[2] <= 1 or shape.min() < 1:
        return 2
    spacing_mm = np.linalg.norm(steps, axis=1)
    upward = int(np.argmax(np.abs(steps[:, 2]) / spacing_mm))
    pixel_aspect = _aspects(spacing_mm)
    squarest = int(pixel_aspect.argmin())
    other_is_squarer = pixel_aspect[upward] > _SQUARE * pixel_aspect[squarest]
    if upward == 2:  # the usual order, where oblong pixels alone prove nothing
        is_reformat = other_is_squarer and pixel_aspect[squarest] <= _SQUARE and shape.argmin() == squarest
        return squarest if is_reformat else 2
    if other_is_squarer:
        return squarest
    # Of cubic voxels, only the matrix tells.
    square_as_stored = pixel_aspect.max() <= _SQUARE and shape[0] == shape[1] != shape[2]
    return 2 if square_as_stored or _aspects(shape * spacing_mm)[upward] > _STRIP else upward


def _aspects(lengths: np.ndarray) -> np.ndarray:
    """For each axis, the ratio of the longer to the shorter of the other two `lengths`."""
    ratios = np.roll(lengths, 1) / np.roll(lengths, 2)
    return np.maximum(ratios, 1 / ratios)


def _read_frame(volume: Volume, stored: MappedSlices, steps: np.ndarray, index: int) -> Frame:
    with np.errstate(over="ignore", invalid="ignore"):  # such a slice is then skipped as not finite
        values = (np.asarray(stored[index], np.float64) * volume.slope + volume.intercept).astype(np.float32)
    frame = Frame(values, volume.origin + index * steps[2], steps[0], steps[1])
    return replace(frame, thickness_mm=abs(float(steps[2] @ frame.normal)) or None)
