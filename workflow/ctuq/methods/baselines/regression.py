"""What the baselines share: the U-Net of a `crps` stage, on the FBP, and its training on crops."""

from abc import abstractmethod
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ctuq.methods.muon import make_optimizer
from ctuq.methods.options import BaselineOptions
from ctuq.methods.sampler import Sampler, Step, one_cycle
from ctuq.methods.training.batches import take_crops
from ctuq.methods.unet import Decoder, Encoder, FastPixelShuffle


class UNet(nn.Module):
    """Maps (n, `channels`, H, W) to (n, `outputs`, H, W). Its output is 0 before training."""

    def __init__(self, channels: int, outputs: int, widths: Sequence[int], patch: int) -> None:
        super().__init__()
        self.encoder, self.decoder = Encoder(channels, widths, patch), Decoder(widths)
        last = nn.Conv2d(widths[0], outputs * patch**2, 3, padding=1)
        for parameter in last.parameters():
            nn.init.zeros_(parameter)
        self.output = nn.Sequential(nn.LeakyReLU(0.2), last, FastPixelShuffle(patch))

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
        loss = self.loss(*take_crops(step.slices, self.options.batch_size, self.options.crop))
        rate = self.options.learning_rate * one_cycle(step.number, step.total)
        step.descend("network", loss, rate, clip=1.0)
        return {"loss": loss}
