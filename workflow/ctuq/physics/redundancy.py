"""The weight of each ray in a filtered backprojection, so that every line through the object counts once."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ctuq.physics.angles import Cell, view_cells
from ctuq.physics.geometry import Geometry

# Toward each end of a scanned arc, a ray hands its line over to the opposite ray within this angle.
_TAPER_DEGREES = 30
# A view's weight is the mean over this many angles within its cell.
_SAMPLES = 4
# Parallel views that span less than this are a limited-angle scan, whose missing wedge is left empty.
_LEAST_BRIDGED_DEGREES = 140


def ray_weights(geometry: Geometry, angles_degrees: Sequence[float]) -> np.ndarray:
    """Return (views, bins) weights in radians for these angles: each view's cell × each ray's share.

    The ray at the fan angle γ of the view β runs along the same line as the ray −γ of the view β + 180° − 2γ.
    Their shares are c / (c + c′), where c falls smoothly to 0 at the ends of the arc and of the detector.
    That generalises Parker's weights (Noo and others, Physics in Medicine and Biology, 2002).
    """
    cells = view_cells(angles_degrees)
    low, high, sharers = np.array([cell[:3] for cell in cells]).T
    angles = (low + (high - low) * (np.arange(_SAMPLES)[:, None] + 0.5) / _SAMPLES)[..., None]
    own, widths = _arc_window(cells, angles), (np.radians(high - low) / sharers)[:, None]

    def weights(
        opposite: np.ndarray, near: np.ndarray | float = 1, far: np.ndarray | float = 1
    ) -> np.ndarray:
        return widths * (own * near / np.maximum(own * near + opposite * far, 1e-300)).mean(0)

    offsets = np.arange(geometry.bins) - geometry.centre_bin
    windows = _detector_window(geometry, offsets), _detector_window(geometry, -offsets)
    central = _arc_window(cells, angles + 180)
    if geometry.source_mm is None:
        return weights(central, *windows)
    fan = np.degrees(np.arctan(offsets * geometry.axis_bin_mm / geometry.source_mm))
    opposite = _arc_window(cells, angles + 180 - 2 * fan)
    # An arc under 180° plus the fan's angle misses more lines far from the axis. The others make up for them.
    return weights(opposite, *windows) * weights(central).sum() / weights(opposite).sum(0)


def wedge_factors(geometry: Geometry, measured: np.ndarray) -> np.ndarray:
    """Return a factor for each view's weight, by which the views beside a narrow missing wedge share it.

    Without them, parallel views that lack 6° of half a turn give values that are 3% too low.
    """
    factors, angles = np.ones(geometry.views), np.array(geometry.angles_degrees)[measured]
    if geometry.source_mm is not None or len(angles) < 2:
        return factors
    central = ray_weights(replace(geometry, bins=1, centre_bin=0), angles.tolist())[:, 0]
    if not _LEAST_BRIDGED_DEGREES <= np.degrees(central.sum()) < 179.9:
        return factors
    directions, at = np.unique(np.round(angles, 4) % 180, return_inverse=True)
    gaps = np.diff(directions, append=directions[0] + 180)
    factors[measured] = (np.radians(gaps + np.roll(gaps, 1)) / 2 / np.bincount(at, central))[at]
    return factors


def _rise(share: np.ndarray) -> np.ndarray:
    return np.sin(np.pi / 2 * share.clip(0, 1)) ** 2


def _arc_window(cells: list[Cell], angles: np.ndarray) -> np.ndarray:
    ends = np.array([cell.high for cell in cells if cell.last])
    window = np.full(angles.shape, float(not len(ends)))
    for start in {cell.low for cell in cells if cell.first}:
        along = (angles - start) % 360
        window += _rise(np.minimum(along, ((ends - start) % 360).min() - along) / _TAPER_DEGREES)
    return window


def _detector_window(geometry: Geometry, offsets: np.ndarray) -> np.ndarray:
    left, right = geometry.centre_bin + 0.5, geometry.bins - 0.5 - geometry.centre_bin
    return _rise(np.minimum(left + offsets, right - offsets) / max(min(left, right), 1))
