"""Outliers: rays that no image on the [0, 1] scale explains, as behind metal or from a faulty bin.

Fitting such a ray draws a streak along it. Each gets more variance instead, which grows with the square of
its residual, as under a Student's t likelihood. Sinograms are (n, views, bins).
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from ctuq.physics.precision import full_float32
from ctuq.physics.scanner import Scanner

_ROUNDS = 4
# What lies above the range also hardens the beam, so its rays are known only to this share of it.
_EXCESS_ERROR = 0.5
# A residual of up to this many standard deviations is no outlier.
_OUTLIER_THRESHOLD = 6.0
# The median size of a standard normal value.
_NORMAL_MEDIAN = 0.6745


@torch.no_grad()
def find_excess(scanner: Scanner, fbp: Tensor) -> Tensor:
    """Estimate by how much each pixel of the object exceeds 1, from its (n, H, W) `fbp`."""
    with full_float32(scanner.device):
        excess = (fbp - 1).clamp_min(0)
        # The FBP blurs a small object, so its excess is found in rounds.
        for _ in range(_ROUNDS if excess.any() else 0):
            rest = fbp - scanner.fbp(scanner.project(excess))
            excess = (excess + rest - 1).clamp_min(0) * (fbp > 1)
        return excess


def excess_variance(rays: Tensor) -> Tensor:
    """Return the variance to add where the excess projects to `rays`, and in the neighbouring bins."""
    return (_EXCESS_ERROR * F.max_pool1d(rays, 3, stride=1, padding=1)).square()


def student_t_variance(residual: Tensor, variance: Tensor) -> Tensor:
    """Return max(residual² − 6² × variance, 0), which is added to each ray's `variance`.

    The threshold of 6 rises with a slice's median residual. If all its residuals are large, it has no
    outliers: its estimate is poor, and needs every ray.
    """
    typical = (residual.abs() * variance.rsqrt()).flatten(1).median(1).values[:, None, None] / _NORMAL_MEDIAN
    allowed = _OUTLIER_THRESHOLD**2 * typical.clamp_min(1).square() * variance
    return (residual.square() - allowed).clamp_min(0)
