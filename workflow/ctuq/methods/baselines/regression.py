"""What the baselines share: the U-Net of a `crps` stage, on the FBP, and its training on crops."""

from abc import abstractmethod
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ctuq.methods.crops import random_crops
from ctuq.methods.muon import make_optimizer
from ctuq.methods.options import BaselineOptions
from ctuq.methods.sampler import Sampler, Step, one_cycle
from ctuq.methods.unet import Decoder, Encoder, ToPixels

# The size of a typical error on the [0, 1] scale. Losses are in this unit.
ERROR = 0.01


class UNet(nn.Module):
    """From (n, `channels`, H, W) to (n, `outputs`, H, W), which start at 0."""

    def __init__(self, channels: int, outputs: int, widths: Sequence[int], patch: int) -> None:
        super().__init__()
        self.encoder, self.decoder = Encoder(channels, widths, patch), Decoder(widths)
        last = nn.Conv2d(widths[0], outputs * patch**2, 3, padding=1)
        for parameter in last.parameters():
            nn.init.zeros_(parameter)
        self.output = nn.Sequential(nn.LeakyReLU(0.2), last, ToPixels(patch))

    def decode(self, features: Sequence[Tensor]) -> Tensor:
        return self.output(self.decoder(features)).float()

    def forward(self, images: Tensor) -> Tensor:
        return self.decode(self.encoder(images))


class Regression(Sampler):
    """Trains its `network` on the `loss` of crops, with one cycle of the learning rate."""

    options: BaselineOptions

    def __init__(self, options: BaselineOptions, channels: int, outputs: int) -> None:
        super().__init__()
        self.options, self.network = options, UNet(channels, outputs, options.widths, options.patch)

    @abstractmethod
    def loss(self, fbp: Tensor, truth: Tensor) -> Tensor: ...

    def compilable(self) -> list[nn.Module]:
        return [self.network.encoder, self.network.decoder]

    def count_steps(self, slices: int) -> int:
        return self.options.steps

    def make_optimizers(self) -> dict[str, torch.optim.Optimizer]:
        return {"network": make_optimizer(self.parameters(), self.options.weight_decay, self.options.muon)}

    def train_step(self, step: Step) -> dict[str, Tensor]:
        batch = step.slices.take(self.options.batch_size)
        loss = self.loss(
            *random_crops(torch.cat([batch.fbp, batch.truth], dim=1), self.options.crop).chunk(2, 1)
        )
        step.descend(
            "network", loss, self.options.learning_rate * one_cycle(step.number, step.total), clip=1.0
        )
        return {"loss": loss}


def error(estimate: Tensor, truth: Tensor) -> Tensor:
    """In units of ERROR. Truths are cut at 0, so an estimate below 0 is right for air, as for `crps`."""
    return torch.where(truth > 0, estimate - truth, estimate.relu()) / ERROR
