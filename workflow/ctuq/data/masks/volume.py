"""Read label maps, in which 0 is no region, and resample them from a volume's grid to a slice's."""

from pathlib import Path

import numpy as np
from scipy import ndimage

from ctuq.data.scans.frames import Slice, check_size
from ctuq.data.scans.volumes.headers import read_header
from ctuq.io.unusable import Unusable

MOST_REGIONS, LARGEST_LABEL = 1000, 65_535
# Slices that are further apart than a scanner's thickest have a gap between them, which no region spans.
_NEIGHBOURS_MM = 10.0
_SUBPIXELS = 4
# How far the rounding of floats may have moved a label from its whole number.
_ROUNDING = 0.001
# How far a mask's volume may reach past the scan's field, as a share of that field's side.
_OVERHANG = 0.1


def labels_of(covers: np.ndarray) -> np.ndarray:
    """Turn the share (regions, H, W) of each pixel that each region covers into labels from 1.

    A region has the pixels that it covers at least half as much as its best one, so none is lost.
    """
    inside = (covers > 0) & (covers >= covers.max((1, 2), keepdims=True) / 2)
    return np.where(inside.any(0), (covers * inside).argmax(0) + 1, 0).astype(np.uint16)


def checked_labels(stored: np.ndarray, slope: float = 1.0, intercept: float = 0.0) -> np.ndarray:
    """Return the labels slope × `stored` + intercept as uint16. Raises Unusable if they are no label map."""
    if stored.dtype.kind not in "buif":
        raise Unusable(f"its values are of the type {stored.dtype}, and not numbers")
    tolerance = _ROUNDING
    if stored.dtype.kind != "f" and abs(slope) < 1:
        # nibabel spreads floats over the range of an integer type, which moves each by up to half a step.
        tolerance = min(_ROUNDING + abs(slope) / 2, 0.5 - _ROUNDING)
    labels = np.empty(stored.shape, np.uint16)
    for plane, result in zip(np.atleast_2d(stored), np.atleast_2d(labels), strict=True):
        values = plane.astype(float) * slope + intercept
        whole = np.rint(values).clip(0, LARGEST_LABEL)
        if len(wrong := values[~(np.abs(values - whole) <= tolerance)]):
            raise Unusable(
                f"its values must be whole numbers from 0, for no region, to {LARGEST_LABEL:,}, but one is "
                f"{wrong[0]:.9g}; threshold a map of probabilities first"
            )
        result[:] = whole
    if not labels.any():
        raise Unusable("it marks 0 regions, since every value is 0")
    return labels


def are_neighbours(apart_mm: np.ndarray) -> np.ndarray:
    """Return whether slices at these distances can share a region. Headers round their positions."""
    return np.round(np.abs(apart_mm), 1) <= _NEIGHBOURS_MM


def connected_parts(labels: np.ndarray, neighbours: np.ndarray) -> tuple[np.ndarray, list[int]]:
    """Number the connected parts of each of the (n, H, W) `labels`, from 1. Also return each part's label.

    Pixels connect by a side or a corner, and slice k to slice k + 1 only if `neighbours[k]`.
    Raises Unusable as soon as there are more than MOST_REGIONS parts.
    """
    parts, gaps = np.zeros(labels.shape, np.uint16), np.flatnonzero(~neighbours) + 1
    owners: list[int] = []
    for run, numbered in zip(np.split(labels, gaps), np.split(parts, gaps), strict=True):
        for label, box in enumerate(ndimage.find_objects(run), start=1):
            if box is None:
                continue
            inside = run[box] == label
            # One empty slice keeps parts apart as well as many do, and takes less time.
            marked = inside.any((1, 2))
            found, count = ndimage.label(inside[marked | np.roll(marked, 1)], np.ones((3, 3, 3)))
            if len(owners) + count > MOST_REGIONS:
                raise Unusable(
                    f"it marks more than {MOST_REGIONS:,} regions in one series, counting each connected "
                    "part of a label; remove its specks, or measure fewer regions at a time"
                )
            numbered[box][inside] = found[found > 0] + len(owners)
            owners += [label] * count
    return parts, owners


class MaskVolume:
    """A NIfTI, NRRD or MetaImage mask on any grid, split into connected parts there. Raises Unusable.

    Attributes:
        labels: The label of each part. The parts are numbered from 1.
        notice: What the user should know about the file, or "".
    """

    def __init__(self, path: Path) -> None:
        volume = read_header(path.parent, path.name)
        if not volume.has_three_axes:
            shape = " x ".join(map(str, volume.shape))
            raise Unusable(f"its shape is {shape}, in place of three axes; save it as one label map")
        rows, columns, frames = sorted(volume.shape[:3], reverse=True)
        check_size(rows, columns, frames, volume.dtype.itemsize)
        labels = checked_labels(volume.voxels().T, volume.slope, volume.intercept).T
        steps = volume.steps.copy()
        if volume.shape[2] == 1 and not steps[2].any():  # a single slice may have no thickness
            steps[2] = np.cross(*steps[:2]) / np.linalg.norm(np.cross(*steps[:2]))
        if not np.isfinite(steps).all() or np.linalg.det(steps) == 0:
            raise Unusable("invalid geometry: the spacing or orientation is zero or not a number")
        spacing_mm = np.linalg.norm(steps, axis=1)
        upward = int(np.argmax(np.abs(steps[:, 2]) / spacing_mm))
        axes = [upward, *(axis for axis in (2, 1, 0) if axis != upward)]
        neighbours = np.full(labels.shape[upward] - 1, are_neighbours(spacing_mm[upward]))
        self._parts, self.labels = connected_parts(labels.transpose(axes), neighbours)
        self._origin, self._steps, self.notice = volume.origin, steps[axes], volume.notice
        self._to_voxels = np.linalg.inv(self._steps)
        boxes = np.array(
            [[(one.start, one.stop) for one in box] for box in ndimage.find_objects(self._parts)]
        )
        self._centres = self._origin + (boxes.mean(2) - 0.5) @ self._steps
        self._sizes = np.ptp(boxes, axis=2)

    def on(self, place: Slice) -> np.ndarray:
        """Return the (H, W) numbers of the parts where the slice's plane cuts the volume."""
        side = len(place.image)
        axis = (np.arange(side * _SUBPIXELS) + 0.5) / _SUBPIXELS - 0.5
        across, down = (place.pixel_mm * place.direction @ self._to_voxels)[..., None, None]
        first = ((place.origin - self._origin) @ self._to_voxels)[:, None, None]
        voxels = first + across * axis + down * axis[:, None]
        fine = ndimage.map_coordinates(self._parts, voxels, order=0, mode="grid-constant")
        parts = np.zeros((side, side), np.uint16)
        if not len(present := np.unique(fine[fine > 0])):
            return parts
        self._check_field(place)
        blocks = fine.reshape(side, _SUBPIXELS, side, _SUBPIXELS).swapaxes(1, 2)
        marked = blocks.any((2, 3))
        subpixels = blocks[marked][None]
        covers = np.stack([(subpixels == part).sum((2, 3), dtype=np.uint8) for part in present])
        parts[marked] = np.append(np.uint16(0), present)[labels_of(covers)[0]]
        return parts

    def sides(self, place: Slice) -> np.ndarray:
        """Return on which side of the slice each part lies: ±1, 0 if it is cut, or NaN beside the field."""
        normal, offsets = np.cross(*place.direction), self._centres - place.origin
        heights, reaches = offsets @ normal, self._sizes @ np.abs(self._steps @ normal) / 2
        pixels = offsets @ place.direction.T / place.pixel_mm + 0.5
        in_field = ((pixels >= 0) & (pixels <= len(place.image))).all(1)
        return np.where(in_field, np.sign(heights) * (np.abs(heights) > reaches), np.nan)

    def _check_field(self, place: Slice) -> None:
        """Refuse a mask that reaches far past the scan, as one saved without the scan's position does."""
        last, side = np.array(self._parts.shape) - 1, len(place.image)
        # Only its axes that lie in the slice's plane: a tilted stack runs sideways as it rises.
        normal = np.cross(*place.direction)
        flat = np.argsort(np.abs(self._steps @ normal) / np.linalg.norm(self._steps, axis=1))
        corners = np.tile(((place.origin - self._origin) @ self._to_voxels).clip(0, last), (4, 1))
        corners[:, flat[:2]] = np.array([(0, 0), (0, 1), (1, 0), (1, 1)]) * last[flat[:2]]
        pixels = (self._origin + corners @ self._steps - place.origin) @ place.direction.T / place.pixel_mm
        if (beyond := max(-pixels.min(), pixels.max() - side + 1)) > _OVERHANG * side:
            raise Unusable(
                f"it does not lie on the scan: its grid reaches {beyond * place.pixel_mm:.0f} mm past the "
                "scan's field; save it with the origin, spacing and orientation of that scan"
            )
