"""Trained samplers on a problem whose posterior is known: Gaussian pixels seen through Gaussian noise."""

import math

import pytest
import torch

from ctuq.methods.sampler import Batch, Latents
from tests.methods.small import fit, model_of
from tests.physics.scenes import scanner

# Varied textures would be another prior, and a lower temperature is meant for an ensemble's members.
_EXACT = {"varied_texture": 0, "temperature": 1}


class GaussianPixels:
    """x ~ N(mean, spread²) and y = x + N(0, spread²), so x | y ~ N((mean + y) / 2, spread² / 2)."""

    mean = 0.25

    def __init__(self, side, spread, ct=None):
        self.side, self.spread, self.ct = side, spread, ct

    def __len__(self):
        return 1024

    def take(self, count):
        truth, noise = self.spread * torch.randn(2, count, 1, self.side, self.side)
        measured = self.mean + truth + noise
        return Batch(measured[:, 0], measured, self.ct, self.mean + truth)

    def at(self, places):
        return self.take(len(places))

    @torch.no_grad()
    def errors(self, model):
        """The error of the samples' mean, and their spread, both over the posterior's spread."""
        batch, exact = self.take(32), self.spread / math.sqrt(2)
        condition = model.condition(batch.measurement())
        samples = torch.stack([model.sample(condition, k, Latents(range(400))) for k in range(32)])
        error = samples.mean(1) - (self.mean + batch.fbp) / 2
        return float(error.square().mean().sqrt() / exact), float(samples.var(1).mean().sqrt() / exact)


@pytest.mark.slow
def test_the_adversarial_loss_alone_recovers_the_posterior_mean_and_spread():
    problem = GaussianPixels(side=1, spread=0.125)
    network = {"widths": [16], "critic_widths": [32], "batch_norm": False}
    schedule = {"steps": 500, "batch_size": 256, "learning_rate": 1e-3, "critic_learning_rate": 3e-3}
    model = model_of("dps", preset="paper", **network, **schedule, gradient_penalty=1, averaging=0.98)
    assert (model.options.warm_steps, model.options.anchor) == (0, 0)
    assert problem.errors(model)[0] > 0.8
    fit(model, problem)
    error, spread = problem.errors(model)
    assert error < 0.15
    assert spread == pytest.approx(1, abs=0.1)


@pytest.mark.slow
def test_the_proper_score_recovers_the_posterior_mean_and_spread():
    problem = GaussianPixels(side=16, spread=0.03, ct=scanner(16, kind="denoising"))
    model = model_of("crps", widths=[8], patch=1, stage_steps=[600], batch_size=16, crop=None, **_EXACT)
    fit(model, problem)
    error, spread = problem.errors(model)
    assert error < 0.15
    assert spread == pytest.approx(1, abs=0.1)


def baseline(method, **options):
    """With the problem that it was trained on."""
    problem = GaussianPixels(side=8, spread=0.03, ct=scanner(8, snr_db=18.5, kind="denoising"))  # its noise
    network = {"widths": [16], "patch": 1, "steps": 500, "batch_size": 16, "crop": None}
    model = model_of(method, **network | {"learning_rate": 5e-3} | options)
    fit(model, problem)
    return problem, model


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "options"), [("deep_ensemble", {}), ("diffusion", {"sampling_steps": 6, "iterations": 0})]
)
def test_a_baseline_recovers_the_posterior_mean_and_spread(method, options):
    problem, model = baseline(method, **options)
    error, spread = problem.errors(model)
    assert error < 0.15
    assert spread == pytest.approx(1, abs=0.1)


def test_the_diffusion_samplers_move_counts_a_measurement_twice_that_its_network_has_read():
    problem, model = baseline("diffusion", sampling_steps=6, iterations=2)
    error, spread = problem.errors(model)
    assert error < 0.4
    assert 0.6 < spread < 0.97


def test_dropout_recovers_the_mean_but_its_spread_is_not_the_posteriors():
    problem, model = baseline("mc_dropout")
    error, spread = problem.errors(model)
    assert error < 0.15
    assert 0.05 < spread < 0.5


def test_quantile_regression_recovers_the_posteriors_quantiles():
    problem, model = baseline("quantile")
    batch, exact = problem.take(32), problem.spread / math.sqrt(2)
    with torch.no_grad():
        found = model.intervals(batch.measurement())
    for end, deviations in zip(found, (-1.645, 0, 1.645), strict=True):
        error = (end - (problem.mean + batch.fbp) / 2) / exact - deviations
        assert error.square().mean().sqrt() < 0.2
