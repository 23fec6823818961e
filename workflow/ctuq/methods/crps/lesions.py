"""Add small lesions to the training slices, which hold too few, and restore those that come out too faint.

The added ones are clumps of overlapping blobs, of any size, value and sharpness. The study's test nodules are
drawn by other code and in other shapes, so that keeping those shows more than a good memory.
"""

import math
from functools import reduce

import torch
from torch import Tensor
from torch.nn import functional as F

from ctuq.methods.crps.data_consistency import DataConsistency
from ctuq.methods.crps.texture import blur, with_truth
from ctuq.methods.sampler import Batch

# On the [0, 1] scale: a cavity is darker than this, and its wall is brighter.
_DARK, _WALL = 0.1, 0.18
_VALUES = (0.07, 0.3)
_RADIUS_PIXELS = (1.1, 5.0)
_BLOBS, _REACH = 3, 12
# A slice gets its full number of lesions if this share of it is cavity.
_FULL_SHARE = 0.12
# The standard deviation that is allowed at a missing blob, as a multiple of that blob's height.
_BLOB_SPREAD = 4.0
# A lesion is no part of the cavity that it lies in, so the correction reaches this many pixels past that.
_RIM = 4


def cavities(images: Tensor) -> Tensor:
    """Return the mask of the dark pixels of (n, 1, H, W) images that have a wall on all four sides."""
    smooth = _box_sums(images, 2) / 25
    wall, inside = smooth > _WALL, smooth < _DARK
    for axis in (2, 3):
        walls = wall.cumsum(axis, dtype=torch.int16)
        inside = inside & (walls > 0) & (walls < walls.narrow(axis, -1, 1))
    return inside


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


def add_lesions(batch: Batch, count: int, seed: int) -> tuple[Batch, Tensor]:
    """Add up to `count` lesions to each slice. Return the batch, and the (n, 1, H, W) share they cover."""
    generator = torch.Generator().manual_seed(seed)
    with torch.autocast(batch.truth.device.type, enabled=False):
        places = cavities(batch.truth).cpu()
        drawn = torch.stack([_draw(one[0], count, generator) for one in places]).to(batch.truth.device)
        cover, value = drawn.chunk(2, dim=1)
        # Adding to the image, not replacing it, keeps its grain.
        background = F.avg_pool2d(batch.truth, 3, stride=1, padding=1)
        changed = batch.truth + cover * (value - background).clamp_min(0)
    return with_truth(batch, changed.clamp(0, 1)), cover


def around_lesion(image: Tensor, cover: Tensor, side: int) -> Tensor:
    """Crop the (C, H, W) `image` to a square that holds part of a lesion, if it has one."""
    if not len(places := (cover > cover.max() / 2).nonzero()):
        return image
    corner = places[torch.randint(len(places), ())].cpu() - torch.randint(side, (2,))
    top, left = corner.clamp(0, max(image.shape[-1] - side, 0)).tolist()
    return image[:, top : top + side, left : left + side]


def _draw(places: Tensor, count: int, generator: torch.Generator) -> Tensor:
    """Return (2, H, W): the share of each pixel that a lesion covers, and that lesion's value."""
    maps = torch.zeros(2, *(side + 2 * _REACH for side in places.shape))
    centres = places.nonzero()
    wanted = round(count * min(len(centres) / places.numel() / _FULL_SHARE, 1))
    for row, column in centres[torch.randperm(len(centres), generator=generator)[:wanted]].tolist():
        cover, value = _clump(generator)
        patch = maps[:, row : row + 2 * _REACH + 1, column : column + 2 * _REACH + 1]
        patch[1] = patch[1].where(patch[0] > cover, value)
        patch[0] = patch[0].maximum(cover)
    return maps[:, _REACH:-_REACH, _REACH:-_REACH]


def _clump(generator: torch.Generator) -> tuple[Tensor, float]:
    size, brightness, softness = torch.rand(3, generator=generator).tolist()
    # Squares favour the small and the faint, which are the easiest to lose.
    radius = _RADIUS_PIXELS[0] * (_RADIUS_PIXELS[1] / _RADIUS_PIXELS[0]) ** size**1.5
    offsets = 0.45 * radius * torch.randn(_BLOBS, 2, 1, 1, generator=generator).clamp(-2, 2)
    axis = torch.arange(-_REACH, _REACH + 1.0)
    distances = (torch.stack(torch.meshgrid(axis, axis, indexing="ij")) - offsets).square().sum(1)
    # The distance from the clump's edge, in pixels, is exact for blobs that coincide.
    depth = (
        radius - (-(radius**2) * (torch.logsumexp(-distances / radius**2, 0) - math.log(_BLOBS))).abs().sqrt()
    )
    cover = torch.sigmoid(depth / (0.2 + 0.15 * radius * softness**2))
    return cover.where(cover > 0.01, 0), _VALUES[0] + (_VALUES[1] - _VALUES[0]) * brightness**1.5
