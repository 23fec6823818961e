"""Deep posterior sampling (Adler and Öktem, 2018): a conditional Wasserstein GAN with a pair critic."""

import copy
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.optim.swa_utils import get_ema_multi_avg_fn

from ctuq.methods.options import DPSOptions
from ctuq.methods.sampler import Latents, Measurement, Sampler, Step, one_cycle, steps_for
from ctuq.methods.training.batches import take_crops
from ctuq.methods.unet import CENTRE, GAIN, Decoder, Encoder, FastPixelShuffle, Noise, fresh_noise

# Takes pairs (n, 2, H, W) and their condition (n, C, H, W), and returns (n,) scores.
Critic = Callable[[Tensor, Tensor], Tensor]


class Generator(nn.Module):
    """A residual U-Net on the FBP with a linear output. Latents join the decoder at every scale."""

    def __init__(self, options: DPSOptions) -> None:
        super().__init__()
        self.encoder = Encoder(1, options.widths, options.patch, options.batch_norm)
        self.decoder = Decoder(options.widths, options.latents, options.batch_norm)
        if options.warm_steps:
            # The warm start sees no latents, and at full strength they would then swamp what it learned.
            for weight in self.decoder.inject.parameters():
                nn.init.normal_(weight, std=0.02)
        last = nn.Conv2d(options.widths[0], options.patch**2, 3, padding=1)
        self.output = nn.Sequential(nn.LeakyReLU(0.2), last, FastPixelShuffle(options.patch))

    def encode(self, fbp: Tensor) -> list[Tensor]:
        return [fbp, *self.encoder((fbp - CENTRE) * GAIN)]

    def decode(self, encoded: Sequence[Tensor], noise: Noise | None) -> Tensor:
        fbp, *skips = encoded
        # Drawn outside the decoder, which would draw other numbers if it were compiled.
        latents = [noise(self.decoder.latents, *skip.shape[-2:]) for skip in skips[::-1]] if noise else []
        return fbp + self.output(self.decoder(skips, latents)) / GAIN


class PairCritic(nn.Module):
    """Scores two images beside their condition. No batch norm: the gradient penalty is for each pair."""

    def __init__(self, options: DPSOptions) -> None:
        super().__init__()
        self.encoder = Encoder(3, options.critic_widths, options.patch)
        width = options.critic_widths[-1]
        self.score = nn.Sequential(nn.Conv2d(width, width, 1), nn.LeakyReLU(0.2), nn.Conv2d(width, 1, 1))

    def forward(self, pair: Tensor, condition: Tensor) -> Tensor:
        scores = self.score(self.encoder(torch.cat([pair, condition], dim=1))[-1]).flatten(1)
        # Dividing by the root keeps the gradient's norm the same whatever the image's size.
        return scores.sum(1) / scores.shape[1] ** 0.5


class DPS(Sampler):
    """Trains adversarially, after `warm_steps` on the squared error where the budget is small."""

    def __init__(self, **options: Any) -> None:
        super().__init__()
        self.options = DPSOptions(**options)
        self.generator = Generator(self.options)
        self.critic = PairCritic(self.options)
        self.average = copy.deepcopy(self.generator).requires_grad_(False) if self.options.averaging else None

    def compilable(self) -> list[nn.Module]:
        # Not the critic: compiled code has no second derivative, which the gradient penalty needs.
        generators = [self.generator] if self.average is None else [self.generator, self.average]
        return [half for generator in generators for half in (generator.encoder, generator.decoder)]

    def count_steps(self, slices: int) -> int:
        options = self.options
        return options.warm_steps + steps_for(options.epochs, options.steps, slices, options.batch_size)

    def make_optimizers(self) -> dict[str, torch.optim.Optimizer]:
        options = self.options

        def adam(network: nn.Module, rate: float) -> torch.optim.Adam:
            decay = options.weight_decay
            return torch.optim.Adam(network.parameters(), rate, (0.5, 0.9), weight_decay=decay, fused=True)

        return {
            "warm": torch.optim.Adam(self.generator.parameters(), betas=(0.9, 0.99), fused=True),
            "generator": adam(self.generator, options.learning_rate),
            "critic": adam(self.critic, options.critic_learning_rate or options.learning_rate),
        }

    def train_step(self, step: Step) -> dict[str, Tensor]:
        if step.number < self.options.warm_steps:
            losses, decay = self._warm_step(step), 0.0
        else:
            for _ in range(self.options.critic_steps):
                losses = self._critic_step(step)
            self._generator_step(step)
            decay = self.options.averaging
        if self.average is not None:
            update = get_ema_multi_avg_fn(decay)
            update(list(self.average.parameters()), list(self.generator.parameters()), None)
            for averaged, current in zip(self.average.buffers(), self.generator.buffers(), strict=True):
                averaged.copy_(current)
        return losses

    def _warm_step(self, step: Step) -> dict[str, Tensor]:
        fbp, truth = take_crops(step.slices, self.options.batch_size, self.options.crop)
        loss = F.mse_loss(self.generator.decode(self.generator.encode(fbp), None), truth)
        rate = self.options.warm_learning_rate * one_cycle(step.number, self.options.warm_steps)
        step.descend("warm", loss * GAIN**2, rate, clip=0.1)
        return {"mse": loss}

    def _critic_inputs(self, step: Step) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Return the truth, two samples and the condition, scaled for the critic."""
        fbp, truth = take_crops(step.slices, self.options.batch_size, self.options.crop)
        encoded = self.generator.encode(fbp)
        first, second = (self.generator.decode(encoded, fresh_noise(len(fbp), fbp.device)) for _ in range(2))
        if not self.options.centre_critic:
            x, g1, g2, y = ((image - CENTRE) * GAIN for image in (truth, first, second, fbp))
            return x, g1, g2, y
        # The output without latents depends on the FBP alone, so subtracting it hides nothing.
        with torch.no_grad():
            centre = self.generator.decode(encoded, None)
        x, g1, g2 = ((image - centre) * GAIN**2 for image in (truth, first, second))
        return x, g1, g2, (centre - CENTRE) * GAIN

    def _critic_step(self, step: Step) -> dict[str, Tensor]:
        with torch.no_grad():
            inputs = self._critic_inputs(step)
        distance, drift = pair_distance(self.critic, *inputs)
        penalty = gradient_penalty(self.critic, *inputs)
        weighted = self.options.gradient_penalty * penalty + self.options.drift_penalty * drift
        step.descend("critic", weighted - distance)
        return {"wasserstein": distance, "gradient_penalty": penalty}

    def _generator_step(self, step: Step) -> None:
        truth, first, second, condition = self._critic_inputs(step)
        distance, _ = pair_distance(self.critic, truth, first, second, condition)
        # E(g₁ − x)(g₂ − x) is the squared error of the mean: unlike one sample's, it spares the spread.
        mean_error = ((first - truth) * (second - truth)).mean()
        step.descend("generator", distance + self.options.anchor * mean_error)

    def condition(self, measurement: Measurement) -> list[Tensor]:
        generator = self.average or self.generator
        encoded = [generator.encode(fbp) for fbp in measurement.fbp.split(1)]
        return [torch.cat(level) for level in zip(*encoded, strict=True)]

    def draw(self, condition: Sequence[Tensor], latents: Latents) -> Tensor:
        return (self.average or self.generator).decode(condition, latents.normal)


def pairs(truth: Tensor, first: Tensor, second: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return (x, g₁), (g₂, x) and (g₁, g₂). The last exposes a generator that ignores its latents."""
    return torch.cat([truth, first], 1), torch.cat([second, truth], 1), torch.cat([first, second], 1)


def pair_distance(
    critic: Critic, truth: Tensor, first: Tensor, second: Tensor, condition: Tensor
) -> tuple[Tensor, Tensor]:
    """Return W = ½D(x, g₁, y) + ½D(g₂, x, y) − D(g₁, g₂, y), and the drift: mean D² of the pairs with x."""
    scores = critic(torch.cat(pairs(truth, first, second)), condition.repeat(3, 1, 1, 1)).float()
    mixed, generated = scores[: 2 * len(truth)], scores[2 * len(truth) :]
    return mixed.mean() - generated.mean(), mixed.square().mean()


def gradient_penalty(
    critic: Critic, truth: Tensor, first: Tensor, second: Tensor, condition: Tensor
) -> Tensor:
    """Return mean (‖∇D‖ − 1)² between a generated pair and one with the truth. The norm spans a pair."""
    left, right, generated = pairs(truth, first, second)
    side, share = torch.rand(2, len(truth), 1, 1, 1, device=truth.device)
    between = torch.lerp(generated, torch.where(side < 0.5, left, right), share).detach().requires_grad_()
    # A second derivative is too coarse in half precision.
    with torch.autocast(truth.device.type, enabled=False):
        (gradient,) = torch.autograd.grad(critic(between, condition).sum(), between, create_graph=True)
        return (torch.linalg.vector_norm(gradient.flatten(1), dim=1) - 1).square().mean()
