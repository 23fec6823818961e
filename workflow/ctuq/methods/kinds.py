"""Base classes for the kinds of method: those that draw no samples, need no training, or save work."""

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
        """(n, 1, H, W) images on the [0, 1] scale."""

    def condition(self, measurement: Measurement) -> list[Tensor]:
        return [self.reconstruct(measurement)]

    def draw(self, condition: Sequence[Tensor], latents: Latents) -> Tensor:
        return condition[0].expand(len(latents), -1, -1, -1)


class IntervalMethod(Sampler):
    """A method that gives an image with an interval for each pixel. Its settings say `gives: intervals`."""

    @abstractmethod
    def intervals(self, measurement: Measurement) -> tuple[Tensor, Tensor, Tensor]:
        """The lower ends, the estimates and the upper ends, each (n, 1, H, W) on the [0, 1] scale."""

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
    """In place of a training, it tries values of a setting on the validation slices, and keeps the best."""

    @abstractmethod
    def tune(self, validate: Callable[[], dict[str, float]]) -> list[dict[str, float]]:
        """Return a row for each try: the value, and what `validate` gave for it."""


class SideBySide(Sampler):
    """Its ensemble's members are faster together than one after another."""

    @classmethod
    @abstractmethod
    def conditions(cls, models: Sequence[Self], measurement: Measurement) -> list[Sequence[Tensor]]:
        """The `condition` of each of `models`."""

    def condition(self, measurement: Measurement) -> Sequence[Tensor]:
        return self.conditions([self], measurement)[0]


def conditions_of(models: Sequence[Sampler], measurement: Measurement) -> list[Sequence[Tensor]]:
    """Of each of a method's `models`. A subclass that has its own `condition` keeps it."""
    joint = [model for model in models if isinstance(model, SideBySide)]
    if joint and type(joint[0]).condition is SideBySide.condition:
        return joint[0].conditions(joint, measurement)
    return [model.condition(measurement) for model in models]


class GaussianSampler(Sampler):
    """Its pixels are independent Gaussians, so their moments and quantiles are known without drawing."""

    @abstractmethod
    def condition(self, measurement: Measurement) -> list[Tensor]:
        """The means and the standard deviations, each (n, 1, H, W)."""

    def draw(self, condition: Sequence[Tensor], latents: Latents) -> Tensor:
        mean, deviation = condition
        return (mean + deviation * latents.normal(*mean.shape[1:])).clamp(0, 1)
