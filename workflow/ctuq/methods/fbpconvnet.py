"""FBPConvNet (Jin and others, 2017): a residual U-Net on the FBP, with one answer."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ctuq.methods.kinds import ImageMethod
from ctuq.methods.options import FBPConvNetOptions
from ctuq.methods.sampler import Measurement, Step, one_cycle, steps_for
from ctuq.methods.training.batches import take_crops


def _normalised(layer: nn.Conv2d | nn.ConvTranspose2d) -> nn.Sequential:
    return nn.Sequential(layer, nn.BatchNorm2d(layer.out_channels), nn.ReLU(inplace=True))


def _layers(*widths: int) -> nn.Sequential:
    return nn.Sequential(*(_normalised(nn.Conv2d(a, b, 3, padding=1)) for a, b in pairwise(widths)))


class Network(nn.Module):
    """A U-Net with three layers at the first width and two at each other. It adds its output to the FBP."""

    def __init__(self, widths: Sequence[int], patch: int) -> None:
        super().__init__()
        self.patch = patch
        self.first = _layers(patch**2, *[widths[0]] * 3)
        self.down = nn.ModuleList(_layers(fine, coarse, coarse) for fine, coarse in pairwise(widths))
        rising = list(pairwise(widths[::-1]))
        self.up = nn.ModuleList(_normalised(nn.ConvTranspose2d(a, b, 3, 2, 1, 1)) for a, b in rising)
        self.merge = nn.ModuleList(_layers(2 * fine, fine, fine) for _, fine in rising)
        self.last = nn.Conv2d(widths[0], patch**2, 1)

    def forward(self, fbp: Tensor) -> Tensor:
        skips = [self.first(F.pixel_unshuffle(fbp, self.patch))]
        for down in self.down:
            skips.append(down(F.max_pool2d(skips[-1], 2)))
        features = skips.pop()
        for up, merge in zip(self.up, self.merge, strict=True):
            features = merge(torch.cat([up(features), skips.pop()], dim=1))
        return fbp + F.pixel_shuffle(self.last(features), self.patch)


class FBPConvNet(ImageMethod):
    """Trains the network on the mean squared error."""

    def __init__(self, **options: Any) -> None:
        super().__init__()
        self.options = FBPConvNetOptions(**options)
        self.network = Network(self.options.widths, self.options.patch)
        if self.options.zero_start:
            for parameter in self.network.last.parameters():
                nn.init.zeros_(parameter)

    def compilable(self) -> list[nn.Module]:
        return [self.network]

    def count_steps(self, slices: int) -> int:
        return steps_for(self.options.epochs, self.options.steps, slices, self.options.batch_size)

    def make_optimizers(self) -> dict[str, torch.optim.Optimizer]:
        rate, decay = self.options.learning_rate, self.options.weight_decay
        return {"network": torch.optim.Adam(self.parameters(), rate, weight_decay=decay, fused=True)}

    def train_step(self, step: Step) -> dict[str, Tensor]:
        fbp, truth = take_crops(step.slices, self.options.batch_size, self.options.crop)
        loss = F.mse_loss(self.network(fbp), truth)
        share = one_cycle(step.number, step.total) if self.options.decay_rate else 1.0
        step.descend("network", loss, self.options.learning_rate * share)
        return {"mse": loss}

    def reconstruct(self, measurement: Measurement) -> Tensor:
        return torch.cat([self.network(fbp) for fbp in measurement.fbp.split(1)])
