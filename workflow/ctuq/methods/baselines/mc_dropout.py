"""Monte Carlo dropout (Gal and Ghahramani, 2016): a U-Net that keeps dropping channels when it samples."""

from collections.abc import Sequence
from statistics import NormalDist
from typing import Any

import torch
from torch import Tensor

from ctuq.methods.baselines.regression import Regression
from ctuq.methods.options import DropoutOptions
from ctuq.methods.sampler import Latents, Measurement
from ctuq.methods.unet import CENTRE, GAIN, Noise, fresh_noise, scaled_error


class MCDropout(Regression):
    """Channels are dropped where each level enters the decoder, so the encoder runs once for all draws."""

    options: DropoutOptions

    def __init__(self, **options: Any) -> None:
        super().__init__(DropoutOptions(**options), channels=1, outputs=1)

    def loss(self, fbp: Tensor, truth: Tensor) -> Tensor:
        estimate = self._decode_with_dropout([fbp, *self._encode(fbp)], fresh_noise(len(fbp), fbp.device))
        return scaled_error(estimate, truth).abs().pow(self.options.power).mean()

    def condition(self, measurement: Measurement) -> list[Tensor]:
        levels = zip(*map(self._encode, measurement.fbp.split(1)), strict=True)
        return [measurement.fbp, *map(torch.cat, levels)]

    def draw(self, condition: Sequence[Tensor], latents: Latents) -> Tensor:
        return self._decode_with_dropout(condition, latents.normal).clamp(0, 1)

    def _encode(self, fbp: Tensor) -> list[Tensor]:
        return self.network.encoder((fbp - CENTRE) * GAIN)

    def _decode_with_dropout(self, condition: Sequence[Tensor], noise: Noise) -> Tensor:
        (fbp, *features), rate = condition, self.options.dropout
        kept = [noise(level.shape[1], 1, 1) > NormalDist().inv_cdf(rate) for level in features]
        thinned = [level * (keep / (1 - rate)) for level, keep in zip(features, kept, strict=True)]
        return fbp + self.network.decode(thinned) / GAIN
