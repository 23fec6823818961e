"""Base classes for methods that give an image or intervals, need no training, or have a faster way."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Self

from torch import Tensor
from torch.optim import Optimizer

from ctuq.methods.sampler import Latents, Measurement, Sampler, Step


class ImageMethod(Sampler):
    """A method that gives one image. Its settings say `gives: image`."""

    @abstractmethod
    def reconstruct(self, measurement: Measurement) -> Tensor:
        """Return (n, 1, H, W) images on the [0, 1] scale."""

    def condition(self, measurement: Measurement) -> list[Tensor]:
        return [self.reconstruct(measurement)]

    def draw(self, condition: Sequence[Tensor], latents: Latents) -> Tensor:
        return condition[0].expand(len(latents), -1, -1, -1)


class IntervalMethod(Sampler):
    """A method that gives an image with an interval for each pixel. Its settings say `gives: intervals`."""

    @abstractmethod
    def intervals(self, measurement: Measurement) -> tuple[Tensor, Tensor, Tensor]:
        """Return the lower ends, estimates and upper ends, each (n, 1, H, W) on the [0, 1] scale."""

    def condition(self, measurement: Measurement) -> list[Tensor]:
        return list(self.intervals(measurement))

    def draw(self, condition: Sequence[Tensor], latents: Latents) -> Tensor:
        return condition[1].expand(len(latents), -1, -1, -1)


class Untrained(Sampler):
    """A further base class, for any method that needs no training. Its settings say `learns: false`."""

    def count_steps(self, slices: int) -> int:
        return 0

    def make_optimizers(self) -> dict[str, Optimizer]:
        return {}

    def train_step(self, step: Step) -> dict[str, Tensor]:
        return {}


class Tuned(Untrained):
    """A method that is not trained, but chooses the value of a setting on the validation slices."""

    @abstractmethod
    def tune(self, validate: Callable[[], dict[str, float]]) -> list[dict[str, float]]:
        """Return a row for each try: the value, and what `validate` gave for it."""


class BatchedEnsemble(Sampler):
    """A sampler whose ensemble is conditioned faster in one batch than one member after another."""

    @classmethod
    @abstractmethod
    def conditions(cls, models: Sequence[Self], measurement: Measurement) -> list[Sequence[Tensor]]:
        """Return the `condition` of each of `models`."""

    def condition(self, measurement: Measurement) -> Sequence[Tensor]:
        return self.conditions([self], measurement)[0]


def condition_members(models: Sequence[Sampler], measurement: Measurement) -> list[Sequence[Tensor]]:
    """Return each model's `condition`, in one batch unless a subclass overrides that method."""
    joint = [model for model in models if isinstance(model, BatchedEnsemble)]
    if joint and type(joint[0]).condition is BatchedEnsemble.condition:
        return joint[0].conditions(joint, measurement)
    return [model.condition(measurement) for model in models]


class GaussianSampler(Sampler):
    """A sampler of independent Gaussian pixels, whose moments and quantiles are known without drawing."""

    @abstractmethod
    def condition(self, measurement: Measurement) -> list[Tensor]:
        """Return the means and the standard deviations, each (n, 1, H, W)."""

    def draw(self, condition: Sequence[Tensor], latents: Latents) -> Tensor:
        mean, deviation = condition
        return (mean + deviation * latents.normal(*mean.shape[1:])).clamp(0, 1)
