"""The smoke preset's models and a few measured phantoms, without any file."""

from functools import cache

import numpy as np
import torch

from ctuq.methods.building import build
from ctuq.methods.sampler import Step
from ctuq.methods.training.batches import Batches
from ctuq.physics.measure import measure
from ctuq.study.settings.resolve import resolve
from tests.physics.scenes import phantom, scanner

METHODS = ["fbpconvnet", "dps", "crps", "crps_shared"]
CPU = torch.device("cpu")


@cache
def method_settings(preset="smoke"):
    return resolve(preset).model_dump()["methods"]


@cache
def slices(count=6, size=64):
    truths = np.stack([phantom(seed, size)[0] for seed in range(count)])
    records = measure(scanner(size), truths, range(count))
    return [record | {"identity": np.int64(k)} for k, record in enumerate(records)]


def model_of(method, seed=0, preset="smoke", compiled=False, **changes):
    torch.manual_seed(seed)
    return build(method, method_settings(preset)[method] | changes, CPU, compiled)


def fit(model, training_set):
    """Every training step, without the loop's checkpoints. Returns each step's losses."""
    total, optimizers = model.count_steps(len(training_set)), model.make_optimizers()
    losses = [model.train_step(Step(k, total, training_set, optimizers)) for k in range(total)]
    model.eval()
    return [{name: float(loss.detach()) for name, loss in step.items()} for step in losses]


@cache
def trained(method, seed=0):
    model = model_of(method, seed)
    fit(model, Batches(slices(), scanner(), seed))
    return model.requires_grad_(False)
