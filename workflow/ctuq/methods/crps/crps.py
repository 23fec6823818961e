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

from ctuq.methods.crps.acquisitions import DESCRIPTION, describe, measure_anew
from ctuq.methods.crps.cascade import STATE, Head, Stage, initial_state
from ctuq.methods.crps.data_consistency import DataConsistency
from ctuq.methods.crps.last_move import lesion_correction, trusted_variance
from ctuq.methods.crps.proper_scores import crps, region_crps
from ctuq.methods.crps.texture import vary_texture
from ctuq.methods.kinds import BatchedEnsemble
from ctuq.methods.muon import make_optimizer
from ctuq.methods.options import CRPSOptions, TVOptions
from ctuq.methods.sampler import Batch, Latents, Measurement, Step, draw_once
from ctuq.methods.total_variation import minimise
from ctuq.methods.training.batches import random_crops
from ctuq.methods.training.stagewise import enter_stage, pool_places
from ctuq.methods.unet import ERROR, fresh_noise, scaled_error
from ctuq.physics.own_scale import HIGHEST
from ctuq.physics.precision import full_float32

# The images in one data-consistency step. They fill the projector's vectors, and stay in a CPU's cache.
_CHUNK, _SAMPLING_CHUNK_ON_A_GPU = 16, 40
# A slice whose mean error is below this gains no more weight for being easy.
_LEAST_ERROR = ERROR / 10
# With any object: the crops of which the fullest is trained on, and the image that the stages start from.
_TRIES = 3
_TV_WEIGHT, _TV = 0.05, TVOptions(iterations=60, tolerance=0, highest=HIGHEST)


@dataclass
class _Chunk:
    """Training slices with their state before `stage`. They can be recomputed, so they are not saved."""

    consistency: DataConsistency
    images: Tensor  # the state, and then the truth
    stage: int = 0


class CRPS(BatchedEnsemble):
    """With several `heads` one training gives that many members, which share the stages."""

    def __init__(self, **options: Any) -> None:
        super().__init__()
        self.options = o = CRPSOptions(**options)
        self.members = o.heads
        described = DESCRIPTION if o.varied_acquisition else 0
        self.stages = nn.ModuleList(
            Stage(o.widths, o.patch, o.gradient_input, described) for _ in o.stage_steps
        )
        highest = HIGHEST if o.any_object else 1.0
        heads = (Head(o.widths[0], o.patch, o.latents, o.heads > 1, highest) for _ in range(o.heads))
        self.heads: Any = nn.ModuleList(heads)
        # By the place of each chunk's first slice in the run of shuffled epochs.
        self._pool: dict[int, _Chunk] = {}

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
        stage, rate = enter_stage(self.stages, self.options.stage_steps, step.number)
        crops, ease = self._crops(step, stage)
        state, truth = crops.tensor_split([-1], dim=1)
        estimate, log_error, features = self.stages[stage](state)
        error = scaled_error(estimate, truth).abs()
        laplace = error.detach() * torch.exp(-log_error) + log_error
        losses = {"absolute_error": error.mean() * ERROR}
        loss = (ease * error + 0.1 * laplace).mean()
        if stage == len(self.stages) - 1:
            first, second = self._two_samples(estimate, log_error, features)
            losses["crps"] = crps(first, second, truth, ease)
            regions = self.options.region_weight * region_crps(first, second, truth, ease)
            loss = loss + (losses["crps"] + regions) / ERROR
        step.descend(f"stage {stage}", loss, self.options.learning_rate * rate, clip=1.0)
        return losses

    def _two_samples(self, *outputs: Tensor) -> list[Tensor]:
        """Each head draws for its own part of the batch, which keeps the heads apart."""
        parts = zip(*(output.tensor_split(len(self.heads)) for output in outputs), strict=True)
        pairs = []
        for head, part in zip(self.heads, parts, strict=True):
            prepared, noise = head.prepare(*part), fresh_noise(len(part[0]), part[0].device)
            pairs.append([head.draw(prepared, head.latent(prepared, noise)) for _ in range(2)])
        return [torch.cat(samples) for samples in zip(*pairs, strict=True)]

    def _crops(self, step: Step, stage: int) -> tuple[Tensor, Tensor | float]:
        """Return crops, and their weights, by which an easy acquisition counts as much as a hard one."""
        o, places = self.options, self._pool_places(step)
        kept, self._pool = self._pool, {}
        kept = {start: chunk for start, chunk in kept.items() if start in places}  # frees the others first
        for start in places[::_CHUNK]:
            own = range(start, min(start + _CHUNK, places.stop))
            self._pool[start] = chunk = kept.get(start) or self._chunk(step.slices.at(own), seed=start)
            while chunk.stage < stage:
                stages, state = [self.stages[chunk.stage]] * len(own), chunk.images[:, :-1]
                state[:] = _advance(stages, chunk.consistency, state, o.iterations)
                chunk.stage += 1
        picks = [divmod(k, _CHUNK) for k in torch.randint(len(places), (o.batch_size,)).tolist()]
        slices = [self._pool[places[number * _CHUNK]].images[k] for number, k in picks]
        if o.any_object:
            return _crops_of_matter(slices, o.crop)
        ease: Tensor | float = 1.0
        if o.varied_acquisition:
            errors = torch.stack([(one[2, ::4, ::4] - one[-1, ::4, ::4]).abs().mean() for one in slices])
            ease = (ERROR / (errors + _LEAST_ERROR))[:, None, None, None]
            ease = ease / ease.mean()
        return random_crops(slices, o.crop), ease

    def _pool_places(self, step: Step) -> range:
        """Return the places of the pool's slices. With varied acquisitions they move on by chunks."""
        o = self.options
        if not o.varied_acquisition:
            return pool_places(step, o.pool_slices, o.pool_steps)
        size = -(-o.pool_slices // _CHUNK) * _CHUNK
        first = step.number * size // o.pool_steps // _CHUNK * _CHUNK
        return range(first, first + size)

    def _chunk(self, batch: Batch, seed: int) -> _Chunk:
        o = self.options
        if o.varied_acquisition:
            batch = measure_anew(batch, o, seed)
        if not o.any_object:
            batch = vary_texture(batch, o.varied_texture, seed)
        consistency, state = _start(batch.measurement(), o)
        return _Chunk(consistency, torch.cat([state, batch.truth], dim=1))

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


def _crops_of_matter(slices: list[Tensor], side: int | None) -> tuple[Tensor, Tensor]:
    """Return the fullest of a few crops of each slice, since most of a field is air, and their weights.

    Both go by the state alone. A choice by the truth would bias the spread that is learned.
    """
    tries = random_crops(slices * _TRIES, side).unflatten(0, (_TRIES, -1))
    matter = tries[:, :, 2].mean((2, 3)) + 2 * tries[:, :, 2].std((2, 3))
    crops = tries[matter.argmax(0), torch.arange(len(slices))]
    ease = 1 / (crops[:, 4:5].exp().mean((2, 3), keepdim=True) + 0.3)
    return crops, ease / ease.mean()


def _start(measurement: Measurement, o: CRPSOptions) -> tuple[DataConsistency, Tensor]:
    """Return the data-consistency step of a batch, and the state that its first stage gets."""
    consistency = DataConsistency(measurement, o.robust, o.varied_acquisition > 0, o.any_object)
    state = initial_state(consistency.measurement)
    if o.any_object:  # on a fine grid the streaks of few views reach much further than a stage sees
        with torch.no_grad(), full_float32(state.device):
            state[:, 2] = minimise(measurement, state.new_full([len(state)], _TV_WEIGHT), _TV)
    if o.varied_acquisition:
        state = torch.cat(
            [state, describe(consistency.measurement, consistency.noise_variance, o.any_object)], dim=1
        )
    return consistency, state


def _prepare(models: Sequence[CRPS], measurement: Measurement) -> list[list[list[Tensor]]]:
    """Run the cascades, and return the heads' inputs for each model and slice."""
    o, slices = models[0].options, len(measurement.fbp)
    consistency, state = _start(measurement, o)
    consistency, state = consistency.repeated(len(models)), state.repeat(len(models), 1, 1, 1)
    owners = [model for model in models for _ in range(slices)]
    for stage in range(len(o.stage_steps) - 1):
        state = _advance([owner.stages[stage] for owner in owners], consistency, state, o.iterations)
    last = [owner.stages[-1](one) for owner, one in zip(owners, state.split(1), strict=True)]
    estimates, log_errors, features = zip(*last, strict=True)
    if o.last_move:
        estimate, variance = torch.cat(estimates), _variance(torch.cat(log_errors))
        if o.varied_acquisition:
            consistency.noise_variance = trusted_variance(consistency)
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
    estimate = estimate.clamp(0, consistency.highest)
    prior = consistency.prior(estimate, _variance(log_error))
    outlier_variance, rejected_residual = consistency.find_outliers(prior)
    updated = consistency.step(prior, outlier_variance, iterations)
    fbp = consistency.fbp_without(rejected_residual)
    return torch.cat([state[:, :1], fbp, updated, updated - estimate, log_error, state[:, STATE:]], dim=1)


def _variance(log_error: Tensor) -> Tensor:
    """Return the variance 2b² of a Laplace error whose mean size is b = ERROR × exp(`log_error`)."""
    return 2 * (ERROR * log_error.exp()).square()
