"""The training loop, the same for every method."""

import math
import signal
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta

import torch
from torch import Tensor

from ctuq.errors import InputError
from ctuq.methods.devices import Mixed, precision
from ctuq.methods.sampler import Sampler, Step
from ctuq.methods.training.batches import Batches
from ctuq.methods.training.checkpoints import Checkpoint, Progress
from ctuq.seeds import derive_seed

_REPORT_SECONDS = 30


@dataclass
class Training:
    model: Sampler
    batches: Batches
    checkpoint: Checkpoint
    validate: Callable[[], dict[str, float]]
    validations: int
    checkpoint_seconds: float
    mixed_precision: Mixed = False
    report: Callable[[str], None] = print

    def run(self) -> Progress:
        """Train to the end, from the checkpoint if there is one. SIGTERM and SIGINT save it and exit."""
        total, optimizers = self.model.count_steps(len(self.batches)), self.model.make_optimizers()
        progress = self.checkpoint.restore(self.model, optimizers, self.batches)
        if progress.steps:
            self.report(f"resumed from the checkpoint at step {progress.steps} of {total}")
        validate_at = {math.ceil(total * (k + 1) / self.validations) for k in range(self.validations)}
        saved = reported = clock = time.monotonic()
        with _caught_signals() as caught:
            while progress.steps < total:
                self.take_step(Step(progress.steps, total, self.batches, optimizers), progress)
                progress.seconds += time.monotonic() - clock
                clock = time.monotonic()
                if progress.steps in validate_at:
                    self._record(progress)
                if clock - reported > _REPORT_SECONDS or progress.steps == total:
                    self.report(_status(progress, total))
                    reported = clock
                if caught or clock - saved >= self.checkpoint_seconds:
                    self.checkpoint.write(self.model, optimizers, self.batches, progress)
                    saved = time.monotonic()
                    if caught:
                        self.report(f"stopped at step {progress.steps} of {total}, with a checkpoint")
                        raise SystemExit(128 + caught[0])
            # The finished checkpoint spares the training if Snakemake should ever run this job again.
            self.checkpoint.write(self.model, {}, self.batches, progress)
        return progress

    def take_step(self, step: Step, progress: Progress) -> None:
        device = self.batches.scanner.device
        seed = derive_seed(self.batches.seed, "step", step.number)
        torch.default_generator.manual_seed(seed)
        if device.type == "cuda":
            torch.cuda.manual_seed(seed)
        with precision(device, self.mixed_precision):
            losses = self.model.train_step(step)
        for name, value in _finite(losses, step).items():
            progress.sums[name] = progress.sums.get(name, 0.0) + value
            progress.counts[name] = progress.counts.get(name, 0) + 1
        progress.steps += 1
        # The losses date from before the update, so the new weights are checked too before they are saved.
        norm = torch.nn.utils.get_total_norm(list(self.model.parameters()), foreach=True)
        _finite({"weights' norm": norm}, step)

    def _record(self, progress: Progress) -> None:
        losses = {name: total / progress.counts[name] for name, total in progress.sums.items()}
        with precision(self.batches.scanner.device, self.mixed_precision):
            figures = self.validate()
        progress.history.append({"step": progress.steps, "seconds": progress.seconds, **figures, **losses})
        progress.sums, progress.counts = {}, {}


def _finite(tensors: Mapping[str, Tensor], step: Step) -> dict[str, float]:
    values = {name: float(tensor.detach()) for name, tensor in tensors.items()}
    for name, value in values.items():
        if not math.isfinite(value):
            raise InputError(
                f"The {name} became {value} at step {step.number + 1} of {step.total}. "
                "The last good checkpoint is kept. Lower the method's learning rate."
            )
    return values


def _status(progress: Progress, total: int) -> str:
    left = timedelta(seconds=round(progress.seconds / progress.steps * (total - progress.steps)))
    quality = f", validation SSIM {progress.history[-1]['validation_ssim']:.4f}" if progress.history else ""
    return f"step {progress.steps} of {total}{quality}, {left} left"


@contextmanager
def _caught_signals() -> Iterator[list[int]]:
    """Note the signals that ask to stop, so that the current step can finish."""
    caught: list[int] = []
    asked = (signal.SIGTERM, signal.SIGINT)
    before = [signal.signal(number, lambda number, _: caught.append(number)) for number in asked]
    try:
        yield caught
    finally:
        for number, handler in zip(asked, before, strict=True):
            signal.signal(number, handler)
