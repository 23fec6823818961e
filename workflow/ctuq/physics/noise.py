"""The noise of a measurement. Simulation and data consistency ask the same model, so they agree."""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from ctuq.physics.precision import at_least_float32

# The variance of a ray that was not measured: too large for its reading to count, but finite.
UNMEASURED_VARIANCE = 1e12
# To estimate the noise, rays are put in this many groups by their reading, for differences of this order.
_GROUPS, _ORDER = 16, 12
# The variance that a scan's own grain adds to a ray, for each unit of its reading.
_GRAIN = 1e-4
# No noise is estimated below this share of the readings: 70 dB.
_LEAST_SHARE = 10**-3.5


def measured_views(sinograms: Tensor) -> Tensor:
    """Return the (n, views) mask of the measured views. A view that is all zeros was not measured."""
    return sinograms.abs().amax(-1) != 0  # a tenth of the time of `any`


class NoiseModel(Protocol):
    """Sinograms are (n, views, bins)."""

    def add(self, sinograms: Tensor, random: np.random.Generator) -> Tensor:
        """Add one draw of the noise to the measured views of noiseless `sinograms`."""

    def carry(
        self, noisy: np.ndarray, before: np.ndarray, after: np.ndarray, random: np.random.Generator
    ) -> np.ndarray:
        """Give the sinogram `after` a change the same noise that `noisy` has over the one `before` it."""

    def level(self, sinograms: Tensor) -> Tensor:
        """Return the (n, 1, 1) root mean square, over the measured views, of the nominal noise."""

    def variance(self, sinograms: Tensor) -> Tensor:
        """Return the variance of each ray of measured `sinograms`."""


@dataclass(frozen=True)
class GaussianNoise:
    """White noise, scaled so that 20 log₁₀(‖y₀‖ / ‖y − y₀‖) is exactly `snr_db` for each slice.

    With `of_images` the measurement is an image, in which a row of zeros was measured like any other.
    """

    snr_db: float
    of_images: bool = False

    def add(self, sinograms: Tensor, random: np.random.Generator) -> Tensor:
        normal = torch.from_numpy(random.standard_normal(sinograms.shape, np.float32)).to(sinograms.device)
        measured = self._measured(sinograms)
        unit = normal / view_rms(normal, measured).clamp_min(1e-12)
        return sinograms + self.level(sinograms) * unit * measured[..., None]

    def carry(
        self, noisy: np.ndarray, before: np.ndarray, after: np.ndarray, random: np.random.Generator
    ) -> np.ndarray:
        return after + (noisy - before)

    def level(self, sinograms: Tensor) -> Tensor:
        return view_rms(sinograms, self._measured(sinograms)) * 10 ** (-self.snr_db / 20)

    def variance(self, sinograms: Tensor) -> Tensor:
        """Return `level`², or more if the rays through air show more."""
        variance = torch.maximum(self.level(sinograms), _air_variance(sinograms).sqrt()).square()
        return variance.where(self._measured(sinograms)[..., None], UNMEASURED_VARIANCE).expand_as(sinograms)

    def _measured(self, sinograms: Tensor) -> Tensor:
        return measured_views(sinograms) | self.of_images


@dataclass(frozen=True)
class PoissonNoise:
    """A ray that reads y counts Poisson(`photons` × exp(−μ y)), and then reads ln(`photons` / counts) / μ.

    μ is `attenuation_per_pixel`, of a pixel of value 1. A ray that no photon survives counts one.
    """

    photons: float
    attenuation_per_pixel: float

    def add(self, sinograms: Tensor, random: np.random.Generator) -> Tensor:
        noisy = self._readings(random.poisson(self._counts(sinograms.detach().cpu().double().numpy())))
        return torch.from_numpy(noisy).to(sinograms).where(measured_views(sinograms)[..., None], 0)

    def carry(
        self, noisy: np.ndarray, before: np.ndarray, after: np.ndarray, random: np.random.Generator
    ) -> np.ndarray:
        """Thin the counted photons where matter was added, and draw more where it was taken away."""
        counted, earlier, later = (self._counts(rays.astype(float)) for rays in (noisy, before, after))
        surviving = np.exp(-self.attenuation_per_pixel * np.maximum(after - before, 0, dtype=float))
        kept = random.binomial(counted.round().astype(np.int64), surviving)
        return self._readings(kept + random.poisson(np.maximum(later - earlier, 0)))

    def level(self, sinograms: Tensor) -> Tensor:
        return view_rms(self._stated_variance(sinograms).sqrt(), measured_views(sinograms))

    def variance(self, sinograms: Tensor) -> Tensor:
        """Return 1 / (μ² counts), scaled up if the rays through air show more noise than `photons` give."""
        excess = _air_variance(sinograms) * (self.photons * self.attenuation_per_pixel**2)
        variance = self._stated_variance(sinograms) * excess.clamp_min(1)
        return variance.where(measured_views(sinograms)[..., None], UNMEASURED_VARIANCE)

    def _stated_variance(self, sinograms: Tensor) -> Tensor:
        log_counts = math.log(self.photons) - self.attenuation_per_pixel * at_least_float32(sinograms)
        return (-log_counts.clamp_min(0)).exp() / self.attenuation_per_pixel**2

    def _counts(self, readings: np.ndarray) -> np.ndarray:
        return self.photons * np.exp(-self.attenuation_per_pixel * readings)

    def _readings(self, counts: np.ndarray) -> np.ndarray:
        return np.log(self.photons / np.maximum(counts, 1)) / self.attenuation_per_pixel


def estimated_variance(sinograms: Tensor) -> Tensor:
    """Return the variance of each ray, from the sinograms alone. It suits Gaussian noise and counted photons.

    High differences along the detector leave the noise. Their median is taken among rays of about the same
    reading. Edges only add to it, so it is held to that of the rays that read more, which have no less noise.
    """
    variances = np.full(sinograms.shape, UNMEASURED_VARIANCE, np.float32)
    for variance, sinogram in zip(variances, at_least_float32(sinograms).numpy(force=True), strict=True):
        if not (measured := sinogram.any(1)).any():
            continue
        views = np.pad(sinogram[measured], [(0, 0), (_ORDER // 2, _ORDER // 2)], "reflect")
        # These means and differences are independent under white noise.
        levels = np.lib.stride_tricks.sliding_window_view(views, _ORDER + 1, axis=1).mean(2)
        sigmas = np.abs(np.diff(views, _ORDER)).ravel() / (0.6745 * math.comb(2 * _ORDER, _ORDER) ** 0.5)
        groups = np.array_split(levels.ravel().argsort(kind="stable"), min(_GROUPS, levels.size))
        readings = np.array([np.median(levels.ravel()[group]) for group in groups])
        found = np.array([np.median(sigmas[group]) ** 2 for group in groups])
        least = max(found.min(), _LEAST_SHARE**2 * np.square(views, dtype=float).mean(), 1e-12)
        rising = np.minimum.accumulate(np.maximum(found - _GRAIN * readings, least)[::-1])[::-1]
        variance[measured] = np.exp(np.interp(levels, readings, np.log(rising)))
    return torch.from_numpy(variances).to(sinograms.device)


def _air_variance(sinograms: Tensor) -> Tensor:
    """Return the (n, 1, 1) mean square of the negative readings, which are of air, and so noise alone."""
    negative = at_least_float32(sinograms).clamp_max(0)
    count = (negative < 0).sum((1, 2), keepdim=True).clamp_min(1)
    return negative.square().sum((1, 2), keepdim=True) / count


def view_rms(values: Tensor, measured: Tensor) -> Tensor:
    """Return the (n, 1, 1) root mean square of `values` in the (n, views) `measured` views, or 0."""
    share = measured.sum(1).clamp_min(1).float()[:, None, None] / measured.shape[1]
    squares = at_least_float32(values).square() * measured[..., None]
    return (squares.mean((1, 2), keepdim=True) / share).sqrt()
