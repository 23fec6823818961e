"""The example's loss and its draws, against a posterior whose velocity has a closed form."""

from types import SimpleNamespace

import pytest
import torch

from ctuq import Batch, Latents, Step
from ctuq.methods.building import build
from tests.docs.pages import DOCS

# The FBP's error, in units of `scale`, is N(MEAN, STD²).
MEAN, STD, SCALE = 0.7, 0.5, 0.03
FBP = torch.full((1, 1, 32, 32), 0.25)


def exact_velocity(noisy, angle, fbp):
    """E[cos t · noise − sin t · error | noisy]"""
    cos, sin = angle.cos(), angle.sin()
    surprise = (noisy - cos * MEAN) / (cos**2 * STD**2 + sin**2)
    return cos * sin * surprise - sin * (MEAN + cos * STD**2 * surprise)


def sampler(velocity):
    settings = {
        "sampler": f"{DOCS / 'examples/diffusion.py'}:Diffusion",
        "width": 4,
        "steps": 1,
        "levels": 200,
    }
    settings |= {"batch_size": 256, "learning_rate": 0.0, "scale": SCALE}
    model = build("diffusion", settings, torch.device("cpu"))
    model.velocity = velocity
    return model


def test_the_exact_velocity_draws_the_posterior():
    errors = (sampler(exact_velocity).sample([FBP], 0, Latents(range(32))) - FBP) / SCALE
    assert (errors.mean().item(), errors.std().item()) == pytest.approx((MEAN, STD), abs=0.01)


def test_the_exact_velocity_is_where_the_loss_is_least():
    torch.manual_seed(0)
    weights = torch.zeros(3, requires_grad=True)
    model = sampler(
        lambda x, t, fbp: (1 + weights[0]) * exact_velocity(x, t, fbp) + weights[1] * x + weights[2]
    )
    batch = Batch(None, FBP, None, FBP + SCALE * (MEAN + STD * torch.randn(256, 1, 32, 32)))
    slices = SimpleNamespace(take=lambda count: batch)
    model.train_step(Step(0, 1, slices, {"network": torch.optim.SGD([weights])}))
    assert weights.grad.abs().max() < 0.01
