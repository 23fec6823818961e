"""A proper score for a sampler, from two samples of each image. It needs no critic."""

import torch
from torch import Tensor
from torch.nn import functional as F

# 1/2 would be the fair score, which lets one sample stray at no cost while the other is right.
ALMOST_FAIR = 0.4875
REGION_SIDES = (2, 4, 8)
SPOT_SIDES = (3, 5)


def crps(first: Tensor, second: Tensor, truth: Tensor, weight: Tensor | float = 1.0) -> Tensor:
    """The almost-fair CRPS (Lang and others, 2024): the mean of `weight` × (|g − x| − 0.4875·|g₁ − g₂|)."""
    error = ((first - truth).abs() + (second - truth).abs()) / 2
    return (weight * (error - ALMOST_FAIR * (first - second).abs())).mean()


def spot_crps(first: Tensor, second: Tensor, truth: Tensor, weight: Tensor) -> Tensor:
    """The CRPS of the mean of a lesion-sized square around every pixel of (n, 1, H, W) images."""
    images = torch.cat([first, second, truth], dim=1)
    means = [F.avg_pool2d(images, side, stride=1, padding=side // 2) for side in SPOT_SIDES]
    return torch.stack([crps(mean[:, :1], mean[:, 1:2], mean[:, 2:], weight) for mean in means]).mean()


def region_crps(first: Tensor, second: Tensor, truth: Tensor) -> Tensor:
    """The CRPS of the means of square regions of (n, 1, H, W) images, which pixel noise cannot get right."""
    scores = [crps(*(F.avg_pool2d(image, side) for image in (first, second, truth))) for side in REGION_SIDES]
    return sum(scores[1:], scores[0]) / len(scores)
