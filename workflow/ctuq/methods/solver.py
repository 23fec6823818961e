"""A method with nothing to learn, which computes one image from the measurement."""

from abc import abstractmethod
from collections.abc import Sequence

from torch import Tensor
from torch.optim import Optimizer

from ctuq.methods.sampler import Latents, Measurement, Sampler, Step


class Solver(Sampler):
    """Its training has no steps, and every draw is the image that `solve` gives."""

    @abstractmethod
    def solve(self, measurement: Measurement) -> Tensor:
        """(n, H, W) images on the [0, 1] scale."""

    def count_steps(self, slices: int) -> int:
        return 0

    def make_optimizers(self) -> dict[str, Optimizer]:
        return {}

    def train_step(self, step: Step) -> dict[str, Tensor]:
        return {}

    def condition(self, measurement: Measurement) -> list[Tensor]:
        return [self.solve(measurement)[:, None]]

    def draw(self, condition: Sequence[Tensor], latents: Latents) -> Tensor:
        return condition[0].expand(len(latents), -1, -1, -1)
