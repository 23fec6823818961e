"""A sampler for objects of one material. One U-Net refines the material's logit at each pixel in rounds.

A data-consistency step precedes each round. Training keeps a pool of slices part-way through their rounds,
and advances a batch of them by one round a step. So a step costs one pass of the network, and the network
still learns from the states that it makes itself.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ctuq.methods.crps.proper_scores import crps
from ctuq.methods.options import BinaryOptions
from ctuq.methods.sampler import Latents, Measurement, Sampler, Step, one_cycle
from ctuq.methods.unet import Decoder, Encoder, Noise
from ctuq.physics.consistency import data_consistency_step
from ctuq.physics.precision import full_float32
from ctuq.physics.scanner import Scanner
from ctuq.physics.systematic import SystematicErrors

_INPUTS, _OUTPUTS = 5, 2
_MAX_LOGIT = 12.0
# A floor, so that the data-consistency step can change every pixel.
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
        # (batch of the pool, slice, its truth + logits + sinogram). Empty once training is over.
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
        size, shape = scanner.size, scanner.shape
        parts = [size**2, size**2, shape[0] * shape[1]]
        if not step.number:
            self._pool = self.arcs.new_zeros(_BATCHES, o.batch_size, sum(parts))
        if fresh:
            self._pool[turn, fresh] = self._new_slices(step, len(fresh))
        truth, logits, sinogram = self._pool[turn].clone().split(parts, dim=1)
        truth, logits = (image.unflatten(1, (1, size, size)) for image in (truth, logits))

        logits, wholeness = self._round(scanner, sinogram.unflatten(1, shape), logits)
        self._pool[turn, :, size**2 : 2 * size**2] = logits.detach().flatten(1)
        first, second = (filled_share(logits.detach(), wholeness, torch.randn_like(logits)) for _ in range(2))
        losses = {
            "cross_entropy": F.binary_cross_entropy_with_logits(logits, truth),
            "crps": crps(first, second, truth),
        }
        rate = o.learning_rate * one_cycle(step.number, step.total)
        step.descend("network", losses["cross_entropy"] + losses["crps"], rate, clip=1.0)
        if step.number == step.total - 1:
            self._pool = torch.empty(0)
        return losses

    @torch.no_grad()
    def _new_slices(self, step: Step, count: int) -> Tensor:
        """Return new rows for the pool, with logits of 0 and systematic errors added to their sinograms."""
        batch = step.slices.take(count)
        scanner, sinogram = batch.scanner, batch.sinogram
        middle, span = measured_arc(scanner, sinogram)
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
        return SystematicErrors(scanner.geometry, sinogram, size) if size and scanner.geometry else None

    def _round(self, scanner: Scanner, sinogram: Tensor, logits: Tensor) -> tuple[Tensor, Tensor]:
        """Return the next logits and the `wholeness` for `filled_share`, each (n, 1, H, W)."""
        material, probability = self.options.material, logits.sigmoid()
        variance = probability * (1 - probability) + _LEAST_VARIANCE
        errors = self._errors(scanner, scanner.operator.distinct(sinogram))
        updated = data_consistency_step(
            scanner,
            sinogram,
            material * probability[:, 0],
            material**2 * variance[:, 0],
            self.options.iterations,
            errors.covariance if errors else None,
        )
        update = updated[:, None] / material - probability
        span = measured_arc(scanner, sinogram)[1].clamp(self.arcs[1], self.arcs[2]).clamp_min(1)
        length = 2 * (span / 50).log()[:, None, None, None].expand_as(logits)
        # The update over the variance is the likelihood's gradient.
        gradient = (update / variance).asinh()
        inputs = [2 * probability - 1, logits / 4, (6 * update).clamp(-4, 4), gradient, length]
        change, wholeness = self.head(self.decoder(self.encoder(torch.cat(inputs, 1)))).float().split(1, 1)
        logits = logits / 2 + 4 * change
        # The clipping is straight-through, or a pixel that is surely wrong could not recover.
        return logits + (logits.clamp(-_MAX_LOGIT, _MAX_LOGIT) - logits).detach(), 2 * wholeness

    def condition(self, measurement: Measurement) -> list[Tensor]:
        return [torch.cat([self._solve(measurement.scanner, one) for one in measurement.sinogram.split(1)])]

    def _solve(self, scanner: Scanner, sinogram: Tensor) -> Tensor:
        """Run all rounds on one slice, in a frame that is rotated to put its arc where training had it."""
        turn = float((self.arcs[0] - measured_arc(scanner, sinogram)[0] + 180) % 360 - 180)
        # The middle of a whole circle is NaN, and is never turned.
        if (turned := abs(turn) > _NEAR_DEGREES) and scanner.geometry:
            scanner = scanner.with_geometry(scanner.geometry.turned(turn))
        logits = sinogram.new_zeros(1, 1, scanner.size, scanner.size)
        for _ in range(self.options.rounds):
            logits, wholeness = self._round(scanner, sinogram, logits)
        if turned:
            probability = rotated(logits.sigmoid(), -turn, "bicubic")
            # Bicubic interpolation keeps an edge's place, but rings where the logits are large.
            smooth = rotated(logits, -turn, "bilinear")
            logits = probability.logit(1e-5).where(smooth.abs() < 4, smooth)
            wholeness = rotated(wholeness, -turn, "bilinear")
        return torch.cat([logits, wholeness], dim=1)

    def draw(self, condition: Sequence[Tensor], latents: Latents) -> Tensor:
        logits, wholeness = condition[0].split(1, dim=1)
        noise = coherent_noise(latents.normal, logits.shape[-1], self.options.coherence_pixels)
        return self.options.material * filled_share(logits, wholeness, noise)


def filled_share(logits: Tensor, wholeness: Tensor, noise: Tensor) -> Tensor:
    """Draw the share of each pixel that the material fills, from Vasicek's distribution.

    Over standard normal `noise` its mean is sigmoid(`logits`), and its correlation is sigmoid(`wholeness`).
    With a high `wholeness` a pixel is full or empty, as where a hole may or may not be. With a low one it is
    near its mean, as on an edge whose place is known.
    """
    ratio = (wholeness.clamp(-8, 8) / 2).exp()
    threshold = -logits.sign() * torch.special.ndtri((-logits.abs()).sigmoid())
    return torch.special.ndtr(threshold * (1 + ratio.square()).sqrt() + ratio * noise)


def coherent_noise(noise: Noise, size: int, pixels: float) -> Tensor:
    """Return (draws, 1, size, size) standard normal values that correlate by exp(−½) at `pixels` apart."""
    step = max(pixels / 1.5, 1)
    white = noise(1, count := math.ceil(size / step) + 6, count)
    knots = (torch.arange(count, device=white.device) - 3) * step
    distances = (torch.arange(size, device=white.device)[:, None] - knots) / max(pixels, 0.25)
    weights = torch.exp(-distances.square()).where(distances.abs() < 4, 0)
    weights = weights / weights.norm(dim=1, keepdim=True)
    with full_float32(white.device):
        return weights @ white @ weights.T


def measured_arc(scanner: Scanner, sinograms: Tensor) -> tuple[Tensor, Tensor]:
    """Return the middle and the span of each sinogram's views, in degrees. A circle's middle is NaN."""
    if not scanner.geometry:
        return sinograms.new_full((len(sinograms),), math.nan), sinograms.new_full((len(sinograms),), 360)
    angles, measured = (
        sinograms.new_tensor(scanner.geometry.angles_degrees),
        scanner.operator.measured_views(sinograms),
    )
    mean = (torch.exp(1j * angles.deg2rad()) * measured).sum(1) / measured.sum(1).clamp_min(1)
    middle = mean.angle().rad2deg()
    apart = ((angles - middle[:, None] + 180) % 360 - 180).abs() * measured
    return middle.where(mean.abs() > 0.1, math.nan), 2 * apart.amax(1)


def rotated(images: Tensor, degrees: float, mode: str) -> Tensor:
    """Rotate (n, channels, H, W) `images` anticlockwise. The corners repeat the border."""
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    with torch.autocast(images.device.type, enabled=False):
        turn = images.new_tensor([[cos, -sin, 0], [sin, cos, 0]]).expand(len(images), 2, 3)
        grid = F.affine_grid(turn, list(images.shape), align_corners=False)
        return F.grid_sample(images, grid, mode, "border", align_corners=False)
