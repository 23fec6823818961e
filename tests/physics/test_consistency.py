from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from ctuq.physics.consistency import data_consistency_step
from tests.physics.scenes import phantom, scanner

SIZE = 16


def problem(ct):
    """Sinograms, prior means and variances of two slices. Some pixels are known for certain."""
    generator = torch.Generator().manual_seed(0)
    mean, spread = torch.rand((2, 2, SIZE, SIZE), generator=generator)
    variance = (0.1 * spread) ** 2 * (spread > 0.1)
    truth = mean + variance.sqrt() * torch.randn(mean.shape, generator=generator)
    return ct.noise.add(ct.project(truth), np.random.default_rng(0)), mean, variance


@pytest.mark.parametrize(
    ("views", "arc_degrees", "snr_db", "kind"),
    [
        (8, 360, 50, "ct"),
        (8, 360, 30, "ct"),
        (7, 360, 40, "ct"),
        (6, 180, 40, "ct"),
        (8, 360, 20, "denoising"),
    ],
)
def test_the_update_equals_a_dense_solve_over_all_rays(views, arc_degrees, snr_db, kind):
    ct = scanner(SIZE, views, arc_degrees, snr_db, kind)
    arrays = problem(ct)
    a = ct.project(torch.eye(SIZE**2).unflatten(1, (SIZE, SIZE))).flatten(1).T.double().numpy()
    updated = data_consistency_step(ct, *arrays, iterations=200)
    for y, mean, variance, got in zip(
        *(x.flatten(1).double().numpy() for x in (*arrays, updated)), strict=True
    ):
        noise = max(np.mean(y**2) * 10 ** (-snr_db / 10), np.mean(y[y < 0] ** 2) if y.min() < 0 else 0)
        covariance = (a * variance) @ a.T + noise * np.eye(len(y))
        change = variance * (a.T @ np.linalg.solve(covariance, y - a @ mean))
        assert np.abs(got - mean - change).max() < 1e-3 * np.abs(change).max()


@pytest.mark.parametrize("arc_degrees", [180, 360])
def test_each_ray_is_weighted_by_the_variance_that_the_noise_model_gives_it(arc_degrees):
    ct = scanner(SIZE, 8, arc_degrees, 30)
    sinogram, mean, variance = (x[:1] for x in problem(ct))
    # As with photon counts, it depends on the ray's attenuation, which opposite views share.
    noise = 1e-3 * (ct.project(mean) / 3).exp()
    ct = replace(ct, noise=SimpleNamespace(variance=lambda _: noise))
    got = data_consistency_step(ct, sinogram, mean, variance, iterations=200)
    a = ct.project(torch.eye(SIZE**2).unflatten(1, (SIZE, SIZE))).flatten(1).T.double().numpy()
    y, mean, variance, noise, got = (
        x.flatten().double().numpy() for x in (sinogram, mean, variance, noise, got)
    )
    change = variance * (a.T @ np.linalg.solve((a * variance) @ a.T + np.diag(noise), y - a @ mean))
    assert np.abs(got - mean - change).max() < 1e-3 * np.abs(change).max()


@pytest.mark.parametrize("flushed", [False, True])
@pytest.mark.parametrize("kind", ["ct", "denoising"])
@pytest.mark.parametrize("snr_db", [10, 40])
def test_steps_past_convergence_change_nothing(snr_db, kind, flushed):
    ct = scanner(SIZE, 8, 360, snr_db, kind)
    arrays = problem(ct)
    torch.set_flush_denormal(flushed)
    few, many = (data_consistency_step(ct, *arrays, iterations) for iterations in (100, 1000))
    torch.testing.assert_close(many, few, atol=1e-5, rtol=0)


def test_each_slice_is_updated_on_its_own():
    ct = scanner(SIZE, 8)
    arrays = problem(ct)
    alone = data_consistency_step(ct, *(x[1:] for x in arrays), iterations=4)
    torch.testing.assert_close(alone, data_consistency_step(ct, *arrays, iterations=4)[1:])


def test_certain_and_empty_slices_stay_as_they_are():
    ct = scanner(SIZE, 8)
    sinogram, mean, variance = problem(ct)
    assert torch.equal(data_consistency_step(ct, sinogram, mean, 0 * variance, 10), mean)
    assert not data_consistency_step(ct, 0 * sinogram, 0 * mean, variance, 10).any()


@pytest.mark.parametrize("arc_degrees", [180, 360])
@pytest.mark.parametrize(("factor", "expected"), [(0, 1), (1, 1), (10, 10)])
def test_the_observed_noise_is_the_true_one_but_never_below_the_stated_one(arc_degrees, factor, expected):
    ct = scanner(64, arc_degrees=arc_degrees)
    clean = ct.project(torch.from_numpy(phantom(0)[0]).float()[None])
    level = ct.noise_level(clean)
    noise = factor * level * torch.randn(clean.shape, generator=torch.Generator().manual_seed(0))
    assert (ct.noise.variance(clean + noise).sqrt() / level).numpy() == pytest.approx(expected, rel=0.1)
