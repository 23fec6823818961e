"""The protocol that every method follows, the study's own and a user's alike."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from ctuq.errors import InputError
from ctuq.physics.scanner import Scanner


@dataclass(frozen=True)
class Measurement:
    """What is known about n slices. Images are on the [0, 1] scale.

    Attributes:
        sinogram: (n, views, bins) noisy sums along rays, with lengths in pixels.
        fbp: (n, 1, H, W) filtered backprojections.
        scanner: What measured them. Its `project`, `backproject` and `fbp` map between (n, H, W) images and
            sinograms, with gradients. `noise_level(sinogram)` is the noise's standard deviation, (n, 1, 1).
    """

    sinogram: Tensor
    fbp: Tensor
    scanner: Scanner


@dataclass(frozen=True)
class Batch(Measurement):
    """Training slices: the `sinogram`, `fbp` and `scanner` of a `Measurement`, and their truth.

    Attributes:
        truth: (n, 1, H, W) true images, on the [0, 1] scale.
    """

    truth: Tensor

    def measurement(self) -> Measurement:
        return Measurement(self.sinogram, self.fbp, self.scanner)


class TrainingSet(Protocol):
    """The training slices."""

    def __len__(self) -> int: ...

    def take(self, count: int) -> Batch:
        """The next slices of an endless run of shuffled epochs."""

    def at(self, places: Iterable[int]) -> Batch:
        """The slices at these places of that run, without moving on."""


@dataclass(frozen=True)
class Step:
    """One training step, as `Sampler.train_step` is given it.

    Attributes:
        number: Of this step, counted from 0.
        total: The number of steps, from `Sampler.count_steps`.
        slices: The training set. `slices.take(n)` is the next `Batch` of n slices.
        optimizers: Those of `Sampler.make_optimizers`, by name.
    """

    number: int
    total: int
    slices: TrainingSet
    optimizers: Mapping[str, Optimizer]

    def descend(self, name: str, loss: Tensor, rate: float | None = None, clip: float | None = None) -> None:
        """Take one step of gradient descent.

        Args:
            name: Of the optimiser. Only its parameters get gradients.
            loss: The scalar to lower.
            rate: The optimiser's learning rate from now on, if it is to change.
            clip: A limit on the gradient's norm, if any.
        """
        optimizer = self.optimizers[name]
        parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
        if rate is not None:
            for group in optimizer.param_groups:
                group["lr"] = rate
        with torch.autocast(loss.device.type, enabled=False):
            optimizer.zero_grad()
            loss.backward(inputs=parameters)
            if clip is not None:
                nn.utils.clip_grad_norm_(parameters, clip, foreach=True)
            optimizer.step()


class Latents:
    """The randomness of some draws. Each draw has its own stream, which every member gets afresh.

    Args:
        seeds: One for each draw, so `len(latents)` is the number of draws.
        device: Where the values are made.
    """

    def __init__(self, seeds: Sequence[int], device: torch.device | str = "cpu") -> None:
        self._streams = [torch.Generator(device).manual_seed(seed) for seed in seeds]
        self._seeds, self._device = seeds, device
        self._shared: list[Tensor] = []

    def again(self) -> "Latents":
        """The same streams, from their start."""
        twin = copy.copy(self)
        twin._streams = [torch.Generator(self._device).manual_seed(seed) for seed in self._seeds]
        return twin

    def __len__(self) -> int:
        return len(self._streams)

    def normal(self, *shape: int) -> Tensor:
        """(draws, *shape) standard normal values. Each call gives new ones."""
        return torch.stack([torch.randn(shape, generator=s, device=self._device) for s in self._streams])


def for_all_members(latents: Latents, make: Callable[[], Tensor]) -> Tensor:
    """What `make` draws from fresh `latents`. The members get the same streams, so only the first draws."""
    if not latents._shared:
        latents._shared.append(make())
    return latents._shared[0]


class Sampler(nn.Module, ABC):
    """A model that draws images given a measurement. Its settings are its constructor's keyword arguments.

    docs/examples/diffusion.py is a whole example.

    Whatever training changes must be in the module's or the optimisers' state_dict, and training must draw
    its random numbers from torch's global generator. Then a resumed run is the same as an unbroken one.
    """

    # How many ensemble members one trained model holds.
    members = 1

    @abstractmethod
    def count_steps(self, slices: int) -> int:
        """The number of training steps, given the number of training `slices`."""

    @abstractmethod
    def make_optimizers(self) -> dict[str, Optimizer]:
        """The optimisers, by the names that `Step.descend` is given."""

    @abstractmethod
    def train_step(self, step: Step) -> Mapping[str, Tensor]:
        """Train on slices of `step` with `step.descend`, and return the scalar losses to record, by name."""

    def compilable(self) -> list[nn.Module]:
        """The networks that `compute.compile` hands to torch.compile."""
        return []

    def condition(self, measurement: Measurement) -> Sequence[Tensor]:
        """The work on `measurement` that a slice's draws share, as tensors whose first axis is the slice."""
        return [measurement.fbp]

    @abstractmethod
    def draw(self, condition: Sequence[Tensor], latents: Latents) -> Tensor:
        """Draw samples of one slice. It runs in evaluation mode, without gradients.

        Args:
            condition: The slice's part of what `condition` returned, with a first axis of length 1.
            latents: The source of all randomness.

        Returns:
            (len(latents), members, H, W) images on the [0, 1] scale.
        """

    def sample(self, condition: Sequence[Tensor], index: int, latents: Latents) -> Tensor:
        """`draw` for slice `index` of a batch's `condition`, checked and in float32."""
        samples = self.draw([part[index : index + 1] for part in condition], latents)
        if samples.ndim != 4 or samples.shape[:2] != (len(latents), self.members):
            raise InputError(
                f"{type(self).__name__}.draw must return the shape ({len(latents)}, {self.members}, H, W) "
                f"for {len(latents)} latents, not {tuple(samples.shape)}."
            )
        return samples.float()


def steps_for(epochs: float, steps: int | None, slices: int, batch_size: int) -> int:
    """`steps` where it is set, and otherwise the batches in `epochs` passes over the slices."""
    return steps if steps is not None else math.ceil(epochs * slices / batch_size)


def one_cycle(number: int, total: int) -> float:
    """The share of the peak learning rate: up over the first twentieth of the steps, then linearly down."""
    return min((number + 1) / (0.05 * total + 1), 1.0, (total - number) / (0.7 * total))
