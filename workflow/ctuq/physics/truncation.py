"""Truncated projections: whether an object overhangs the detector, and its views continued past the ends."""

from dataclasses import replace

import numpy as np

from ctuq.physics.air import air_levels
from ctuq.physics.geometry import Geometry
from ctuq.physics.noise_floor import noise_sigma

# An end of a view is inside the object if it reads this share of the dense rays, plus this many noises.
_SOLID, _NOISES = 0.03, 3
# It takes more if the readings fall inward from there, as those of an uneven beam may.
_HOLLOW = 0.12
# The object overhangs if that is so in this share of the views.
_LEAST_VIEWS = 0.02
# Beyond this arc, most rays that miss the detector's nearer end are measured from the opposite side.
FULL_TURN_DEGREES = 270


def dense_reading(sinogram: np.ndarray) -> float:
    """Return what the rays through the thick of the object read, whatever a few outliers do."""
    return float(np.percentile(sinogram, 98))


def is_truncated(sinogram: np.ndarray, geometry: Geometry, dense: float = 0) -> bool:
    """Say whether the object of line integrals (views, bins), of any scale, reaches past the detector.

    `dense` is the `dense_reading` of other rows of the scan, beside which an empty row's drift is nothing.
    """
    if not (np.isfinite(sinogram).all() and sinogram.any()) or geometry.bins < 8:
        return False
    views = sinogram[sinogram.any(axis=1)].astype(np.float64)
    # Air may read a little more than 0. A higher level is as likely to be a wide, even object.
    if (air := air_levels([views])) is not None and air.max() < _HOLLOW * dense_reading(views):
        views -= air[:, None]
    dense, noise, width = max(dense_reading(views), dense), noise_sigma(views), max(geometry.bins // 64, 3)
    inside = np.zeros(len(views), bool)
    for step in _open_ends(sinogram, geometry):
        end, inner = views[:, ::step][:, :width], views[:, ::step][:, width : 6 * width]
        solid = np.where(inner.mean(axis=1) > end.mean(axis=1), _SOLID, _HOLLOW) * dense + _NOISES * noise
        # Squared, a chord falls linearly to 0 at the object's edge. One that only fills the detector has
        # none left at the next bin.
        next_bin = 2 * end[:, 0] ** 2 - end[:, 1] ** 2
        inside |= (np.minimum(end[:, 0], np.median(end, axis=1)) > solid) & (next_bin > solid**2)
    return bool(inside.sum() >= max(_LEAST_VIEWS * len(views), 2))


def extrapolate(sinogram: np.ndarray, geometry: Geometry) -> tuple[np.ndarray, Geometry]:
    """Continue each view past the detector as a uniform cylinder about the axis would, on a wider detector.

    At the distance s from the axis, such a cylinder reads p with p² = 4μ²(R² − s²). One μ is fitted to the
    slopes at the ends of all views, and each view's last reading gives its R.
    """
    width, inward = geometry.bins, max(geometry.bins // 16, 1)
    tails = {step: np.zeros((len(sinogram), 0)) for step in (1, -1)}
    for step in _open_ends(sinogram, geometry):
        squares = sinogram[:, ::step].clip(0) ** 2
        last = squares[:, 0]
        reach = max(geometry.centre_bin if step == 1 else geometry.bins - 1 - geometry.centre_bin, 2 * inward)
        slopes = (squares[:, inward] - last) / (reach**2 - (reach - inward) ** 2)
        fitted = np.median(slopes[last >= last.max() / 4])
        # A hollow object has no such slope. Its views fall to 0 within the added bins all the same.
        slope = max(fitted, last.max() / ((reach + width / 2) ** 2 - reach**2))
        beyond = (reach + np.arange(1, width // 2 + 1)) ** 2 - reach**2
        tails[step] = np.sqrt((last[:, None] - slope * beyond).clip(0))
    wider = np.hstack([tails[1][:, ::-1], sinogram, tails[-1]])
    return wider, replace(geometry, bins=wider.shape[1], centre_bin=geometry.centre_bin + tails[1].shape[1])


def _open_ends(sinogram: np.ndarray, geometry: Geometry) -> tuple[int, ...]:
    """List the ends past which no view measures anything: 1 for the first bin, and −1 for the last."""
    if geometry.with_views(np.flatnonzero(sinogram.any(axis=1))).arc_degrees <= FULL_TURN_DEGREES:
        return 1, -1
    return (1,) if geometry.centre_bin > (geometry.bins - 1) / 2 else (-1,)
