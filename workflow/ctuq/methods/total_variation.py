"""The image that minimises ‖Ax − y‖² / (2 × measured views) + weight × TV(x), within [0, highest].

The solver is Chambolle and Pock's, over-relaxed. The rays' steps pass through the geometry's whitening
filter, so it needs several times fewer iterations than with plain steps.
"""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor

from ctuq.methods.kinds import ImageMethod, Tuned
from ctuq.methods.options import TVOptions
from ctuq.methods.sampler import Measurement
from ctuq.physics.geometry import Geometry
from ctuq.physics.precision import full_float32
from ctuq.physics.scanner import Scanner

# These change only how fast it converges: the image's step times the penalty's weight,
# the rays' share of the dual steps, and the over-relaxation.
_MOVE, _RAYS_SHARE, _RELAXATION = 0.003, 0.6, 1.8
# Convergence is judged after each run of so many iterations.
_RUN = 20
_POWER_ITERATIONS = 10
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
        if abs(best) == _REACH:
            print("The best weight is at the end of the search. Set methods.tv.weight to go further.")
        return sorted(rows.values(), key=lambda row: row["validation_ssim"])

    def reconstruct(self, measurement: Measurement) -> Tensor:
        with full_float32(measurement.scanner.device):
            return _solve(measurement, float(self.weight), self.options)[:, None]


def _solve(measurement: Measurement, weight: float, o: TVOptions) -> Tensor:
    """A slice stops once an iteration moves it by less than `tolerance`, whatever the others do."""
    scanner, sinogram = measurement.scanner, measurement.sinogram.float()
    measured = scanner.measured_views(sinogram)[..., None].float()
    # The objective times the views, with each distinct ray counted as often as it was measured.
    counts, radius = (
        scanner.repeats * scanner.distinct(measured),
        weight * measured.sum(1, keepdim=True).clamp_min(1),
    )
    gains, basis = _whitening(scanner.geometry, scanner.device)
    target = (scanner.repeats * scanner.distinct(sinogram) / counts.clamp_min(1)) @ basis
    gains = gains * (counts > 0)
    gains = gains / _squared_norm(scanner, gains, basis)

    image = measurement.fbp[:, 0].float().clamp(0, o.highest)
    rays, slopes = torch.zeros_like(target), image.new_zeros(2, *image.shape)
    step, running = _MOVE / radius, torch.arange(len(image), device=image.device)
    ray_step, slope_step = _RAYS_SHARE * gains / step, (1 - _RAYS_SHARE) / 8 / step
    kept, result = counts / (counts + ray_step).clamp_min(1e-30), image.clone()
    for start in range(0, o.iterations, _RUN):
        for _ in range(min(_RUN, o.iterations - start)):
            pull = _divergence(slopes).sub_(scanner.backproject_distinct(rays @ basis.T))
            moved = torch.addcmul(image, step, pull).clamp_(0, o.highest)
            leading = image.lerp(moved, 2.0)
            misfit = scanner.project_distinct(leading).contiguous() @ basis - target
            rays.lerp_(rays.addcmul(ray_step, misfit).mul_(kept), _RELAXATION)
            steeper = _add_gradient(slopes.clone(), leading.mul_(slope_step))
            length = steeper[0].square().addcmul_(steeper[1], steeper[1]).sqrt_()
            slopes.lerp_(steeper.div_(length.div_(radius).clamp_min_(1)), _RELAXATION)
            image.lerp_(moved, _RELAXATION)
        moving = ~(_rms(moved - result[running]).flatten() < _RUN * o.tolerance)
        result[running] = moved
        if not moving.any():
            break
        if not moving.all():
            own = running, image, rays, target, kept, radius, step, ray_step, slope_step
            running, image, rays, target, kept, radius, step, ray_step, slope_step = (
                one[moving] for one in own
            )
            slopes = slopes[:, moving]
    return result


@lru_cache(maxsize=2)
def _whitening(geometry: Geometry, device: torch.device) -> tuple[Tensor, Tensor]:
    """The eigenvalues and eigenvectors of the geometry's filter, in whose basis the rays' duals are kept."""
    gains, basis = torch.linalg.eigh(geometry.precondition(torch.eye(geometry.bins)[None])[0].double())
    return gains.clamp_min(gains[-1] / 1e4).float().to(device), basis.float().to(device)


def _squared_norm(scanner: Scanner, gains: Tensor, basis: Tensor) -> Tensor:
    """Of each slice's filtered projection, by power iteration, with a margin for what that falls short."""
    side = scanner.geometry.size
    start = torch.rand(side, side, generator=torch.Generator().manual_seed(0)) - 0.4
    image = start.to(scanner.device).expand(len(gains), -1, -1)
    for _ in range(_POWER_ITERATIONS):
        rays = scanner.project_distinct(image / _rms(image).clamp_min(1e-30)).contiguous()
        image = scanner.backproject_distinct((rays @ basis * gains) @ basis.T)
    return 1.1 * _rms(image).clamp_min(1e-30)


def _rms(images: Tensor) -> Tensor:
    return images.contiguous().square().mean((1, 2), keepdim=True).sqrt()


def _add_gradient(slopes: Tensor, images: Tensor) -> Tensor:
    """Add the forward differences down and across to (2, n, H, W) `slopes`, but for the far border."""
    slopes[0, :, :-1].add_(images[:, 1:]).sub_(images[:, :-1])
    slopes[1, :, :, :-1].add_(images[:, :, 1:]).sub_(images[:, :, :-1])
    return slopes


def _divergence(slopes: Tensor) -> Tensor:
    """Minus the transpose of the gradient, for slopes that are 0 at the far border."""
    total = slopes[0] + slopes[1]
    total[:, 1:] -= slopes[0, :, :-1]
    total[:, :, 1:] -= slopes[1, :, :, :-1]
    return total
