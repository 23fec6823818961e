"""The sampler for objects of one material: its draws, its allowance for a scanner's errors, and its frame."""

import numpy as np
import pytest
import torch

from ctuq.domains.disc.disc import DISC
from ctuq.methods.binary import coherent_noise, filled_share
from ctuq.methods.sampler import Latents, Measurement
from ctuq.methods.training.batches import Batches
from ctuq.physics.measure import measure, project
from ctuq.physics.systematic import SystematicErrors
from tests.methods.small import fit, model_of
from tests.physics.scenes import study_scanner


def discs(seeds):
    randoms = map(np.random.default_rng, seeds)
    return np.stack([DISC.to_scale(DISC.draw_phantom(one).draw_slice(0, 32, one)) for one in randoms])


@pytest.fixture(scope="module")
def ct():
    return study_scanner(32, beam="fan", views=13, arc_degrees=97.5, arcs_degrees=[60, 90])


@pytest.fixture(scope="module")
def model(ct):
    trained = model_of(
        "binary", widths=[8, 8], rounds=3, iterations=4, steps=60, batch_size=3, learning_rate=0.01
    )
    fit(trained, Batches(measure(ct, discs(range(8)), range(8)), ct, 0))
    return trained.requires_grad_(False)


def mean_image(model, scanner, truth):
    sinogram = torch.from_numpy(project(scanner, truth))[None]
    condition = model.condition(Measurement(sinogram, scanner.fbp(sinogram)[:, None], scanner))
    return model.sample(condition, 0, Latents(range(64))).mean((0, 1)).numpy()


def test_the_mean_of_a_pixels_draws_is_its_probability_and_wholeness_sets_their_spread():
    logits, noise = (
        torch.tensor([-3.0, 0.0, 1.0]),
        torch.special.ndtri((torch.arange(4000)[:, None] + 0.5) / 4000),
    )
    probability = logits.sigmoid()
    draws = {
        wholeness: filled_share(logits, torch.tensor(wholeness), noise) for wholeness in (-8.0, 0.0, 8.0)
    }
    for shares in draws.values():
        torch.testing.assert_close(shares.mean(0), probability, atol=1e-3, rtol=0)
    assert draws[-8].std(0).max() < 0.01
    torch.testing.assert_close(draws[8].var(0), probability * (1 - probability), atol=0, rtol=0.05)


def test_coherent_noise_is_standard_normal_with_the_stated_reach():
    noise = coherent_noise(Latents(range(2000)).normal, 16, 3.0)[:, 0]
    assert (noise.std(0) - 1).abs().max() < 0.07
    assert float((noise[:, :, 3:] * noise[:, :, :-3]).mean()) == pytest.approx(np.exp(-0.5), abs=0.03)


def test_the_covariance_of_a_scanners_errors_is_that_of_their_draws(ct):
    torch.manual_seed(0)
    sinogram = torch.from_numpy(project(ct, discs([0])[0]))[None]
    draws = SystematicErrors(ct.geometry, sinogram.expand(4000, -1, -1)).draw()
    rays = torch.rand_like(sinogram) * (torch.arange(ct.geometry.bins) < 20)
    sampled = ((draws * rays).sum((1, 2), keepdim=True) * draws).mean(0)
    stated = SystematicErrors(ct.geometry, sinogram).covariance(rays)[0]
    assert (sampled - stated).norm() < 0.06 * stated.norm()


def test_it_learns_to_beat_the_fbp_and_stores_no_training_slices(model, ct):
    (truth,) = discs([99])
    fbp = ct.fbp(torch.from_numpy(project(ct, truth))[None])[0].numpy()
    assert np.abs(mean_image(model, ct, truth) - truth).mean() < 0.5 * np.abs(fbp - truth).mean()
    assert not model.state_dict()["_extra_state"].numel()


def test_an_arc_that_starts_elsewhere_gives_the_object_as_it_lies(model, ct):
    (truth,) = discs([99])
    upright = mean_image(model, ct, truth)
    turned = mean_image(model, ct.with_geometry(ct.geometry.turned(90)), np.rot90(truth))
    assert np.abs(turned - np.rot90(upright)).mean() < 0.2 * np.abs(turned - np.rot90(upright, -1)).mean()
