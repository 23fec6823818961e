"""Base classes for the methods that draw no samples, and for those that need no training."""

from abc import abstractmethod
from collections.abc import Callable, Sequence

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


class GaussianSampler(Sampler):
    """Its pixels are independent Gaussians, so their moments and quantiles are known without drawing."""

    @abstractmethod
    def condition(self, measurement: Measurement) -> list[Tensor]:
        """The means and the standard deviations, each (n, 1, H, W)."""

    def draw(self, condition: Sequence[Tensor], latents: Latents) -> Tensor:
        mean, deviation = condition
        return (mean + deviation * latents.normal(*mean.shape[1:])).clamp(0, 1)
