"""The `crps` ensemble's statistics, reduced as the samples come, against a whole forward pass a sample."""

import numpy as np
import pytest
import torch

from ctuq.methods.sampler import Latents
from ctuq.methods.training.batches import collate
from ctuq.models.predictor import Predictor
from ctuq.seeds import derive_seed
from ctuq.uq.quantiles import order_statistics
from tests.methods.small import model_of, slices
from tests.physics.scenes import scanner

SIZE, ALPHA = 64, 0.1


def ensemble(members: int) -> list:
    """The `cpu` preset's networks. Their weights are random."""
    models = [model_of("crps", seed, "cpu").eval().requires_grad_(False) for seed in range(members)]
    for model in models:
        for stage in model.stages:
            torch.nn.init.normal_(stage.output[1].weight, std=0.003)
    return models


def reduced(models: list, draws: int) -> dict[str, np.ndarray]:
    (one,) = Predictor(models, draws, alpha=ALPHA, batch_draws=4).predict(scanner(SIZE), slices(1, SIZE))
    return one.to_record()


@pytest.mark.slow
def test_reducing_samples_as_they_come_equals_a_whole_pass_for_each():
    models = ensemble(2)
    ours, theirs = reduced(models, 10), _a_pass_a_sample(models, 10)
    for name in theirs:
        assert np.abs(_as_image(ours, name) - _as_image(theirs, name)).max() < 1e-5, name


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
