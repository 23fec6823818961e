"""Train the stages of an unrolled network one after another, on a pool of slices whose states are kept."""

from collections.abc import Sequence

from torch import nn

from ctuq.methods.sampler import Step, one_cycle


def enter_stage(stages: nn.ModuleList, stage_steps: Sequence[int], number: int) -> tuple[int, float]:
    """Return the stage that step `number` trains, and its share of the learning rate.

    At its first step, a stage takes over the weights of the one before.
    """
    stage = 0
    while number >= stage_steps[stage]:
        stage, number = stage + 1, number - stage_steps[stage]
    if stage and not number:
        stages[stage].load_state_dict(stages[stage - 1].state_dict())
    return stage, one_cycle(number, stage_steps[stage])


def pool_places(step: Step, pool_slices: int, pool_steps: int) -> range:
    """Return the places of the pool's slices. Unless it holds all, it moves on every `pool_steps` steps."""
    size = min(pool_slices, len(step.slices))
    first = 0 if size == len(step.slices) else step.number // pool_steps * size
    return range(first, first + size)
