"""The paper's networks with and without `compute.mixed_precision` and `compute.compile`.

It needs only torch and numpy: from the checkout, `PYTHONPATH=workflow python -m tests.benchmarks.gpu`.
Without a GPU it runs on the CPU, which checks the code and says nothing about a GPU's speed.
"""

import math
import sys
from argparse import ArgumentParser
from dataclasses import dataclass

import torch

from ctuq.methods.building import build
from ctuq.methods.devices import choose_device, device_name, precision
from ctuq.methods.sampler import Batch, Latents, Step
from tests.benchmarks.comparison import Comparison, markdown, timed

# config.yaml's, which a test holds these equal to. Reading it would need a YAML parser.
_WIDTHS = [32, 32, 64, 64, 128, 256, 512]
_BOTH = {"patch": 1, "steps": None, "batch_size": 16, "crop": None, "weight_decay": 1e-4}
PAPER = {
    "fbpconvnet": _BOTH
    | {"widths": [64, 128, 256, 512, 1024], "epochs": 50, "learning_rate": 1e-4}
    | {"decay_rate": False, "zero_start": False},
    "dps": _BOTH
    | {"widths": _WIDTHS, "critic_widths": _WIDTHS, "latents": 4, "batch_norm": True, "epochs": 10}
    | {"learning_rate": 2e-4, "critic_learning_rate": None, "critic_steps": 5, "gradient_penalty": 10}
    | {"drift_penalty": 0.001, "warm_steps": 0, "warm_learning_rate": 2e-3, "averaging": 0, "anchor": 0}
    | {"centre_critic": False},
}
TRAINING_SLICES, MEMBERS, DRAWS = 11_220, 5, 128
# Calibration slices, and the test slices as they are and under four shifts.
PREDICTED_SLICES = 256 + 5 * 100
TARGET = 2.5
# Of a result's size. bfloat16 keeps 8 bits of each number, through dozens of layers.
TOLERANCE = 0.05


@dataclass(frozen=True)
class Bench:
    device: torch.device
    side: int = 256
    batch_size: int = 16
    draws: int = 32
    repeats: int = 10
    compiled: bool = True
    narrowing: int = 1

    def take(self, count: int) -> Batch:
        """As a training set: the same smooth images and their noisy copies each time."""
        random = torch.Generator().manual_seed(0)
        truth = torch.nn.functional.interpolate(torch.rand(count, 1, 8, 8, generator=random) / 2, self.side)
        fbp = truth + 0.05 * torch.randn(truth.shape, generator=random)
        return Batch(None, fbp.to(self.device), None, truth.to(self.device))

    def step(self, method: str, tuned: bool) -> tuple[float, torch.Tensor]:
        """Seconds for a step, and the largest loss of the first."""
        model = self._model(method, tuned)
        step = Step(0, 100, _Repeated(self.take(self.batch_size)), model.make_optimizers())
        return self._timed(lambda: max(model.train_step(step).values(), key=abs).detach(), tuned)

    @torch.no_grad()
    def sample(self, method: str, tuned: bool) -> tuple[float, torch.Tensor]:
        """Seconds for `draws` samples of a slice, and what the network adds to the FBP in them."""
        model, measurement = self._model(method, tuned).eval(), self.take(1).measurement()

        def draw() -> torch.Tensor:
            latents = Latents(range(self.draws), self.device)
            return model.sample(model.condition(measurement), 0, latents) - measurement.fbp

        return self._timed(draw, tuned)

    def _model(self, method: str, tuned: bool):
        torch.manual_seed(0)
        options = PAPER[method] | {"batch_size": self.batch_size}
        for name in options.keys() & {"widths", "critic_widths"}:
            options[name] = [width // self.narrowing for width in options[name]]
        model = build(method, options, self.device, tuned and self.compiled)
        return model if tuned else model.to(memory_format=torch.contiguous_format)

    def _timed(self, work, tuned: bool) -> tuple[float, torch.Tensor]:
        def run() -> torch.Tensor:
            with precision(self.device, tuned):
                result = work()
            return result.float().cpu()  # which waits for the GPU

        first = run()  # compiles
        return timed(run, self.repeats)[0], first


@dataclass(frozen=True)
class _Repeated:
    batch: Batch

    def take(self, count: int) -> Batch:
        return self.batch


def comparisons(bench: Bench) -> list[Comparison]:
    rows = []
    for work, measure, method in [
        ("an FBPConvNet step", bench.step, "fbpconvnet"),
        ("a DPS step", bench.step, "dps"),
        (f"{bench.draws} DPS samples", bench.sample, "dps"),
    ]:
        (seconds, ours), (plain_seconds, plain) = measure(method, True), measure(method, False)
        gap = float((ours - plain).norm() / plain.norm())
        rows.append(Comparison(work, "float32 eager code", seconds, plain_seconds, gap, TARGET, TOLERANCE))
    return rows


def study_hours(bench: Bench, seconds: list[float]) -> float:
    """The networks' share of the `paper` study, from the seconds of the three kinds of work."""
    fbpconvnet, dps = (
        math.ceil(PAPER[name]["epochs"] * TRAINING_SLICES / bench.batch_size) for name in PAPER
    )
    counts = [fbpconvnet, MEMBERS * dps, PREDICTED_SLICES * MEMBERS * DRAWS / bench.draws]
    return sum(count * each for count, each in zip(counts, seconds, strict=True)) / 3600


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="narrow networks on 64×64 images, for a CPU")
    parser.add_argument("--no-compile", action="store_true", help="mixed precision alone")
    arguments = parser.parse_args()
    sizes = {"side": 64, "batch_size": 2, "draws": 2, "repeats": 1, "narrowing": 8} if arguments.small else {}
    bench = Bench(choose_device(), **sizes, compiled=not arguments.no_compile)
    rows = comparisons(bench)
    print(f"{device_name(bench.device)}, torch {torch.__version__}\n\n{markdown(rows)}")
    if not arguments.small:
        tuned, plain = (
            study_hours(bench, [getattr(row, name) for row in rows]) for name in ("seconds", "peer_seconds")
        )
        print(
            f"Training and sampling of the `paper` study would take {tuned:.1f} hours, against {plain:.1f}."
        )
    sys.exit(0 if all(row.agrees for row in rows) else "The tuned results differ from the plain ones.")


if __name__ == "__main__":
    main()
