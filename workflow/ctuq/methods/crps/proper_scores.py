"""Proper scoring rules for a sampler, estimated from two samples of each image. They need no critic."""

import torch
from torch import Tensor
from torch.nn import functional as F

# 1/2 would be the fair score, which lets one sample stray at no cost while the other is right.
ALMOST_FAIR = 0.4875
# Regions have 2, 4 and 8 pixels a side.
_HALVINGS = 3


def crps(first: Tensor, second: Tensor, truth: Tensor | float, weight: Tensor | float = 1.0) -> Tensor:
    """Return the almost-fair CRPS (Lang and others, 2024): mean of weight × (|g − x| − 0.4875·|g₁ − g₂|)."""
    error = ((first - truth).abs() + (second - truth).abs()) / 2
    return (weight * (error - ALMOST_FAIR * (first - second).abs())).mean()


def region_crps(first: Tensor, second: Tensor, truth: Tensor, weight: Tensor | float = 1.0) -> Tensor:
    """Return the CRPS of the means of square regions of (n, 1, H, W) images. It penalises pixel noise."""
    errors, scores = torch.cat([first - truth, second - truth], dim=1), []
    for _ in range(_HALVINGS):
        errors = F.avg_pool2d(errors, 2)
        scores.append(crps(errors[:, :1], errors[:, 1:], 0.0, weight))
    return torch.stack(scores).mean()
