"""A sampler trained on a proper scoring rule. Its cascade alternates U-Nets with data-consistency steps.

The stages train one after another, each starting from the weights of the one before. So a stage can train
on crops of stored states, although a data-consistency step needs whole images.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, Self

import torch
from torch import Tensor, nn

from ctuq.methods.crps.cascade import STATE, Head, Stage, initial_state
from ctuq.methods.crps.data_consistency import DataConsistency
from ctuq.methods.crps.lesions import add_lesions, around_lesion, lesion_correction
from ctuq.methods.crps.proper_scores import crps, region_crps, spot_crps
from ctuq.methods.crps.texture import vary_texture
from ctuq.methods.kinds import BatchedEnsemble
from ctuq.methods.muon import make_optimizer
from ctuq.methods.options import CRPSOptions
from ctuq.methods.sampler import Batch, Latents, Measurement, Step, draw_once, one_cycle
from ctuq.methods.training.batches import random_crops
from ctuq.methods.unet import ERROR, fresh_noise, scaled_error

# The images in one data-consistency step. They fill the projector's vectors, and stay in a CPU's cache.
_CHUNK, _SAMPLING_CHUNK_ON_A_GPU = 16, 40
# With lesions: the share of the crops that are sure to hold one, and the weight of their means' score.
_LESION_CROPS, _SPOT_WEIGHT = 0.25, 2.0


@dataclass
class _Pool:
    """Holds training slices with their state before `stage`. It can be recomputed, so it is not saved."""

    first: int  # the place of its first slice in the run of shuffled epochs
    stage: int
    consistency: list[DataConsistency]
    images: list[Tensor]  # the state, then the truth, and the share of each pixel that a lesion covers


class CRPS(BatchedEnsemble):
    """With several `heads` one training gives that many members, which share the stages."""

    def __init__(self, **options: Any) -> None:
        super().__init__()
        self.options = o = CRPSOptions(**options)
        self.members = o.heads
        self.stages = nn.ModuleList(Stage(o.widths, o.patch, o.gradient_input) for _ in o.stage_steps)
        heads = (Head(o.widths[0], o.patch, o.latents, o.heads > 1) for _ in range(o.heads))
        self.heads: Any = nn.ModuleList(heads)
        self._pool: _Pool | None = None

    def compilable(self) -> list[nn.Module]:
        return list(self.stages)

    def count_steps(self, slices: int) -> int:
        return sum(self.options.stage_steps)

    def make_optimizers(self) -> dict[str, torch.optim.Optimizer]:
        groups = [list(stage.parameters()) for stage in self.stages]
        groups[-1] += self.heads.parameters()
        o = self.options
        return {f"stage {k}": make_optimizer(group, o.weight_decay, o.muon) for k, group in enumerate(groups)}

    def train_step(self, step: Step) -> dict[str, Tensor]:
        stage, number = 0, step.number
        while number >= self.options.stage_steps[stage]:
            stage, number = stage + 1, number - self.options.stage_steps[stage]
        if stage and not number:
            self.stages[stage].load_state_dict(self.stages[stage - 1].state_dict())
        state, truth, cover = self._crops(step, stage).split([STATE, 1, 1], dim=1)
        weight = 1 + cover
        estimate, log_error, features = self.stages[stage](state)
        error = scaled_error(estimate, truth).abs()
        laplace = error.detach() * torch.exp(-log_error) + log_error
        losses = {"absolute_error": error.mean() * ERROR}
        loss = (weight * (error + 0.1 * laplace)).mean()
        if stage == len(self.stages) - 1:
            first, second = self._two_samples(estimate, log_error, features)
            losses["crps"] = crps(first, second, truth, weight)
            regions = self.options.region_weight * region_crps(first, second, truth)
            if self.options.lesions:
                regions = regions + _SPOT_WEIGHT * spot_crps(first, second, truth, cover)
            loss = loss + (losses["crps"] + regions) / ERROR
        rate = self.options.learning_rate * one_cycle(number, self.options.stage_steps[stage])
        step.descend(f"stage {stage}", loss, rate, clip=1.0)
        return losses

    def _two_samples(self, *outputs: Tensor) -> list[Tensor]:
        """Each head draws for its own part of the batch, which keeps the heads apart."""
        parts = zip(*(output.tensor_split(len(self.heads)) for output in outputs), strict=True)
        pairs = []
        for head, part in zip(self.heads, parts, strict=True):
            prepared, noise = head.prepare(*part), fresh_noise(len(part[0]), part[0].device)
            pairs.append([head.draw(prepared, head.latent(prepared, noise)) for _ in range(2)])
        return [torch.cat(samples) for samples in zip(*pairs, strict=True)]

    def _crops(self, step: Step, stage: int) -> Tensor:
        size = min(self.options.pool_slices, len(step.slices))
        first = 0 if size == len(step.slices) else step.number // self.options.pool_steps * size
        if self._pool is None or self._pool.first != first:
            self._pool = pool = _Pool(first, 0, [], [])
            for start in range(first, first + size, _CHUNK):
                batch = step.slices.at(range(start, min(start + _CHUNK, first + size)))
                self._add(pool, batch, seed=start)
        pool = self._pool
        while pool.stage < stage:
            for consistency, images in zip(pool.consistency, pool.images, strict=True):
                stages = [self.stages[pool.stage]] * len(images)
                images[:, :STATE] = _advance(stages, consistency, images[:, :STATE], self.options.iterations)
            pool.stage += 1
        places = torch.randint(size, (self.options.batch_size,)).tolist()
        slices = [pool.images[k // _CHUNK][k % _CHUNK] for k in places]
        if self.options.lesions and (side := self.options.crop):
            for k in range(round(_LESION_CROPS * len(slices))):
                slices[k] = around_lesion(slices[k], slices[k][-1], side)
        return random_crops(slices, self.options.crop)

    def _add(self, pool: _Pool, batch: Batch, seed: int) -> None:
        o, cover = self.options, torch.zeros_like(batch.truth)
        if o.lesions:
            batch, cover = add_lesions(batch, o.lesions, seed)
        batch = vary_texture(batch, o.varied_texture, seed)
        consistency = DataConsistency(batch.measurement(), o.robust)
        pool.consistency.append(consistency)
        pool.images.append(torch.cat([initial_state(consistency.measurement), batch.truth, cover], dim=1))

    @classmethod
    def conditions(cls, models: Sequence[Self], measurement: Measurement) -> list[Sequence[Tensor]]:
        """Condition all members at once, so that they fill the lanes of the projector's vectors."""
        count = max((_CHUNK if measurement.fbp.is_cpu else _SAMPLING_CHUNK_ON_A_GPU) // len(models), 1)
        batches = zip(measurement.sinogram.split(count), measurement.fbp.split(count), strict=True)
        each = [_prepare(models, Measurement(*batch, measurement.scanner)) for batch in batches]
        return [
            [torch.cat(part) for part in zip(*chain(*own), strict=True)] for own in zip(*each, strict=True)
        ]

    def draw(self, condition: Sequence[Tensor], latents: Latents) -> Tensor:
        parts, temperature = len(condition) // len(self.heads), self.options.temperature
        latent = draw_once(latents, lambda: self.heads[0].latent(condition, latents.normal, temperature))
        samples = [
            head.draw(condition[k * parts : (k + 1) * parts], latent) for k, head in enumerate(self.heads)
        ]
        return torch.cat(samples, dim=1)


def _prepare(models: Sequence[CRPS], measurement: Measurement) -> list[list[list[Tensor]]]:
    """Run the cascades, and return the heads' inputs for each model and slice."""
    o, slices = models[0].options, len(measurement.fbp)
    consistency = DataConsistency(measurement, o.robust)
    state = initial_state(consistency.measurement).repeat(len(models), 1, 1, 1)
    consistency = consistency.repeated(len(models))
    owners = [model for model in models for _ in range(slices)]
    for stage in range(len(o.stage_steps) - 1):
        state = _advance([owner.stages[stage] for owner in owners], consistency, state, o.iterations)
    last = [owner.stages[-1](one) for owner, one in zip(owners, state.split(1), strict=True)]
    estimates, log_errors, features = zip(*last, strict=True)
    if o.last_move:
        estimate, variance = torch.cat(estimates), _variance(torch.cat(log_errors))
        correction = lesion_correction(consistency, estimate.clamp(0, 1), variance, o.iterations)
        estimates = (estimate + o.last_move * correction).split(1)
    prepared = [
        [part for head in owner.heads for part in head.prepare(*outputs)]
        for owner, *outputs in zip(owners, estimates, log_errors, features, strict=True)
    ]
    return [prepared[start : start + slices] for start in range(0, len(prepared), slices)]


@torch.no_grad()
def _advance(
    stages: Sequence[nn.Module], consistency: DataConsistency, state: Tensor, iterations: int
) -> Tensor:
    """Apply to each slice its entry of `stages` and a data-consistency step, and return the new state."""
    outputs = [stage(one)[:2] for stage, one in zip(stages, state.split(1), strict=True)]
    estimate, log_error = (torch.cat(output) for output in zip(*outputs, strict=True))
    # Outside the range of the training images, as near metal, each stage would amplify the last.
    estimate = estimate.clamp(0, 1)
    prior = consistency.prior(estimate, _variance(log_error))
    outlier_variance, rejected_residual = consistency.find_outliers(prior)
    updated = consistency.step(prior, outlier_variance, iterations)
    fbp = consistency.fbp_without(rejected_residual)
    return torch.cat([state[:, :1], fbp, updated, updated - estimate, log_error], dim=1)


def _variance(log_error: Tensor) -> Tensor:
    """Return the variance 2b² of a Laplace error whose mean size is b = ERROR × exp(`log_error`)."""
    return 2 * (ERROR * log_error.exp()).square()
