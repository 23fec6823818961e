"""A diffusion sampler that is conditioned on the FBP, with a data-consistency step after each denoising.

The denoiser is preconditioned as by Karras and others (2022), and also predicts its own variance. That makes
the data-consistency step a Gaussian posterior mean, and lets a few long steps keep the right spread.
"""

import math
import threading
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor

from ctuq.methods.baselines.regression import Regression
from ctuq.methods.options import DiffusionOptions
from ctuq.methods.sampler import Latents, Measurement
from ctuq.methods.unet import CENTRE, GAIN, soft_clip
from ctuq.physics.consistency import data_consistency_step

# About how far a truth lies from its FBP, on the [0, 1] scale.
_SPREAD = 0.03
# A condition holds only tensors, so `draw` finds the scanner here. Threads may work with different ones.
_CONDITIONED = threading.local()


class Diffusion(Regression):
    options: DiffusionOptions

    def __init__(self, **options: Any) -> None:
        super().__init__(DiffusionOptions(**options), channels=4, outputs=2)

    def loss(self, fbp: Tensor, truth: Tensor) -> Tensor:
        """Return a weighted squared error for the mean, plus a Gaussian NLL for the variance."""
        least, most = math.log(self.options.least_noise), math.log(self.options.most_noise)
        noise = torch.empty(len(fbp), 1, 1, 1, device=fbp.device).uniform_(least, most).exp()
        estimate, log_std, unit = self._denoise(truth + noise * torch.randn_like(truth), fbp, noise)
        squared = ((estimate - truth) / unit).square()
        # Weighted by 1/σ of each pixel, as a β-NLL is, or edges would take over the training.
        fit = squared * torch.exp(-log_std.detach()).clamp_max(4)
        return (fit + 0.1 * (squared.detach() * torch.exp(-2 * log_std) / 2 + log_std)).mean()

    def condition(self, measurement: Measurement) -> list[Tensor]:
        _CONDITIONED.scanner = measurement.scanner
        return [measurement.fbp, measurement.sinogram]

    def draw(self, condition: Sequence[Tensor], latents: Latents) -> Tensor:
        fbp, sinogram = (part.expand(len(latents), *part.shape[1:]) for part in condition)
        o, shape = self.options, fbp.shape[1:]
        levels = torch.logspace(
            math.log10(o.most_noise), math.log10(o.least_noise), o.sampling_steps
        ).tolist()
        noisy = fbp + o.most_noise * latents.normal(*shape)
        for noise, following in pairwise([*levels, 0.0]):
            estimate, log_std, unit = self._denoise(noisy, fbp, fbp.new_full((len(fbp), 1, 1, 1), noise))
            estimate, variance = estimate.clamp(0, 1), (unit * log_std.exp()).square()
            if o.iterations:
                updated = data_consistency_step(
                    _CONDITIONED.scanner, sinogram, estimate[:, 0], variance[:, 0], o.iterations
                )
                estimate = updated[:, None].clamp(0, 1)
            kept = (following / noise) ** 2
            fresh = following**2 * (1 - kept) + (1 - kept) ** 2 * variance
            noisy = estimate.lerp(noisy, kept) + fresh.sqrt() * latents.normal(*shape)
        return noisy.clamp(0, 1)

    def _denoise(self, noisy: Tensor, fbp: Tensor, noise: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the estimate, `log_std` and `unit`. Its standard deviation is unit × exp(log_std)."""
        total = (noise.square() + _SPREAD**2).sqrt()
        unit, guess = noise * _SPREAD / total, fbp.lerp(noisy, (_SPREAD / total).square())
        level = (noise / _SPREAD).log().expand_as(fbp) / 2
        inputs = [(fbp - CENTRE) * GAIN, (guess - CENTRE) * GAIN, (noisy - fbp) / total, level]
        images = torch.cat(inputs, dim=1)
        # One whole image at a time stays in a CPU's cache.
        parts = images.split(1 if images.is_cpu and not self.training else len(images))
        change, log_std = torch.cat([*map(self.network, parts)]).chunk(2, dim=1)
        return guess + unit * change, soft_clip(log_std), unit
