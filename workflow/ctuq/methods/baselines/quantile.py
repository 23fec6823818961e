"""Pixelwise quantile regression, as in im2im-uq (Angelopoulos and others, 2022)."""

from typing import Any

import torch
from torch import Tensor

from ctuq.methods.baselines.regression import Regression
from ctuq.methods.kinds import IntervalMethod
from ctuq.methods.options import QuantileOptions
from ctuq.methods.sampler import Measurement
from ctuq.methods.unet import CENTRE, ERROR, GAIN, scaled_error, soft_clip


class QuantileRegression(Regression, IntervalMethod):
    """Trains on the pinball loss. The ends are distances from the estimate, so they cannot cross it."""

    options: QuantileOptions

    def __init__(self, **options: Any) -> None:
        super().__init__(QuantileOptions(**options), channels=1, outputs=3)

    def loss(self, fbp: Tensor, truth: Tensor) -> Tensor:
        (lower, estimate, upper), tail = self._ends(fbp), self.options.alpha / 2
        loss = scaled_error(estimate, truth).abs().pow(self.options.power)
        for end, level in ((lower, tail), (upper, 1 - tail)):
            above = scaled_error(end, truth)
            loss = loss + torch.maximum((1 - level) * above, -level * above)
        return loss.mean()

    def intervals(self, measurement: Measurement) -> tuple[Tensor, Tensor, Tensor]:
        parts = zip(*map(self._ends, measurement.fbp.split(1)), strict=True)
        lower, estimate, upper = (torch.cat(part).clamp(0, 1) for part in parts)
        return lower, estimate, upper

    def _ends(self, fbp: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        change, down, up = self.network((fbp - CENTRE) * GAIN).chunk(3, dim=1)
        estimate = fbp + change / GAIN
        return (
            estimate - ERROR * soft_clip(down).exp(),
            estimate,
            estimate + ERROR * soft_clip(up).exp(),
        )
