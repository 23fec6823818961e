"""A sampler for objects of one material. One U-Net is applied in rounds to the log-odds of the material.

Before each round the sinogram is set against the present odds. Training keeps a pool of slices part-way
through their rounds, and advances a batch of them by one round a step. So a step costs one pass of the
network, and the network still learns from the states that it makes itself.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ctuq.methods.binary.filling import coherent_noise, filled_share
from ctuq.methods.binary.turning import arc_of, rotated
from ctuq.methods.crps.proper_scores import crps
from ctuq.methods.options import BinaryOptions
from ctuq.methods.sampler import Latents, Measurement, Sampler, Step, one_cycle
from ctuq.methods.unet import Decoder, Encoder
from ctuq.physics.consistency import gaussian_update
from ctuq.physics.precision import full_float32
from ctuq.physics.scanner import Scanner
from ctuq.physics.systematic import SystematicErrors

_INPUTS, _OUTPUTS = 5, 2
_MOST_ODDS = 12.0
# No pixel is so sure that the sinogram cannot move it.
_LEAST_VARIANCE = 0.003
# Batches in the pool. They take turns, so that neighbouring steps see different slices.
_BATCHES = 4
# An arc that lies this near to those of training is not turned.
_NEAR_DEGREES = 2.0


class Binary(Sampler):
    """`arcs` holds the middle of the arcs of training, and the shortest and the longest, in degrees."""

    arcs: Tensor

    def __init__(self, **options: Any) -> None:
        super().__init__()
        self.options = o = BinaryOptions(**options)
        self.encoder, self.decoder = Encoder(_INPUTS, o.widths, o.patch), Decoder(o.widths)
        last = nn.Conv2d(o.widths[0], _OUTPUTS * o.patch**2, 3, padding=1)
        for parameter in last.parameters():
            nn.init.zeros_(parameter)
        self.head = nn.Sequential(nn.LeakyReLU(0.2), last, nn.PixelShuffle(o.patch))
        self.register_buffer("arcs", torch.tensor([0.0, 360.0, 0.0]))
        # (batch of the pool, slice, its truth + log-odds + sinogram). Empty once training is over.
        self._pool = torch.empty(0)

    def get_extra_state(self) -> Tensor:
        return self._pool

    def set_extra_state(self, state: Tensor) -> None:
        self._pool = state.to(self.arcs.device)

    def compilable(self) -> list[nn.Module]:
        return [self.encoder, self.decoder]

    def count_steps(self, slices: int) -> int:
        return self.options.steps

    def make_optimizers(self) -> dict[str, torch.optim.Optimizer]:
        decay = self.options.weight_decay
        network = torch.optim.AdamW(self.parameters(), betas=(0.9, 0.98), weight_decay=decay, fused=True)
        return {"network": network}

    def train_step(self, step: Step) -> dict[str, Tensor]:
        o, (visit, turn) = self.options, divmod(step.number, _BATCHES)
        fresh = [k for k in range(o.batch_size) if not visit or (visit + k) % o.rounds == 0]
        scanner = step.slices.at([0]).scanner
        size, shape = scanner.geometry.size, scanner.geometry.shape
        parts = [size**2, size**2, shape[0] * shape[1]]
        if not step.number:
            self._pool = self.arcs.new_zeros(_BATCHES, o.batch_size, sum(parts))
        if fresh:
            self._pool[turn, fresh] = self._new_slices(step, len(fresh))
        truth, odds, sinogram = self._pool[turn].clone().split(parts, dim=1)
        truth, odds = (image.unflatten(1, (1, size, size)) for image in (truth, odds))

        odds, wholeness = self._round(scanner, sinogram.unflatten(1, shape), odds)
        self._pool[turn, :, size**2 : 2 * size**2] = odds.detach().flatten(1)
        first, second = (filled_share(odds.detach(), wholeness, torch.randn_like(odds)) for _ in range(2))
        losses = {
            "cross_entropy": F.binary_cross_entropy_with_logits(odds, truth),
            "crps": crps(first, second, truth),
        }
        rate = o.learning_rate * one_cycle(step.number, step.total)
        step.descend("network", losses["cross_entropy"] + losses["crps"], rate, clip=1.0)
        if step.number == step.total - 1:
            self._pool = torch.empty(0)
        return losses

    @torch.no_grad()
    def _new_slices(self, step: Step, count: int) -> Tensor:
        """Rows of the pool, at even odds, whose sinograms have the errors of a real scanner."""
        batch = step.slices.take(count)
        scanner, sinogram = batch.scanner, batch.sinogram
        middle, span = arc_of(scanner, sinogram)
        self.arcs.copy_(
            torch.stack([middle[0], span.min().minimum(self.arcs[1]), span.max().maximum(self.arcs[2])])
        )
        with full_float32(scanner.device):
            if errors := self._errors(scanner, sinogram):
                sinogram = sinogram + errors.draw()
        truth = (batch.truth / self.options.material).clamp(0, 1).flatten(1)
        return torch.cat([truth, torch.zeros_like(truth), sinogram.flatten(1)], dim=1)

    def _errors(self, scanner: Scanner, sinogram: Tensor) -> SystematicErrors | None:
        size = self.options.systematic_errors
        return (
            SystematicErrors(scanner.geometry.beam, sinogram, size)
            if size and scanner.geometry.has_rays
            else None
        )

    def _round(self, scanner: Scanner, sinogram: Tensor, odds: Tensor) -> tuple[Tensor, Tensor]:
        """The next log-odds, and the log-odds of the `wholeness` of `filled_share`: (n, 1, H, W) each."""
        material, chance = self.options.material, odds.sigmoid()
        variance = chance * (1 - chance) + _LEAST_VARIANCE
        errors = self._errors(scanner, scanner.distinct(sinogram))
        moved = gaussian_update(
            scanner,
            sinogram,
            material * chance[:, 0],
            material**2 * variance[:, 0],
            self.options.iterations,
            errors.covariance if errors else None,
        )
        move = moved[:, None] / material - chance
        span = arc_of(scanner, sinogram)[1].clamp(self.arcs[1], self.arcs[2]).clamp_min(1)
        length = 2 * (span / 50).log()[:, None, None, None].expand_as(odds)
        # The move over the variance is how much the sinogram speaks for the material at each pixel.
        inputs = [2 * chance - 1, odds / 4, (6 * move).clamp(-4, 4), (move / variance).asinh(), length]
        change, wholeness = self.head(self.decoder(self.encoder(torch.cat(inputs, 1)))).float().split(1, 1)
        odds = odds / 2 + 4 * change
        # The gradient passes the cut, or a pixel that is surely wrong could not recover.
        return odds + (odds.clamp(-_MOST_ODDS, _MOST_ODDS) - odds).detach(), 2 * wholeness

    def condition(self, measurement: Measurement) -> list[Tensor]:
        return [torch.cat([self._solve(measurement.scanner, one) for one in measurement.sinogram.split(1)])]

    def _solve(self, scanner: Scanner, sinogram: Tensor) -> Tensor:
        """The network knows arcs about one direction, so it works in a frame that puts the arc there."""
        turn = float((self.arcs[0] - arc_of(scanner, sinogram)[0] + 180) % 360 - 180)
        # The middle of a whole circle is NaN, and is never turned.
        if turned := abs(turn) > _NEAR_DEGREES:
            scanner = Scanner.of(scanner.geometry.beam.turned(turn), scanner.noise, scanner.device)
        odds = sinogram.new_zeros(1, 1, scanner.geometry.size, scanner.geometry.size)
        for _ in range(self.options.rounds):
            odds, wholeness = self._round(scanner, sinogram, odds)
        if turned:
            chance = rotated(odds.sigmoid(), -turn, "bicubic")
            # Bicubic interpolation keeps an edge's place, but rings where the odds are overwhelming.
            smooth = rotated(odds, -turn, "bilinear")
            odds, wholeness = (
                chance.logit(1e-5).where(smooth.abs() < 4, smooth),
                rotated(wholeness, -turn, "bilinear"),
            )
        return torch.cat([odds, wholeness], dim=1)

    def draw(self, condition: Sequence[Tensor], latents: Latents) -> Tensor:
        odds, wholeness = condition[0].split(1, dim=1)
        noise = coherent_noise(latents.normal, odds.shape[-1], self.options.coherence_pixels)
        return self.options.material * filled_share(odds, wholeness, noise)
