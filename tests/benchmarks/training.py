"""A training step beside the time that its arithmetic would take at the machine's convolution rate.

A step is all that the training loop does for it, reading its batch from disk included. Only convolutions and
matrix products count as its arithmetic.
"""

import tempfile
from collections.abc import Callable
from pathlib import Path

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import flop_registry

from ctuq.io.records import Records, record_writer
from ctuq.methods.sampler import Step
from ctuq.methods.training.batches import Batches
from ctuq.methods.training.checkpoints import Checkpoint, Progress
from ctuq.methods.training.loop import Training
from tests.benchmarks.comparison import Comparison, timed
from tests.methods.small import model_of, slices
from tests.physics.scenes import scanner

TARGET = 0.6
# Method, preset and changes. The paper's batch of 16 would only repeat the work, and take minutes.
STEPS = [
    ("fbpconvnet", "paper", {"batch_size": 2}),
    ("dps", "paper", {"batch_size": 2}),
    ("crps", "paper", {"batch_size": 4, "stage_steps": [100]}),
    ("fbpconvnet", "cpu", {}),
    ("dps", "cpu", {"warm_steps": 0}),
    ("crps", "cpu", {"stage_steps": [100]}),
]


class _Operations(TorchDispatchMode):
    """torch's FlopCounterMode, without the module hooks that a gradient penalty breaks."""

    total = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        if formula := flop_registry.get(function.overloadpacket):
            self.total += formula(*args, **kwargs or {}, out_val=result)
        return result


def operations(work: Callable[[], object]) -> int:
    with _Operations() as counter:
        work()
    return counter.total


def convolution_rate() -> float:
    """Operations a second of a 3×3 convolution of 64 channels on 8 images of 64×64, forward and backward."""
    layer = torch.nn.Conv2d(64, 64, 3, padding=1).to(memory_format=torch.channels_last)
    images = torch.randn(8, 64, 64, 64).to(memory_format=torch.channels_last).requires_grad_()

    def work() -> None:
        torch.autograd.grad(layer(images), [images, layer.weight], images)

    return operations(work) / timed(work, 20)[0]


def comparisons() -> list[Comparison]:
    """Every step on all cores, and then the `cpu` preset's on one thread, as that preset trains."""
    cores = torch.get_num_threads()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "slices.npy")
        with record_writer(path, 16) as append:
            for record in slices(16, 256):
                append(record)
        rows = _steps(path, STEPS)
        torch.set_num_threads(1)
        rows += _steps(path, [step for step in STEPS if step[1] == "cpu"])
        torch.set_num_threads(cores)
    return rows


def _steps(path: Path, steps: list[tuple[str, str, dict]]) -> list[Comparison]:
    # The best of several rates, since one taken at a slow moment would flatter the steps.
    rate, measured = 0.0, []
    for step in steps:
        measured.append(_step(path, *step))
        rate = max(rate, convolution_rate())
    threads = torch.get_num_threads()
    where = f"{threads} thread{'s' * (threads > 1)}"
    peer = f"its arithmetic at {rate / 1e9:.0f} GFLOP/s"
    return [
        Comparison(f"a `{method}` step of `{preset}`, {where}", peer, seconds, count / rate, None, TARGET)
        for (method, preset, _), (seconds, count) in zip(steps, measured, strict=True)
    ]


def _step(path: Path, method: str, preset: str, changes: dict) -> tuple[float, int]:
    """Its seconds and its operations."""
    model, batches = model_of(method, preset=preset, **changes), Batches(Records([path]), scanner(256), 0)
    training = Training(model, batches, Checkpoint(path.with_name("unused"), ""), dict, 1, 0)
    step = Step(1, 100, batches, model.make_optimizers())

    def work() -> None:
        training.take_step(step, Progress())

    work()  # the first step of `crps` also fills its pool
    return timed(work, 2 if preset == "paper" else 20)[0], operations(work)
