"""The `crps` ensemble's samples of one slice with their statistics, beside a whole forward pass a sample."""

import numpy as np
import torch

from ctuq.methods.sampler import Latents
from ctuq.methods.training.batches import collate
from ctuq.models.predictor import Predictor
from ctuq.seeds import derive_seed
from ctuq.uq.quantiles import order_statistics
from tests.benchmarks.comparison import Comparison, timed
from tests.methods.small import model_of, slices
from tests.physics.scenes import scanner

SIZE, ALPHA = 256, 0.1


def ensemble(members: int) -> list:
    """The `cpu` preset's networks. Their speed does not depend on their weights, which are random."""
    models = [model_of("crps", seed, "cpu").eval().requires_grad_(False) for seed in range(members)]
    for model in models:
        for stage in model.stages:
            torch.nn.init.normal_(stage.output[1].weight, std=0.003)
    return models


def reduced(models: list, draws: int) -> dict[str, np.ndarray]:
    (one,) = Predictor(models, draws, alpha=ALPHA, batch_draws=4).predict(scanner(SIZE), slices(1, SIZE))
    return one.to_record()


def comparisons(members: int = 5, draws: int = 128) -> list[Comparison]:
    models = ensemble(members)
    seconds, ours = timed(lambda: reduced(models, draws))
    peer_seconds, theirs = timed(lambda: _a_pass_a_sample(models, draws), 1)
    gap = max(float(np.abs(_as_image(ours, name) - _as_image(theirs, name)).max()) for name in theirs)
    work = f"{members} × {draws} `crps` samples with their statistics"
    return [Comparison(work, "one whole forward pass a sample", seconds, peer_seconds, gap, target=3)]


def _as_image(record: dict[str, np.ndarray], name: str) -> np.ndarray:
    """Variances are so small that any two would seem to agree."""
    return np.sqrt(record[name]) if name in ("aleatoric", "epistemic") else record[name]


def _a_pass_a_sample(models: list, draws: int) -> dict[str, np.ndarray]:
    measurement = collate(slices(1, SIZE), scanner(SIZE)).measurement()
    seeds = [derive_seed(0, "latents", 0, draw) for draw in range(draws)]
    samples = np.array(
        [
            [model.draw(model.condition(measurement), Latents([seed]))[0, 0].numpy() for seed in seeds]
            for model in models
        ]
    )
    ordered = np.sort(samples.reshape(-1, SIZE, SIZE), axis=0)
    low, high = order_statistics(len(ordered), ALPHA)
    means = samples.mean(1, dtype=np.float64)
    moments = {"mean": means.mean(0), "aleatoric": samples.var(1).mean(0), "epistemic": means.var(0)}
    return moments | {"lower": ordered[low - 1], "upper": ordered[high - 1]}
