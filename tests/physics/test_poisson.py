"""Photon noise: what is drawn, what the model says of it, and the weight that it gives each ray."""

import numpy as np
import pytest
import torch
from scipy import stats

from ctuq.domains.chest.shifted_scans import shift
from ctuq.physics.consistency import data_consistency_step
from ctuq.physics.measure import measure_slice, project
from ctuq.physics.noise import PoissonNoise
from tests.physics.scenes import phantom, study_scanner
from tests.physics.test_shifts import METAL, OPTIONS

NOISE = PoissonNoise(photons=2e4, attenuation_per_pixel=0.1)
# One view of five rays, from air to 1 photon in 55, measured many times.
READINGS = np.array([0, 10, 20, 30, 40], np.float32)
REPEATED = np.tile(READINGS, (20_000, 1))


def drawn(sinogram, noise=NOISE):
    return noise.add(torch.from_numpy(sinogram)[None], np.random.default_rng(0))


def counts(sinogram):
    return 2e4 * np.exp(-0.1 * sinogram.astype(float))


def test_the_variance_of_each_ray_and_the_level_are_those_of_the_draws():
    noisy = drawn(REPEATED)
    error = noisy[0].numpy() - READINGS
    np.testing.assert_allclose(NOISE.variance(noisy)[0].mean(0), error.var(0), rtol=0.04)
    np.testing.assert_allclose(error.var(0), 1 / (0.1**2 * counts(READINGS)), rtol=0.04)
    assert float(NOISE.level(noisy)) == pytest.approx(np.sqrt(np.square(error).mean()), rel=0.02)


def test_a_lower_dose_than_stated_raises_the_variance_but_not_the_level():
    noisy = drawn(REPEATED, PoissonNoise(5e3, 0.1))
    np.testing.assert_allclose(NOISE.variance(noisy)[0].mean(0), noisy[0].var(0), rtol=0.06)
    assert float(NOISE.level(noisy) / NOISE.level(drawn(REPEATED))) == pytest.approx(1, abs=0.01)


def test_a_ray_without_photons_counts_one():
    noisy = drawn(np.full((2, 8), 1e4, np.float32))
    np.testing.assert_allclose(counts(noisy.numpy()), 1, rtol=1e-5)
    np.testing.assert_allclose(NOISE.variance(noisy), 1 / 0.1**2, rtol=1e-5)


def test_photons_through_water_fall_by_its_attenuation_over_the_field():
    ct = study_scanner(16, views=2, field_mm=200, noise="poisson", photons=1e4)
    water = project(ct, np.full((16, 16), 0.25))[:1, 8:12]
    counted = 1e4 * np.exp(-ct.noise.attenuation_per_pixel * drawn(water.repeat(5000, 0), ct.noise).numpy())
    np.testing.assert_allclose(counted, counted.round(), atol=1e-3)
    assert counted.mean() == pytest.approx(1e4 * np.exp(-0.0192 * 200), rel=0.002)


def test_a_change_keeps_the_photons_that_it_does_not_stop_and_leaves_poisson_counts():
    noisy, after = drawn(REPEATED)[0].numpy(), REPEATED + np.float32([0, 25, -10, 0, 5])
    carried = NOISE.carry(noisy, REPEATED, after, np.random.default_rng(1))
    np.testing.assert_allclose(carried[:, [0, 3]], noisy[:, [0, 3]], atol=1e-5)
    np.testing.assert_allclose(counts(carried).mean(0), counts(after[0]), rtol=0.002)
    np.testing.assert_allclose(counts(carried).var(0), counts(after[0]), rtol=0.04)
    # Thinning Poisson counts to a share p leaves a correlation of √p.
    assert stats.pearsonr(carried[:, 4], noisy[:, 4])[0] == pytest.approx(np.exp(-0.25), abs=0.02)


def test_rays_through_metal_are_as_noisy_as_the_model_says():
    truth, pixel_mm, _ = phantom(0)
    options = OPTIONS | {"metal": METAL | {"diameter_mm": 16, "photons": 1e15}}
    ct, quiet = (study_scanner(beam="fan", noise="poisson", photons=photons) for photons in (1e6, 1e14))
    noisy, exact = (shift("metal", one, truth, pixel_mm, 3, options) for one in (ct, quiet))
    variance = ct.noise.variance(torch.from_numpy(exact["sinogram"])[None])[0].numpy()
    through = project(ct, noisy["region"]) > 1
    assert through.sum() > 200
    scores = (noisy["sinogram"] - exact["sinogram"]) / np.sqrt(variance)
    assert scores[through].std() == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("scan", [{}, {"beam": "fan"}, {"beam": "fan", "arcs_degrees": [120]}])
def test_the_data_consistency_step_weights_each_measured_ray_by_its_counts(scan):
    ct, truth = study_scanner(16, views=12, noise="poisson", photons=3e3, **scan), phantom(0, 16)[0]
    # Readings below 0 would tell the model of more noise than the photons give.
    y = np.abs(measure_slice(ct, truth, 0)["sinogram"])
    if ct.geometry.mirrored:  # opposite views share one weight
        y[6:] = y[:6, ::-1]
    prior = torch.full((1, 16, 16), 0.1), torch.full((1, 16, 16), 1e-3)
    moved = (
        data_consistency_step(ct, torch.from_numpy(y)[None], *prior, iterations=200).flatten().numpy() - 0.1
    )

    kept, mu = y.any(1).repeat(y.shape[1]), 4 * 0.0192 * 360 / 16
    a = ct.project(torch.eye(256).unflatten(1, (16, 16))).flatten(1).T.double().numpy()[kept]
    y = y.ravel()[kept]

    def change(noise):
        return 1e-3 * a.T @ np.linalg.solve(1e-3 * a @ a.T + np.diag(noise), y - 0.1 * a.sum(1))

    noise = np.exp(mu * y) / (3e3 * mu**2)
    assert np.abs(moved - change(noise)).max() < 1e-3 * np.abs(moved).max()
    assert np.abs(moved - change(np.full_like(noise, noise.mean()))).max() > 0.05 * np.abs(moved).max()
