"""Where a sinogram's arc lies, and images in a frame that is turned to match."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from ctuq.physics.scanner import Scanner


def arc_of(scanner: Scanner, sinograms: Tensor) -> tuple[Tensor, Tensor]:
    """The middle and the span of each sinogram's measured views, in degrees. A circle's middle is NaN."""
    if not scanner.geometry.has_rays:
        return sinograms.new_full((len(sinograms),), math.nan), sinograms.new_full((len(sinograms),), 360)
    angles, measured = (
        sinograms.new_tensor(scanner.geometry.beam.angles_degrees),
        scanner.measured_views(sinograms),
    )
    mean = (torch.exp(1j * angles.deg2rad()) * measured).sum(1) / measured.sum(1).clamp_min(1)
    middle = mean.angle().rad2deg()
    apart = ((angles - middle[:, None] + 180) % 360 - 180).abs() * measured
    return middle.where(mean.abs() > 0.1, math.nan), 2 * apart.amax(1)


def rotated(images: Tensor, degrees: float, mode: str) -> Tensor:
    """(n, channels, H, W) `images`, turned left about their centre. The corners repeat the border."""
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    with torch.autocast(images.device.type, enabled=False):
        turn = images.new_tensor([[cos, -sin, 0], [sin, cos, 0]]).expand(len(images), 2, 3)
        grid = F.affine_grid(turn, list(images.shape), align_corners=False)
        return F.grid_sample(images, grid, mode, "border", align_corners=False)
