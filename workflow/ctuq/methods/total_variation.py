"""The image that minimises ‖Ax − y‖² / (2 × measured views) + weight × TV(x), within [0, highest].

The solver is Chambolle and Pock's, with the diagonal steps of Pock and Chambolle (ICCV, 2011).
"""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from ctuq.methods.kinds import ImageMethod, Tuned
from ctuq.methods.options import TVOptions
from ctuq.methods.sampler import Measurement
from ctuq.physics.precision import full_float32

# Multiplies the dual steps and divides the image's. It changes only how fast they converge.
_BALANCE = 0.3
# Convergence is judged after each run of so many iterations.
_RUN = 25
# The search for the weight starts here, and tries none that is more than so many factors of √2 away.
_FIRST_WEIGHT, _REACH = 0.01, 16


class TotalVariation(ImageMethod, Tuned):
    weight: Tensor

    def __init__(self, **options: Any) -> None:
        super().__init__()
        self.options = TVOptions(**options)
        self.register_buffer("weight", torch.tensor(self.options.weight or _FIRST_WEIGHT))

    def tune(self, validate: Callable[[], dict[str, float]]) -> list[dict[str, float]]:
        """Climb the validation SSIM by factors of 2, and then of √2, until no neighbour is better."""
        rows: dict[int, dict[str, float]] = {}

        def ssim(power: int) -> float:
            if abs(power) > _REACH:
                return -math.inf
            if power not in rows:
                self.weight.fill_(weight := _FIRST_WEIGHT * 2 ** (power / 2))
                rows[power] = {"weight": weight, **validate()}
            return rows[power]["validation_ssim"]

        best = 0
        for stride in (2, 1):
            while (better := max((best, best - stride, best + stride), key=ssim)) != best:
                best = better
        self.weight.fill_(rows[best]["weight"])
        return sorted(rows.values(), key=lambda row: row["validation_ssim"])

    def reconstruct(self, measurement: Measurement) -> Tensor:
        """A slice stops once an iteration moves it by less than `tolerance`, whatever the others do."""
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
            earlier, result, done = image, image, image.new_zeros(len(image), 1, 1, dtype=torch.bool)
            for number in range(1, o.iterations + 1):
                rays = (rays + ray_step * (scanner.project(leading) - sinogram)) / (1 + ray_step)
                slopes += _BALANCE * gain / 2 * _gradient(leading)
                slopes /= (torch.hypot(*slopes) / (self.weight * views)).clamp_min(1)
                moved = image - pixel_step * (scanner.backproject(rays) - _divergence(slopes))
                image, leading = moved.clamp_(0, o.highest), 2 * moved - image
                if number % _RUN == 0:
                    pace = (image - earlier).square().mean((1, 2), keepdim=True).sqrt() / _RUN
                    earlier, result, done = image, result.where(done, image), done | (pace < o.tolerance)
                    if done.all():
                        break
        return result.where(done, image)[:, None]


def _gradient(images: Tensor) -> Tensor:
    """(2, n, H, W) forward differences, down and across. They are 0 at the far border."""
    return torch.stack([F.pad(images.diff(dim=1), (0, 0, 0, 1)), F.pad(images.diff(dim=2), (0, 1))])


def _divergence(slopes: Tensor) -> Tensor:
    """Minus the transpose of `_gradient`, for slopes that are 0 at the far border."""
    return F.pad(slopes[0], (0, 0, 1, 0)).diff(dim=1) + F.pad(slopes[1], (1, 0)).diff(dim=2)
