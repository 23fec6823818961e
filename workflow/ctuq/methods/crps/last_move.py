"""The last data-consistency step, which restores the small lesions that come out too faint."""

from functools import reduce

import torch
from torch import Tensor
from torch.nn import functional as F

from ctuq.methods.crps.data_consistency import DataConsistency
from ctuq.methods.crps.texture import blur
from ctuq.physics.noise import GaussianNoise

# On the [0, 1] scale: a cavity is darker than this, and its wall is brighter.
_DARK, _WALL = 0.1, 0.18
# The standard deviation that is allowed at a missing blob, as a multiple of that blob's height.
_BLOB_SPREAD = 4.0
# A lesion is no part of the cavity that it lies in, so the correction reaches this many pixels past that.
_RIM = 4
# Rays are trusted up to this signal-to-noise ratio, at this many distinct views to a pixel of the side.
_TRUSTED_DB, _VIEWS_A_PIXEL = 44, 36 / 256


def cavities(images: Tensor) -> Tensor:
    """Return the mask of the dark pixels of (n, 1, H, W) images that have a wall on all four sides."""
    smooth = _box_sums(images, 2) / 25
    wall, inside = smooth > _WALL, smooth < _DARK
    for axis in (2, 3):
        walls = wall.cumsum(axis, dtype=torch.int16)
        inside = inside & (walls > 0) & (walls < walls.narrow(axis, -1, 1))
    return inside


def trusted_variance(consistency: DataConsistency) -> Tensor:
    """Return the rays' variance with a floor that rises with their number.

    No image on the grid fits finer rays exactly, and with many clean ones the step would draw that misfit.
    """
    A, sinogram = consistency.measurement.scanner.operator, consistency.measurement.sinogram
    density = A.measured_views(sinogram).sum(1)[:, None, None] / (A.repeats * A.size * _VIEWS_A_PIXEL)
    return consistency.noise_variance.maximum(density * GaussianNoise(_TRUSTED_DB).level(sinogram).square())


def lesion_correction(
    consistency: DataConsistency, estimate: Tensor, variance: Tensor, iterations: int
) -> Tensor:
    """Return what data consistency adds to an (n, 1, H, W) `estimate` in and around its cavities.

    A network shrinks what is small and rare, and is sure of the result. So a first step finds where a blob is
    missing, and a second has more variance there. Elsewhere a step would only add the sinogram's noise.
    """
    near = _box_sums(cavities(estimate).float(), _RIM) > 0
    prior = consistency.prior(estimate, variance)
    outlier_variance, _ = consistency.find_outliers(prior)
    blobs = near * blur(consistency.step(prior, outlier_variance, iterations) - estimate)
    widened = consistency.prior(estimate, variance + (_BLOB_SPREAD * blobs).square(), prior.rays)
    return near * (consistency.step(widened, outlier_variance, iterations) - estimate)


def _box_sums(images: Tensor, reach: int) -> Tensor:
    """Sum over the (2 × reach + 1)² square around each pixel. Pooling would take ten times as long."""
    for axis, padding in ((3, (reach, reach)), (2, (0, 0, reach, reach))):
        padded, side = F.pad(images, padding), images.shape[axis]
        images = reduce(torch.add, (padded.narrow(axis, start, side) for start in range(2 * reach + 1)))
    return images
