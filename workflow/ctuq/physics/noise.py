"""The noise of a measurement. Simulation and data consistency ask the same model, so they agree."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from ctuq.physics.precision import at_least_float32


class NoiseModel(Protocol):
    """Sinograms are (n, views, bins)."""

    def add(self, sinograms: Tensor, random: np.random.Generator) -> Tensor:
        """Noiseless `sinograms`, with one draw of the noise."""

    def level(self, sinograms: Tensor) -> Tensor:
        """(n, 1, 1) root mean square of the noise that the settings give these `sinograms`."""

    def variance(self, sinograms: Tensor) -> Tensor:
        """Of each ray of measured `sinograms`, in their shape."""


@dataclass(frozen=True)
class GaussianNoise:
    """White noise, scaled so that 20 log₁₀(‖y₀‖ / ‖y − y₀‖) is exactly `snr_db` for each slice."""

    snr_db: float

    def add(self, sinograms: Tensor, random: np.random.Generator) -> Tensor:
        normal = torch.from_numpy(random.standard_normal(sinograms.shape, np.float32)).to(sinograms.device)
        return sinograms + self.level(sinograms) * (normal / _rms(normal))

    def level(self, sinograms: Tensor) -> Tensor:
        return _rms(sinograms) * 10 ** (-self.snr_db / 20)

    def variance(self, sinograms: Tensor) -> Tensor:
        """`level`², or more if the negative readings show more. Those are of air, so they are noise alone."""
        negative = at_least_float32(sinograms).clamp_max(0)
        count = (negative < 0).sum((1, 2), keepdim=True).clamp_min(1)
        observed = (negative.square().sum((1, 2), keepdim=True) / count).sqrt()
        return torch.maximum(self.level(sinograms), observed).square().expand_as(sinograms)


def _rms(sinograms: Tensor) -> Tensor:
    return at_least_float32(sinograms).square().mean((1, 2), keepdim=True).sqrt()
