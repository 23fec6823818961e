"""A proper score for a sampler, from two samples of each image. It needs no critic."""

from torch import Tensor
from torch.nn import functional as F

# 1/2 would be the fair score, which lets one sample stray at no cost while the other is right.
ALMOST_FAIR = 0.4875
REGION_SIDES = (2, 4, 8)


def crps(first: Tensor, second: Tensor, truth: Tensor) -> Tensor:
    """The almost-fair CRPS (Lang and others, 2024): mean|g − x| − 0.4875·mean|g₁ − g₂|."""
    error = ((first - truth).abs().mean() + (second - truth).abs().mean()) / 2
    return error - ALMOST_FAIR * (first - second).abs().mean()


def region_crps(first: Tensor, second: Tensor, truth: Tensor) -> Tensor:
    """The CRPS of the means of square regions of (n, 1, H, W) images, which pixel noise cannot get right."""
    scores = [crps(*(F.avg_pool2d(image, side) for image in (first, second, truth))) for side in REGION_SIDES]
    return sum(scores[1:], scores[0]) / len(scores)
