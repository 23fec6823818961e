"""Chests made of ellipses, whose sinograms and images follow from closed forms."""

import nibabel
import numpy as np

from ctuq.physics.geometry import Geometry
from tests.physics.ellipses import scan

WATER_PER_MM = 0.0192


def chest(seed):
    """Rows of (attenuation, x, y, half axes, turn) in mm: a trunk of water, two unequal lungs and a bone."""
    rng = np.random.default_rng(seed)
    parts = [(1, 0, 0, *rng.uniform((135, 100), (150, 115)), 0), (0.6, 12, -70, 16, 16, 0)]
    parts += [
        (-0.8, -65, 10, *rng.uniform((36, 55), (44, 65)), 0),
        (-0.8, 65, 15, *rng.uniform((28, 45), (34, 55)), 0),
    ]
    return np.array(parts) * (WATER_PER_MM, 1, 1, 1, 1, 1)


def image_hu(ellipses, geometry, fine=4):
    """Average the ellipses over each pixel of the geometry's grid."""
    axis = (np.arange(side := geometry.size * fine) - (side - 1) / 2) * geometry.pixel_mm / fine
    across, up = axis + geometry.offset_mm[0], geometry.offset_mm[1] - axis[:, None]
    image = sum(value * (np.hypot((across - x) / a, (up - y) / b) < 1) for value, x, y, a, b, _ in ellipses)
    return 1000 * (image.reshape(geometry.size, fine, -1, fine).mean((1, 3)) / WATER_PER_MM - 1)


def pairs(geometry, seeds, noise=0.004):
    """Return the line integrals of some chests, and their images in HU."""
    y = [scan(chest(seed), geometry, noise, seed) for seed in seeds]
    return np.stack(y), np.stack([image_hu(chest(seed), geometry) for seed in seeds])


def write_chest(path):
    """Write one slice as NIfTI, with the 512 pixels a side that the guarantee of `chest` needs."""
    hu = image_hu(chest(0), Geometry(512, 0.7, [0]), fine=1)
    nibabel.Nifti1Image(hu.T[..., None].astype(np.int16), np.diag([-0.7, -0.7, 1, 1])).to_filename(path)
