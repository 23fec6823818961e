"""Line integrals from a detector row's raw counts, flat field and dark field."""

import numpy as np

# A pixel that answers the open beam with less than this share of its row's median is dead.
_LEAST_GAIN = 0.01


def dead_pixels(flat: np.ndarray, dark: np.ndarray) -> np.ndarray:
    """For mean fields of the shape (..., bins)."""
    gain = np.nan_to_num(flat - dark, nan=0, posinf=0, neginf=0)
    return gain <= np.maximum(_LEAST_GAIN * np.median(gain, axis=-1, keepdims=True), 0)


def lost_readings(counts: np.ndarray, dark: np.ndarray) -> np.ndarray:
    """Those that have no logarithm: at or below the dark field, or not finite."""
    return ~(counts > dark) | np.isinf(counts)


def line_integrals(counts: np.ndarray, flat: np.ndarray, dark: np.ndarray) -> np.ndarray:
    """−log((counts − dark) / (flat − dark)) as float32, for counts (views, bins) and fields (bins,).

    Dead pixels and lost readings are interpolated along the detector, and a view that is lost whole is
    taken from the nearest one. A row without any reading gives zeros.
    """
    with np.errstate(all="ignore"):
        sinogram = -np.log((counts - dark) / (flat - dark)).astype(np.float32)
    bad = ~np.isfinite(sinogram) | dead_pixels(flat, dark)
    if (lost := bad.all(axis=1)).all():
        return np.zeros_like(sinogram)
    for view in np.flatnonzero(bad.any(axis=1) & ~lost):
        row, gaps = sinogram[view], bad[view]
        row[gaps] = np.interp(np.flatnonzero(gaps), np.flatnonzero(~gaps), row[~gaps])
    kept = np.flatnonzero(~lost)
    for view in np.flatnonzero(lost):
        sinogram[view] = sinogram[kept[np.abs(kept - view).argmin()]]
    return sinogram
