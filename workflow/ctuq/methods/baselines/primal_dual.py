"""A learned primal-dual network (Adler and Öktem, 2018) that gives quantiles.

Each stage updates a dual variable among the rays, backprojects it, and updates the image. The stages first
train one after another, which is possible on crops, and then together on whole images.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ctuq.methods.baselines.quantile import ends_around, quantile_loss
from ctuq.methods.baselines.regression import UNet
from ctuq.methods.kinds import IntervalMethod
from ctuq.methods.muon import make_optimizer
from ctuq.methods.options import PrimalDualOptions
from ctuq.methods.sampler import Batch, Measurement, Step, one_cycle
from ctuq.methods.training.batches import random_crops
from ctuq.methods.training.stagewise import enter_stage, pool_places
from ctuq.methods.unet import CENTRE, ERROR, GAIN, soft_clip
from ctuq.physics.consistency import dot
from ctuq.physics.precision import full_float32
from ctuq.physics.projector import Operator

# The slices that are advanced together, and so fill the projector's vectors.
_CHUNK = 16
# All stages together train at this share of the learning rate, if each has already trained alone.
_JOINT_RATE = 0.2


class _State(NamedTuple):
    """What a stage is given. Rays are the distinct ones.

    Attributes:
        primal: (n, 5, H, W): the FBP, the estimate, its two log widths, and the last move.
        dual: (n, 4, views, bins): the residual, the log of its expected size, and the last dual variables.
    """

    primal: Tensor
    dual: Tensor


class _Stage(nn.Module):
    def __init__(self, o: PrimalDualOptions) -> None:
        super().__init__()
        last = nn.Conv2d(o.dual_width, 2, 3, padding=1)
        for parameter in last.parameters():
            nn.init.zeros_(parameter)
        self.dual = nn.Sequential(nn.Conv2d(4, o.dual_width, 3, padding=1), nn.LeakyReLU(0.2), last)
        self.primal = UNet(7, 3, o.widths, o.patch)

    def update_dual(self, dual: Tensor, variance: Tensor, A: Operator) -> tuple[Tensor, Tensor]:
        """Return the new dual variables, and the two moves of the image that they ask for.

        Before training, the variables are the residual as it is and over its expected size. Each is filtered
        and backprojected, the second with the weight of each pixel's `variance`, and scaled by a line search.
        """
        residual, weight = dual[:, :1], torch.exp(-dual[:, 1:2])
        inputs = torch.cat([soft_clip(residual * weight / 2), dual[:, 1:2], soft_clip(dual[:, 2:] / 2)], 1)
        change = self._each(self.dual, inputs.contiguous(memory_format=torch.channels_last)).float()
        of_rays, of_pixels = (torch.cat([torch.ones_like(one), one], 1) for one in (weight, variance))
        updated = residual * of_rays + change
        with full_float32(dual.device):
            filtered = A.precondition(updated.flatten(0, 1)).view_as(updated)
            back = A.backproject_distinct((filtered * of_rays).flatten(0, 1)).view_as(of_pixels)
            moves = back * of_pixels
            with torch.no_grad():
                length = dot(updated, filtered) / (dot(back, moves) + 1e-20)
            return updated, moves * (length * _ray_unit(A))

    def update_primal(self, primal: Tensor, moves: Tensor) -> Tensor:
        fbp, estimate, log_widths, last = primal.split([1, 1, 2, 1], dim=1)
        moved = estimate + moves[:, 1:]
        inputs = [(fbp - moved) * GAIN, (moved - CENTRE) * GAIN, log_widths / 2]
        inputs += [part * 4 * GAIN for part in (moves, last)]
        change, widths = self._each(self.primal, torch.cat(inputs, dim=1)).tensor_split([1], dim=1)
        return torch.cat([fbp, moved + change / GAIN, soft_clip(widths), moves[:, 1:]], dim=1)

    def _each(self, network: nn.Module, inputs: Tensor) -> Tensor:
        """Without gradients take one slice at a time, so that none depends on its batch."""
        return network(inputs) if torch.is_grad_enabled() else torch.cat([*map(network, inputs.split(1))])


class PrimalDual(IntervalMethod):
    def __init__(self, **options: Any) -> None:
        super().__init__()
        self.options = PrimalDualOptions(**options)
        self.stages: Any = nn.ModuleList(_Stage(self.options) for _ in self.options.stage_steps)
        # Training slices with their states before a stage. They can be recomputed, so they are not saved.
        self._pool: list[tuple[Batch, _State]] = []
        self._pool_first, self._pool_stage = -1, 0

    def compilable(self) -> list[nn.Module]:
        return [stage.primal for stage in self.stages]

    def count_steps(self, slices: int) -> int:
        return sum(self.options.stage_steps) + self.options.joint_steps

    def make_optimizers(self) -> dict[str, torch.optim.Optimizer]:
        parts, o = {f"stage {k}": stage for k, stage in enumerate(self.stages)}, self.options
        return {
            name: make_optimizer(part.parameters(), o.weight_decay, o.muon)
            for name, part in (parts | {"joint": self}).items()
        }

    def train_step(self, step: Step) -> dict[str, Tensor]:
        o = self.options
        if (joint := step.number - sum(o.stage_steps)) < 0:
            stage, rate = enter_stage(self.stages, o.stage_steps, step.number)
            name, loss = f"stage {stage}", self._on_crops(step, stage)
        else:
            self._pool, batch = [], step.slices.take(o.joint_batch_size)
            name, rate = "joint", one_cycle(joint, o.joint_steps) * (_JOINT_RATE if any(o.stage_steps) else 1)
            loss = quantile_loss(self._unrolled(batch), batch.truth, o.alpha, o.power)
        step.descend(name, loss, o.learning_rate * rate, clip=1.0)
        return {"loss": loss}

    def intervals(self, measurement: Measurement) -> tuple[Tensor, Tensor, Tensor]:
        lower, estimate, upper = (end.clamp(0, 1) for end in self._unrolled(measurement))
        return lower, estimate, upper

    def _unrolled(self, measurement: Measurement) -> tuple[Tensor, Tensor, Tensor]:
        return _ends(_advance(self.stages, _start(measurement), measurement).primal)

    def _on_crops(self, step: Step, stage: int) -> Tensor:
        """Return one stage's loss. The dual update needs whole sinograms, but the primal one only crops."""
        o = self.options
        self._fill_pool(step, stage)
        places = torch.randint(min(o.pool_slices, len(step.slices)), (o.batch_size,)).tolist()
        picks = [(*self._pool[place // _CHUNK], place % _CHUNK) for place in places]
        duals = torch.stack([state.dual[k] for _, state, k in picks])
        variances = _variance(torch.stack([state.primal[k, 2:4] for _, state, k in picks]))
        _, moves = self.stages[stage].update_dual(duals, variances, picks[0][0].scanner.operator)
        wholes = [
            torch.cat([state.primal[k], own, batch.truth[k]])
            for (batch, state, k), own in zip(picks, moves, strict=True)
        ]
        primal, moves, truth = random_crops(wholes, o.crop).split([5, 2, 1], dim=1)
        ends = _ends(self.stages[stage].update_primal(primal, moves))
        return quantile_loss(ends, truth, o.alpha, o.power)

    @torch.no_grad()
    def _fill_pool(self, step: Step, stage: int) -> None:
        places = pool_places(step, self.options.pool_slices, self.options.pool_steps)
        if places.start != self._pool_first:
            self._pool, self._pool_first, self._pool_stage = [], places.start, 0
            for start in places[::_CHUNK]:
                batch = step.slices.at(range(start, min(start + _CHUNK, places.stop)))
                self._pool.append((batch, _start(batch)))
        if stages := self.stages[self._pool_stage : stage]:
            for number, (batch, state) in enumerate(self._pool):
                self._pool[number] = batch, _advance(stages, state, batch)
            self._pool_stage = stage


def _start(measurement: Measurement) -> _State:
    fbp = measurement.fbp.float()
    primal = torch.cat([fbp, fbp, *[torch.zeros_like(fbp)] * 3], dim=1)
    misfit = _misfit(primal, measurement)
    return _State(primal, torch.cat([misfit, torch.zeros_like(misfit)], dim=1))


def _advance(stages: Sequence[_Stage], state: _State, measurement: Measurement) -> _State:
    for stage in stages:
        dual, moves = stage.update_dual(
            state.dual, _variance(state.primal[:, 2:4]), measurement.scanner.operator
        )
        primal = stage.update_primal(state.primal, moves)
        state = _State(primal, torch.cat([_misfit(primal, measurement), dual], dim=1))
    return state


def _misfit(primal: Tensor, measurement: Measurement) -> Tensor:
    """Return y − Ax, and the log of the size that the widths and the noise give it, in `_ray_unit`."""
    A, sinogram = measurement.scanner.operator, measurement.sinogram.float()
    with full_float32(sinogram.device):
        images = torch.cat([primal[:, 1:2].clamp(0, 1), _variance(primal[:, 2:4])], dim=1)
        rays, variance = A.project_distinct(images.flatten(0, 1)).unflatten(0, (-1, 2)).unbind(1)
        residual = A.distinct((sinogram - A.repeated(rays)) * A.measured_views(sinogram)[..., None])
        noise = (measurement.scanner.noise_level(sinogram) / _ray_unit(A)).square()
        return torch.stack([residual / _ray_unit(A), (variance / A.size + noise + 1e-4).log() / 2], dim=1)


def _variance(log_widths: Tensor) -> Tensor:
    """Return roughly that of the error, over ERROR²."""
    return log_widths.detach().exp().mean(1, keepdim=True).square()


def _ray_unit(A: Operator) -> float:
    """Return the error of a ray whose pixels each err by ERROR."""
    return ERROR * A.size**0.5


def _ends(primal: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    return ends_around(primal[:, 1:2], primal[:, 2:4])
