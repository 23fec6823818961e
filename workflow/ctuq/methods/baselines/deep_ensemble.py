"""A member of a deep ensemble (Lakshminarayanan and others, 2017): a mean and a variance for each pixel."""

from typing import Any

import torch
from torch import Tensor

from ctuq.methods.baselines.regression import ERROR, Regression, error
from ctuq.methods.kinds import GaussianSampler
from ctuq.methods.options import DeepEnsembleOptions
from ctuq.methods.sampler import Measurement
from ctuq.methods.unet import CENTRE, GAIN, within_four


class DeepEnsemble(Regression, GaussianSampler):
    options: DeepEnsembleOptions

    def __init__(self, **options: Any) -> None:
        super().__init__(DeepEnsembleOptions(**options), channels=1, outputs=2)

    def loss(self, fbp: Tensor, truth: Tensor) -> Tensor:
        """The Gaussian β-NLL (Seitzer and others, 2022). At β = 0 the easy pixels take over the training."""
        mean, spread = self._moments(fbp)
        nll = (error(mean, truth) * torch.exp(-spread)).square() / 2 + spread
        return (nll * torch.exp(2 * self.options.beta * spread.detach())).mean()

    def condition(self, measurement: Measurement) -> list[Tensor]:
        mean, spread = map(torch.cat, zip(*map(self._moments, measurement.fbp.split(1)), strict=True))
        return [mean.clamp(0, 1), ERROR * spread.exp()]

    def _moments(self, fbp: Tensor) -> tuple[Tensor, Tensor]:
        change, spread = self.network((fbp - CENTRE) * GAIN).chunk(2, dim=1)
        return fbp + change / GAIN, within_four(spread)
