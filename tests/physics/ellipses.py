"""Exact sinograms of ellipses, from the length of each chord. They share no code with the projectors."""

import numpy as np

from ctuq.physics.geometry import Geometry


def body(seed, radius, shift=(0, 0)):
    """Rows of (value, x, y, half axes, turn): a trunk with two hollows and some dense spots."""
    rng = np.random.default_rng(seed)
    parts = [(1, 0, 0, 1, rng.uniform(0.6, 0.8), rng.uniform(-0.2, 0.2))]
    parts += [(-0.8, side * 0.42, 0.03, *rng.uniform((0.2, 0.3, -0.3), (0.3, 0.45, 0.3))) for side in (-1, 1)]
    parts += [rng.uniform((0.5, -0.6, -0.4, 0.03, 0.03, 0), (1.5, 0.6, 0.4, 0.12, 0.12, 3)) for _ in range(6)]
    return np.array(parts) * (1, radius, radius, radius, radius, 1) + (0, *shift, 0, 0, 0)


def beam_of(angles, bins=160, centre=None, source=None):
    """Bins are one unit apart at the axis."""
    return Geometry(
        size=bins // 2,
        pixel_mm=1.0,
        angles_degrees=tuple(angles),
        bins=bins,
        bin_mm=1.5 if source else 1.0,
        centre_bin=(bins - 1) / 2 if centre is None else centre,
        source_mm=source,
        detector_mm=source and source / 2,
    )


def scan(ellipses, beam, noise=0.0, seed=0):
    """`noise` is a share of the largest reading. Points in the plane are complex numbers."""
    along = np.exp(1j * np.radians(beam.angles_degrees))[:, None]
    ends = (np.arange(beam.bins) - beam.centre_bin) * beam.bin_mm * along
    directions = 1j * along + 0 * ends
    if beam.source_mm:
        ends = ends + 1j * along * beam.detector_mm
        directions = ends + 1j * along * beam.source_mm
    directions /= np.abs(directions)
    sinogram = np.zeros(ends.shape)
    for value, x, y, wide, high, turn in ellipses:
        start, step = (one * np.exp(-1j * turn) for one in (ends - complex(x, y), directions))
        start, step = (one.real / wide + 1j * one.imag / high for one in (start, step))
        square = np.abs(step) ** 2
        sinogram += value * 2 * np.sqrt((square - (start * step.conj()).imag ** 2).clip(0)) / square
    return sinogram + noise * sinogram.max() * np.random.default_rng(seed).standard_normal(ends.shape)
