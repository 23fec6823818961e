"""The image that minimises ‖Ax − y‖² / (2 × measured views) + weight × TV(x), within [0, highest].

The solver is Chambolle and Pock's, with the diagonal steps of Pock and Chambolle (ICCV, 2011).
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from ctuq.methods.options import TVOptions
from ctuq.methods.sampler import Measurement
from ctuq.methods.solver import Solver
from ctuq.physics.precision import full_float32

# Multiplies the dual steps and divides the image's. It changes only how fast they converge.
_BALANCE = 0.3


class TotalVariation(Solver):
    def __init__(self, **options: Any) -> None:
        super().__init__()
        self.options = TVOptions(**options)

    def solve(self, measurement: Measurement) -> Tensor:
        o, scanner, sinogram = self.options, measurement.scanner, measurement.sinogram
        with full_float32(scanner.device):
            measured = scanner.measured_views(sinogram)[..., None].expand_as(sinogram).float()
            views = measured[:, :, :1].sum(1, keepdim=True).clamp_min(1)
            image = leading = measurement.fbp[:, 0].float().clamp(0, o.highest)
            lengths, crossings = scanner.project(torch.ones_like(image)), scanner.backproject(measured)
            # The gradient is scaled to weigh as much in a pixel's step as the rays do.
            gain = crossings.amax((1, 2), keepdim=True).clamp_min(1) / 4
            ray_step = _BALANCE * measured / lengths.clamp_min(1)
            pixel_step = 1 / (_BALANCE * (crossings + 4 * gain))
            rays, slopes = torch.zeros_like(sinogram), image.new_zeros(2, *image.shape)
            for _ in range(o.iterations):
                rays = (rays + ray_step * (scanner.project(leading) - sinogram)) / (1 + ray_step)
                slopes += _BALANCE * gain / 2 * _gradient(leading)
                slopes /= (torch.hypot(*slopes) / (o.weight * views)).clamp_min(1)
                moved = (image - pixel_step * (scanner.backproject(rays) - _divergence(slopes))).clamp(
                    0, o.highest
                )
                image, leading = moved, 2 * moved - image
        return image


def _gradient(images: Tensor) -> Tensor:
    """(2, n, H, W) forward differences, down and across. They are 0 at the far border."""
    return torch.stack([F.pad(images.diff(dim=1), (0, 0, 0, 1)), F.pad(images.diff(dim=2), (0, 1))])


def _divergence(slopes: Tensor) -> Tensor:
    """Minus the transpose of `_gradient`, for slopes that are 0 at the far border."""
    return F.pad(slopes[0], (0, 0, 1, 0)).diff(dim=1) + F.pad(slopes[1], (1, 0)).diff(dim=2)
