"""The noise of a measurement. Simulation and data consistency ask the same model, so they agree."""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from ctuq.physics.precision import at_least_float32

# Of a ray that was not measured: too large for its reading to count, but finite.
UNMEASURED_VARIANCE = 1e12


def measured_views(sinograms: Tensor) -> Tensor:
    """(n, views) mask. A view that is all zeros was not measured."""
    return (sinograms != 0).any(-1)


class NoiseModel(Protocol):
    """Sinograms are (n, views, bins)."""

    def add(self, sinograms: Tensor, random: np.random.Generator) -> Tensor:
        """Noiseless `sinograms`, with one draw of the noise in their measured views."""

    def level(self, sinograms: Tensor) -> Tensor:
        """(n, 1, 1) root mean square, over the measured views, of the noise that the settings give them."""

    def variance(self, sinograms: Tensor) -> Tensor:
        """Of each ray of measured `sinograms`, in their shape."""


@dataclass(frozen=True)
class GaussianNoise:
    """White noise, scaled so that 20 log₁₀(‖y₀‖ / ‖y − y₀‖) is exactly `snr_db` for each slice.

    Without `has_rays` the measurement is an image, in which a row of zeros was measured like any other.
    """

    snr_db: float
    has_rays: bool = True

    def add(self, sinograms: Tensor, random: np.random.Generator) -> Tensor:
        normal = torch.from_numpy(random.standard_normal(sinograms.shape, np.float32)).to(sinograms.device)
        measured = self._measured(sinograms)
        unit = normal / view_rms(normal, measured).clamp_min(1e-12)
        return sinograms + self.level(sinograms) * unit * measured[..., None]

    def level(self, sinograms: Tensor) -> Tensor:
        return view_rms(sinograms, self._measured(sinograms)) * 10 ** (-self.snr_db / 20)

    def variance(self, sinograms: Tensor) -> Tensor:
        """`level`², or more if the negative readings show more. Those are of air, so they are noise alone."""
        negative = at_least_float32(sinograms).clamp_max(0)
        count = (negative < 0).sum((1, 2), keepdim=True).clamp_min(1)
        observed = (negative.square().sum((1, 2), keepdim=True) / count).sqrt()
        variance = torch.maximum(self.level(sinograms), observed).square()
        return variance.where(self._measured(sinograms)[..., None], UNMEASURED_VARIANCE).expand_as(sinograms)

    def _measured(self, sinograms: Tensor) -> Tensor:
        return measured_views(sinograms) | (not self.has_rays)


@dataclass(frozen=True)
class PoissonNoise:
    """A ray that reads y counts Poisson(`photons` × exp(−μ y)), and then reads ln(`photons` / counts) / μ.

    μ is `attenuation_per_pixel`, of a pixel of value 1. A ray that no photon survives counts one.
    """

    photons: float
    attenuation_per_pixel: float

    def add(self, sinograms: Tensor, random: np.random.Generator) -> Tensor:
        integrals = self.attenuation_per_pixel * sinograms.detach().cpu().double().numpy()
        counts = random.poisson(self.photons * np.exp(-integrals))
        noisy = np.log(self.photons / np.maximum(counts, 1)) / self.attenuation_per_pixel
        return torch.from_numpy(noisy).to(sinograms).where(measured_views(sinograms)[..., None], 0)

    def level(self, sinograms: Tensor) -> Tensor:
        return view_rms(self.variance(sinograms).sqrt(), measured_views(sinograms))

    def variance(self, sinograms: Tensor) -> Tensor:
        """1 / (μ² counts), with the counts that the reading stands for."""
        log_counts = math.log(self.photons) - self.attenuation_per_pixel * at_least_float32(sinograms)
        variance = (-log_counts.clamp_min(0)).exp() / self.attenuation_per_pixel**2
        return variance.where(measured_views(sinograms)[..., None], UNMEASURED_VARIANCE)


def view_rms(values: Tensor, measured: Tensor) -> Tensor:
    """(n, 1, 1) root mean square of (n, views, bins) `values` in the (n, views) `measured` ones, or 0."""
    share = measured.sum(1).clamp_min(1)[:, None, None] / measured.shape[1]
    squares = at_least_float32(values).square() * measured[..., None]
    return (squares.mean((1, 2), keepdim=True) / share).sqrt()
