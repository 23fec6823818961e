"""The paper preset's networks, at the paper's image size."""

import math

import pytest
import torch

from ctuq.methods.sampler import Latents
from ctuq.methods.training.batches import Batches
from tests.methods.small import fit, model_of, slices
from tests.physics.scenes import scanner


def test_fbpconvnet_has_the_published_number_of_parameters():
    assert sum(p.numel() for p in model_of("fbpconvnet", preset="paper").parameters()) == 34_562_945


def test_the_schedules_are_the_papers():
    assert model_of("fbpconvnet", preset="paper", widths=[4]).count_steps(11_220) == 35_063
    assert model_of("dps", preset="paper", widths=[4], critic_widths=[4]).count_steps(11_220) == 7_013


@pytest.mark.parametrize(
    ("method", "shortened"),
    [
        ("fbpconvnet", {"steps": 1}),
        ("dps", {"steps": 1, "critic_steps": 1}),
        ("crps", {"stage_steps": [2]}),
    ],
)
@pytest.mark.slow
def test_a_real_step_at_256_pixels_moves_every_weight(method, shortened):
    model = model_of(method, preset="paper", batch_size=1, **shortened)
    before = {name: parameter.clone() for name, parameter in model.named_parameters()}
    batches = Batches(slices(1, 256), scanner(256), seed=0)
    assert all(math.isfinite(loss) for step in fit(model, batches) for loss in step.values())
    assert [
        name for name, parameter in model.named_parameters() if torch.equal(parameter, before[name])
    ] == []
    with torch.no_grad():
        samples = model.sample(model.condition(batches.take(1).measurement()), 0, Latents([0, 1]))
    assert samples.shape == (2, 1, 256, 256)
    assert samples.isfinite().all()
    assert torch.equal(*samples) == (method == "fbpconvnet")
