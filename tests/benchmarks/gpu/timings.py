"""A method's training step and its sampling, timed in each mode."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager

import torch

from ctuq.methods.devices import precision
from ctuq.methods.kinds import Untrained
from ctuq.methods.registry import METHODS
from ctuq.methods.training.batches import Batches, collate
from ctuq.models.predictor import Predictor
from tests.benchmarks.comparison import timed
from tests.benchmarks.gpu.cases import FULL_SIZE, Case
from tests.benchmarks.gpu.checks import difference, last_step, samples_of

# compute.mixed_precision and compute.compile.
MODES = {"float32": (False, False), "bfloat16": (True, False), "compiled bfloat16": (True, True)}
# Of what a method adds to the FBP. bfloat16 keeps 8 bits of each number, through dozens of layers.
TOLERANCE = 0.05
STEP, SAMPLING = "a training step", "a slice's samples and statistics"
DRAWS = 32

TRAINING_SLICES, MEMBERS, PAPERS_DRAWS = 11_220, 5, 128
# Calibration slices without and with nodules, and the test slices likewise and under four shifts.
PREDICTED_SLICES = 2 * 256 + 6 * 100


def timings(
    case: Case, device: torch.device, modes: list[str], alone: Callable[[], AbstractContextManager]
) -> Iterator[dict]:
    """Only what is timed needs the device `alone`. The first run, which may compile, does not."""
    slices, scanner, plain = case.slices(5 if case.small else 16), case.scanner(device), None
    for mode in modes:
        mixed, compiled = MODES[mode]
        model = case.model(device, compiled)
        if not model.compilable() and mode != "float32":
            continue
        with precision(device, mixed):
            samples = samples_of(model, collate(slices[:1], scanner), 2 if case.small else DRAWS)
        gap = difference(samples, plain := samples if plain is None else plain)
        draws = (20 if case.small else DRAWS) if METHODS[case.method].samples else None
        predictor = Predictor([model], draws, batch_draws=DRAWS, mixed_precision=mixed)
        works = {SAMPLING: lambda predictor=predictor: list(predictor.predict(scanner, slices[:1]))}
        if not isinstance(model, Untrained):
            works[STEP] = _training(case, model, Batches(slices, scanner, 0), mixed)
        for name, work in works.items():
            work()
            with alone():
                seconds = timed(work, 1 if case.small else 3)[0]
            row = {"work": name, "mode": mode, "seconds": seconds, "agrees": gap <= TOLERANCE}
            yield row | ({"difference": gap} if name == SAMPLING and mixed else {})


def _training(case: Case, model, batches: Batches, mixed: bool) -> Callable[[], None]:
    step = last_step(case, model, batches)

    def work() -> None:
        with precision(batches.scanner.device, mixed):
            losses = model.train().train_step(step)
        # Reading them waits for the GPU.
        if not all(math.isfinite(loss.item()) for loss in losses.values()):
            raise ArithmeticError(f"a loss is not finite: {losses}")

    return work


def paper_hours(seconds: Mapping[tuple[str, str], float]) -> float:
    """The networks' share of the `paper` study, from the `seconds` by method and work. NaN if one lacks."""
    steps = {
        name: math.ceil(FULL_SIZE[name]["epochs"] * TRAINING_SLICES / FULL_SIZE[name]["batch_size"])
        for name in ("fbpconvnet", "dps")
    }
    counts = {
        ("fbpconvnet", STEP): steps["fbpconvnet"],
        ("dps", STEP): MEMBERS * steps["dps"],
        ("dps", SAMPLING): PREDICTED_SLICES * MEMBERS * PAPERS_DRAWS / DRAWS,
    }
    return sum(count * seconds.get(key, math.nan) for key, count in counts.items()) / 3600
