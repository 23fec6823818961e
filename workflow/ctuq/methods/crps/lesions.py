"""Small lesions for the training slices, which hold too few for a network to learn that they occur.

They are clumps of overlapping blobs, of any size, value and sharpness. The study's test nodules are drawn by
other code and in other shapes, so that keeping those shows more than a good memory.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from ctuq.methods.crps.texture import with_truth
from ctuq.methods.sampler import Batch

# On the [0, 1] scale: a cavity is darker than this, and its wall is brighter.
_DARK, _WALL = 0.1, 0.18
_VALUES = (0.07, 0.3)
_RADIUS_PIXELS = (1.1, 5.0)
_BLOBS, _REACH = 3, 12
# A slice gets its full number of lesions if this share of it is cavity.
_FULL_SHARE = 0.12


def cavities(images: Tensor) -> Tensor:
    """The mask of the dark pixels of (n, 1, H, W) images that have a wall on all four sides."""
    smooth = F.avg_pool2d(images, 5, stride=1, padding=2)
    wall, inside = smooth > _WALL, smooth < _DARK
    for axis in (2, 3):
        walls = wall.cumsum(axis)
        inside = inside & (walls > 0) & (walls < wall.sum(axis, keepdim=True))
    return inside


def add_lesions(batch: Batch, count: int, seed: int) -> tuple[Batch, Tensor]:
    """With up to `count` lesions in each slice's cavities, and the (n, 1, H, W) share that they cover."""
    generator = torch.Generator().manual_seed(seed)
    with torch.autocast(batch.truth.device.type, enabled=False):
        places = cavities(batch.truth).cpu()
        drawn = torch.stack([_draw(one[0], count, generator) for one in places]).to(batch.truth.device)
        cover, value = drawn.chunk(2, dim=1)
        # Adding to the image, not replacing it, keeps its grain.
        background = F.avg_pool2d(batch.truth, 3, stride=1, padding=1)
        changed = batch.truth + cover * (value - background).clamp_min(0)
    return with_truth(batch, changed.clamp(0, 1)), cover


def _draw(places: Tensor, count: int, generator: torch.Generator) -> Tensor:
    """(2, H, W): how much of each pixel a lesion covers, and that lesion's value."""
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
    depth = radius - (-(radius**2) * (torch.logsumexp(-distances / radius**2, 0) - math.log(_BLOBS))).abs().sqrt()
    cover = torch.sigmoid(depth / (0.2 + 0.15 * radius * softness**2))
    return cover.where(cover > 0.01, 0), _VALUES[0] + (_VALUES[1] - _VALUES[0]) * brightness**1.5
