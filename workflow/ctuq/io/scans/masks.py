"""Masks of regions: whole numbers, with 0 for no region, brought from a volume's grid to a slice's."""

from pathlib import Path

import numpy as np
from scipy import ndimage

from ctuq.io.scans.frames import Slice, check_size
from ctuq.io.scans.staging import staged
from ctuq.io.scans.volumes import read_header
from ctuq.io.unusable import Unusable

MOST_REGIONS, LARGEST_LABEL = 1000, 65_535
_SUBPIXELS = 4
# How far a mask's volume may reach past the scan's field, as a share of that field's side.
_OVERHANG = 0.1


def labels_of(covers: np.ndarray) -> np.ndarray:
    """From each region's share (regions, H, W) of each pixel, to labels from 1.

    A region has the pixels that it covers at least half as much as its best one, so none is lost.
    """
    inside = (covers > 0) & (covers >= covers.max((1, 2), keepdims=True) / 2)
    return np.where(inside.any(0), (covers * inside).argmax(0) + 1, 0).astype(np.uint16)


def checked_labels(values: np.ndarray) -> np.ndarray:
    """As uint16. Raises Unusable unless they mark between 1 and MOST_REGIONS regions."""
    if values.dtype.kind not in "buif":
        raise Unusable(f"its values are of the type {values.dtype}, and not numbers")
    marked = values[values != 0]
    if not ((marked >= 0) & (marked <= LARGEST_LABEL) & (marked == np.floor(marked.astype(float)))).all():
        raise Unusable(
            f"its values must be whole numbers from 0, for no region, to {LARGEST_LABEL:,}, but those other "
            f"than 0 run from {marked.min():g} to {marked.max():g}; threshold a map of probabilities first"
        )
    if not 0 < (count := len(np.unique(marked))) <= MOST_REGIONS:
        raise Unusable(f"it marks {count:,} regions, and must mark from 1 to {MOST_REGIONS:,}")
    return values.astype(np.uint16)


class MaskVolume:
    """A NIfTI, NRRD or MetaImage mask on any grid. Raises Unusable."""

    def __init__(self, path: Path) -> None:
        with staged(path.parent, path.name) as (header, pixels):
            volume = read_header(header, pixels)
            if len(volume.shape) < 3 or any(size != 1 for size in volume.shape[3:]):
                shape = " x ".join(map(str, volume.shape))
                raise Unusable(f"its shape is {shape}, in place of three axes; save it as one label map")
            rows, columns, frames = sorted(volume.shape[:3], reverse=True)
            check_size(rows, columns, frames, volume.dtype.itemsize)
            stored = volume.voxels()
            scaled = (volume.slope, volume.intercept) != (1, 0)
            self.labels = checked_labels(stored * volume.slope + volume.intercept if scaled else stored)
        self._origin, self._steps = volume.origin, volume.steps.copy()
        if volume.shape[2] == 1 and not self._steps[2].any():  # a single slice may have no thickness
            self._steps[2] = np.cross(*self._steps[:2]) / np.linalg.norm(np.cross(*self._steps[:2]))
        if not np.isfinite(self._steps).all() or np.linalg.det(self._steps) == 0:
            raise Unusable("invalid geometry: the spacing or orientation is zero or not a number")
        self._to_voxels = np.linalg.inv(self._steps)

    def on(self, place: Slice) -> np.ndarray:
        """The (H, W) labels where the slice's plane cuts the volume."""
        side = len(place.image)
        axis = (np.arange(side * _SUBPIXELS) + 0.5) / _SUBPIXELS - 0.5
        across, down = (place.pixel_mm * place.direction @ self._to_voxels)[..., None, None]
        first = ((place.origin - self._origin) @ self._to_voxels)[:, None, None]
        voxels = first + across * axis + down * axis[:, None]
        fine = ndimage.map_coordinates(self.labels, voxels, order=0, mode="grid-constant")
        if not len(present := np.unique(fine[fine > 0])):
            return np.zeros((side, side), np.uint16)
        self._check_field(place)
        blocks = fine.reshape(side, _SUBPIXELS, side, _SUBPIXELS)
        covers = np.stack([(blocks == label).mean((1, 3), dtype=np.float32) for label in present])
        return np.append(np.uint16(0), present)[labels_of(covers)]

    def _check_field(self, place: Slice) -> None:
        """A mask that was saved without its scan's position may still cut the scan somewhere."""
        last, side = np.array(self.labels.shape) - 1, len(place.image)
        # Only its axes that lie in the slice's plane: a tilted stack runs sideways as it rises.
        flat = np.argsort(
            np.abs(self._steps @ np.cross(*place.direction)) / np.linalg.norm(self._steps, axis=1)
        )
        corners = np.tile(((place.origin - self._origin) @ self._to_voxels).clip(0, last), (4, 1))
        corners[:, flat[:2]] = np.array([(0, 0), (0, 1), (1, 0), (1, 1)]) * last[flat[:2]]
        pixels = (self._origin + corners @ self._steps - place.origin) @ place.direction.T / place.pixel_mm
        if (beyond := max(-pixels.min(), pixels.max() - side + 1)) > _OVERHANG * side:
            raise Unusable(
                f"it does not lie on the scan: its grid reaches {beyond * place.pixel_mm:.0f} mm past the "
                "scan's field; save it with the origin, spacing and orientation of that scan"
            )
