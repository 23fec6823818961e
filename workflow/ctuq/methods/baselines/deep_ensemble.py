"""A member of a deep ensemble (Lakshminarayanan and others, 2017): a mean and a variance for each pixel."""

from typing import Any

import torch
from torch import Tensor

from ctuq.methods.baselines.regression import Regression
from ctuq.methods.kinds import GaussianSampler
from ctuq.methods.options import DeepEnsembleOptions
from ctuq.methods.sampler import Measurement
from ctuq.methods.unet import CENTRE, ERROR, GAIN, scaled_error, soft_clip


class DeepEnsemble(Regression, GaussianSampler):
    options: DeepEnsembleOptions

    def __init__(self, **options: Any) -> None:
        super().__init__(DeepEnsembleOptions(**options), channels=1, outputs=2)

    def loss(self, fbp: Tensor, truth: Tensor) -> Tensor:
        """Return the Gaussian β-NLL (Seitzer and others, 2022). At β = 0 the easy pixels dominate."""
        mean, log_std = self._moments(fbp)
        nll = (scaled_error(mean, truth) * torch.exp(-log_std)).square() / 2 + log_std
        return (nll * torch.exp(2 * self.options.beta * log_std.detach())).mean()

    def condition(self, measurement: Measurement) -> list[Tensor]:
        mean, log_std = map(torch.cat, zip(*map(self._moments, measurement.fbp.split(1)), strict=True))
        return [mean.clamp(0, 1), ERROR * log_std.exp()]

    def _moments(self, fbp: Tensor) -> tuple[Tensor, Tensor]:
        change, log_std = self.network((fbp - CENTRE) * GAIN).chunk(2, dim=1)
        return fbp + change / GAIN, soft_clip(log_std)
