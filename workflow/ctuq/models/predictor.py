"""From measurements to records: draw from every member with the same latents, and reduce as they come."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ctuq.io.records import Record
from ctuq.methods.devices import Mixed, precision
from ctuq.methods.isolation import PrivateGenerator
from ctuq.methods.kinds import GaussianSampler, IntervalMethod, conditions_of
from ctuq.methods.registry import draws_of, method_spec
from ctuq.methods.sampler import Latents, Measurement, Sampler
from ctuq.models.reduce import SliceReducer
from ctuq.physics.measure import measure
from ctuq.physics.noise import view_rms
from ctuq.physics.precision import exact_products
from ctuq.physics.scanner import Scanner
from ctuq.seeds import derive_seed

_MEASUREMENT = ("sinogram", "fbp", "identity")
_PROBE_DRAWS = 20
# The discs of the probe's image: centre across and down, radius, and value, with the image's side as 1.
_PROBE_DISCS = (
    (0, 0, 0.42, 0.26),
    (-0.18, -0.03, 0.14, 0.04),
    (0.17, -0.05, 0.12, 0.05),
    (0, 0.24, 0.06, 0.45),
)


class HostLatents(Latents):
    """The same numbers on every device, since a GPU's generator has a stream of its own."""

    def __init__(self, seeds: Sequence[int], device: torch.device | str = "cpu") -> None:
        super().__init__(seeds)
        self._target = device

    def normal(self, *shape: int) -> Tensor:
        return super().normal(*shape).to(self._target)


@dataclass(frozen=True)
class Predictor:
    """A method's trained `models`: none for FBP.

    With `samples` None the method has one answer, which is the mean of its members' images or intervals.
    A `plugin` may draw from the global generators, which no built-in method does.
    """

    models: Sequence[Sampler]
    samples: int | None = None
    seed: int = 0
    eps: float = 0.0
    alpha: float = 0.1
    batch_slices: int = 8
    batch_draws: int = 8
    mixed_precision: Mixed = False
    latents: type[Latents] = Latents
    plugin: bool = False

    @classmethod
    def of(cls, models: Sequence[Sampler], settings: Mapping[str, Any], method: str) -> "Predictor":
        """Of the `method` in a study with these `settings`."""
        options, drawing = settings.get("methods", {}).get(method, {}), {}
        if method_spec(method, options).samples:
            ensemble = settings["ensemble"]
            drawing = {
                "samples": draws_of(options, ensemble),
                "eps": ensemble["eps"],
                "alpha": ensemble["alpha"],
            }
        pace = {key: settings["compute"][key] for key in ("batch_slices", "batch_draws", "mixed_precision")}
        return cls(models, seed=settings["seed"], plugin="sampler" in options, **drawing, **pace)

    def predict(
        self, scanner: Scanner, records: Iterable[Record], scored: bool = False, keep_samples: bool = False
    ) -> Iterator[Record]:
        """A record for each of `records`, which hold `sinogram`, `fbp` and `identity`, the latents' seed.

        What else they hold is passed on, such as `truth`. `scored` adds what the tables need, which takes the
        truth. `keep_samples` adds the `samples` (members, draws, H, W), where one answer is a single draw.
        """
        remaining = iter(records)
        while batch := list(islice(remaining, self.batch_slices)):
            for record, result in zip(batch, self._batch(scanner, batch, scored, keep_samples), strict=True):
                if keep_samples:
                    result.setdefault("samples", result["mean"][None, None])
                yield result | {name: record[name] for name in record if name not in _MEASUREMENT}

    def probe(self, scanner: Scanner, image: np.ndarray | None = None) -> Record:
        """The record of `image`, by default some discs, made so that every machine gives nearly the same."""
        if image is None:
            side = scanner.geometry.size
            down, across = (np.indices((side, side)) + 0.5) / side - 0.5
            image = np.zeros((side, side), np.float32)
            for x, y, radius, value in _PROBE_DISCS:
                image[np.hypot(across - x, down - y) < radius] = value
        (measured,) = measure(scanner, image[None], [0])
        few = replace(self, mixed_precision=False, latents=HostLatents)
        if self.samples is not None and self.samples > _PROBE_DRAWS:
            few = replace(few, samples=_PROBE_DRAWS, alpha=max(self.alpha, 2 / _PROBE_DRAWS))
        seeded = _seeded_generators() if self.plugin else nullcontext()
        # A GPU's TF32 rounds far more than a CPU does.
        with seeded, exact_products(scanner.device, convolutions=True):
            (record,) = few.predict(scanner, [measured | {"identity": np.asarray(0)}])
        return record

    @torch.no_grad()
    def _batch(
        self, scanner: Scanner, batch: list[Record], scored: bool, keep_samples: bool
    ) -> Iterator[dict[str, np.ndarray]]:
        """A slice at a time, so that only one's samples are held."""
        sinogram, fbp = (
            torch.from_numpy(np.stack([record[name] for record in batch])).to(scanner.device)
            for name in ("sinogram", "fbp")
        )
        with precision(scanner.device, self.mixed_precision):
            conditions = conditions_of(
                self.models, Measurement(sinogram, fbp[:, None], scanner.as_in_a_batch())
            )
        for index, (record, measured) in enumerate(zip(batch, sinogram, strict=True)):
            with precision(scanner.device, self.mixed_precision):
                result, firsts = self._slice(scanner, conditions, index, record, scored, keep_samples)
            if scored:
                images = torch.cat([torch.from_numpy(result["mean"][None]).to(scanner.device), *firsts])
                residuals = _residuals(scanner, images, measured[None])
                result["residual"] = residuals[0]
                if firsts:
                    result["sample_residual"] = np.sqrt(np.square(residuals[1:]).mean())
            yield result

    def _slice(
        self,
        scanner: Scanner,
        conditions: list[Sequence[Tensor]],
        index: int,
        record: Record,
        scored: bool,
        keep_samples: bool,
    ) -> tuple[dict[str, np.ndarray], list[Tensor]]:
        """The slice's record, and each member's first sample."""
        if not self.models:
            return {"mean": record["fbp"]}, []
        if isinstance(self.models[0], IntervalMethod):
            lower, mean, upper = _parts(conditions, index).mean(1)
            return {"mean": mean, "lower": np.minimum(lower, upper), "upper": np.maximum(lower, upper)}, []
        if self.samples is None:
            answers = [
                model.sample(condition, index, Latents([0], scanner.device))[0]
                for model, condition in zip(self.models, conditions, strict=True)
            ]
            return {"mean": torch.cat(answers).mean(0).cpu().numpy()}, []
        members = self.models[0].members
        truth = record["truth"] if scored else None
        reducer = SliceReducer(
            len(self.models) * members, self.samples, eps=self.eps, alpha=self.alpha, truth=truth
        )
        seeds = [
            derive_seed(self.seed, "latents", int(record["identity"]), draw) for draw in range(self.samples)
        ]
        firsts = []
        kept = np.empty((len(self.models) * members, self.samples * keep_samples, *record["fbp"].shape), "f4")
        for start in range(0, self.samples, self.batch_draws):
            latents = self.latents(seeds[start : start + self.batch_draws], scanner.device)
            for number, (model, condition) in enumerate(zip(self.models, conditions, strict=True)):
                samples = model.sample(condition, index, latents.again())
                if not start:
                    firsts.append(samples[0].clone())
                for member, images in enumerate(samples.cpu().unbind(1), start=number * members):
                    reducer.add(member, images.numpy())
                    if keep_samples:
                        kept[member, start : start + len(images)] = images.numpy()
        exact = None
        if isinstance(self.models[0], GaussianSampler):
            means, deviations = _parts(conditions, index)
            exact = means, np.square(deviations)
        return reducer.result(exact) | ({"samples": kept} if keep_samples else {}), firsts


def _parts(conditions: list[Sequence[Tensor]], index: int) -> np.ndarray:
    """(parts, models, H, W) of one slice, from conditions whose parts are all images."""
    return np.stack([[part[index, 0].float().cpu().numpy() for part in own] for own in conditions], axis=1)


@contextmanager
def _seeded_generators() -> Iterator[None]:
    """Seed what a plug-in draws from the global generators of torch and numpy, and move neither."""
    generator = np.random.get_bit_generator()  # type: ignore[attr-defined]
    np.random.set_bit_generator(np.random.MT19937(0))  # type: ignore[attr-defined]
    try:
        with PrivateGenerator(0):
            yield
    finally:
        np.random.set_bit_generator(generator)  # type: ignore[attr-defined]


def _residuals(scanner: Scanner, images: Tensor, sinogram: Tensor) -> np.ndarray:
    """rms(Ax − y) over the noise level, in the measured views, for each image.

    The truth has 1, if the scan was simulated on its grid.
    """
    misfit = view_rms(scanner.project(images) - sinogram, scanner.measured_views(sinogram)).flatten()
    return (misfit / scanner.noise_level(sinogram).flatten().clamp_min(1e-12)).cpu().numpy()


def without_samples(record: Record, measured: Record) -> Record:
    """`record` with what was `measured` on its samples in their place."""
    return {name: values for name, values in record.items() if name != "samples"} | dict(measured)
