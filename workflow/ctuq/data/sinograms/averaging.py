"""Average a scanner's many views and fine bins down to as many as a grid can use."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from ctuq.physics.geometry import Geometry

# Averaged views may carry a point at the image's edge this many pixels to either side.
_BLUR_PIXELS = 0.6


@dataclass(frozen=True)
class Averaging:
    """View k of `geometry` is the mean of a file's views `groups[k]`, of which the middle one has its angle.

    Each bin is the mean of `width` bins of the file, from its bin `first` on.
    """

    geometry: Geometry
    groups: list[np.ndarray]
    first: int
    width: int

    @classmethod
    def of(cls, geometry: Geometry, own: Geometry, measured: np.ndarray) -> "Averaging":
        """Reduce `geometry` to about the bins of `own`. Coarser sampling is kept.

        Half a turn keeps a view for every two pixels of the image's side, or those of `own` if more.
        `measured` (sinograms, views) is False for views of zeros. Views that none measured are left out.
        """
        step_degrees = min(own.arc_degrees / own.views, 360 / own.size)
        used = np.flatnonzero(measured.any(0)) if measured.any() else np.arange(geometry.views)
        groups = [used[group] for group in _view_groups(geometry.with_views(used), step_degrees)]
        width = min(max(round(own.axis_bin_pixels / geometry.axis_bin_pixels), 1), geometry.bins)
        first = geometry.bins % width // 2
        coarse = replace(
            geometry,
            angles_degrees=tuple(geometry.angles_degrees[group[len(group) // 2]] for group in groups),
            bins=geometry.bins // width,
            bin_mm=geometry.bin_mm * width,
            centre_bin=(geometry.centre_bin - first - (width - 1) / 2) / width,
        )
        return cls(coarse, groups, first, width)

    @classmethod
    def keeping_all(cls, geometry: Geometry, measured: np.ndarray) -> "Averaging":
        """Leave out only the views that are not `measured`."""
        used = np.flatnonzero(measured)
        return cls(geometry.with_views(used), list(used[:, None]), 0, 1)

    def __call__(self, sinogram: np.ndarray) -> np.ndarray:
        """Average a sinogram of the file. A view of zeros stays zero, and is in no mean."""
        used = sinogram[:, self.first : self.first + self.geometry.bins * self.width]
        binned, measured = used.reshape(len(used), -1, self.width).mean(2), np.asarray(sinogram.any(1))
        views = (one if measured[one].all() else one[len(one) // 2, None] for one in self.groups)
        return np.stack([binned[one].mean(0) for one in views])


def along_arc(angles_degrees: ArrayLike) -> tuple[np.ndarray, bool]:
    """Return each view's degrees past the widest gap, and whether the views close a circle."""
    places = np.round(np.asarray(angles_degrees) % 360, 4) % 360
    ring = np.unique(places)
    gaps = np.diff(ring, append=ring[0] + 360)
    closed = len(ring) > 2 and gaps.max() <= 1.5 * np.sort(gaps)[-2]
    start = places[0] if closed else ring[(gaps.argmax() + 1) % len(ring)]
    return np.round(places - start, 4) % 360, bool(closed)


def _view_groups(geometry: Geometry, step_degrees: float) -> list[np.ndarray]:
    """Pick views about `step_degrees` apart, each with those that it averages.

    Both ends of an arc are kept. A view averages its repeats, and neighbours only in pairs, one as far
    before it as one after.
    """
    along, closed = along_arc(geometry.angles_degrees)
    places, at = np.unique(along, return_inverse=True)
    span, steps = (360, len(places)) if closed else (places[-1], len(places) - 1)
    stride = round(step_degrees * steps / span) if steps else 1
    if stride < 2:
        return [np.flatnonzero(at == place) for place in dict.fromkeys(at)]
    targets = np.linspace(0, span, math.ceil(steps / stride) + (not closed), endpoint=not closed)
    reach = min(math.degrees(_BLUR_PIXELS / (geometry.size / 2)), 0.499 * stride * span / steps)
    groups = []
    for middle in np.unique([np.abs(places - target).argmin() for target in targets]):
        side = 0
        while side < middle < len(places) - 1 - side:
            before, after = np.diff(places[[middle - side - 1, middle, middle + side + 1]])
            if max(before, after) > reach or abs(before - after) > 0.1 * reach:
                break
            side += 1
        near = [np.flatnonzero(at == place) for place in range(middle - side, middle + side + 1)]
        repeats = min(map(len, near))
        groups.append(np.concatenate([views[:repeats] for views in near]))
    return groups
