"""Measure and vary a scan's grain, which differs by dose and kernel and causes much of the error.

Few views cannot resolve it, but the sinogram shows how much there is. A sampler that is told so, and that has
trained on a range of it, can suit its spread to the scan.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from ctuq.methods.sampler import Batch, Measurement

# Fine detail is multiplied by a factor in this range.
_DETAIL = (0.3, 1.5)
# The largest standard deviation of added grain, on the [0, 1] scale.
_MOST_GRAIN = 0.0125
# Grain fades out below this value, since air is cut at 0.
_AIR = 0.025
# Differences of this order along the detector leave grain and noise, and little of the object's shape.
_ORDER = 6


def roughness(measurement: Measurement) -> Tensor:
    """Return the (n, 1, 1, 1) roughness of the rays through the object, as the pixel grain behind it."""
    rays = measurement.scanner.operator.distinct(measurement.sinogram)
    differences = rays.diff(_ORDER).abs() / math.comb(2 * _ORDER, _ORDER) ** 0.5
    inner = rays[..., _ORDER // 2 : -_ORDER // 2]
    through = inner >= 0.4 * inner.amax((1, 2), keepdim=True)
    mean = (differences * through).sum((1, 2)) / through.sum((1, 2)).clamp_min(1)
    return mean[:, None, None, None] / measurement.scanner.size**0.5


def blur(images: Tensor) -> Tensor:
    """Filter with the weights 1, 2, 1 along each axis. A convolution would pad one channel to sixteen."""
    padded = F.pad(images, (1, 1, 1, 1), "replicate")
    down = (padded[..., :-2, :] + padded[..., 2:, :]).add_(padded[..., 1:-1, :], alpha=2)
    return (down[..., :-2] + down[..., 2:]).add_(down[..., 1:-1], alpha=2).div_(16)


def vary_texture(batch: Batch, share: float, seed: int) -> Batch:
    """Change about `share` of the slices, and their sinograms and FBPs with them. Their noise is kept."""
    truth, generator = batch.truth, torch.Generator().manual_seed(seed)
    chance, detail, grain = torch.rand(3, len(truth), 1, 1, 1, generator=generator).to(truth.device)
    normal = torch.randn(truth.shape, generator=generator).to(truth.device)
    with torch.autocast(truth.device.type, enabled=False):
        gain = _DETAIL[0] + (_DETAIL[1] - _DETAIL[0]) * detail
        varied = truth.lerp(blur(truth), 1 - gain)
        varied += _MOST_GRAIN * grain.square() * normal * (truth / _AIR).clamp_max(1)
    return with_truth(batch, torch.where(chance < share, varied.clamp(0, 1), truth))


def with_truth(batch: Batch, truth: Tensor) -> Batch:
    """Return `batch` with `truth` for its slices, and sinograms and FBPs to match. The noise is kept."""
    measured = batch.scanner.operator.measured_views(batch.sinogram)[..., None]
    rays = batch.scanner.project((truth - batch.truth)[:, 0]) * measured
    return Batch(batch.sinogram + rays, batch.fbp + batch.scanner.fbp(rays)[:, None], batch.scanner, truth)
