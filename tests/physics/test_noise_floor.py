"""The noise of a sinogram is estimated from it alone."""

import numpy as np
import pytest

from ctuq.physics.noise_floor import estimate_noise

OFFSETS = np.linspace(-1, 1, 300) - 0.2 * np.sin(np.linspace(0, np.pi, 60))[:, None]
DISC = np.sqrt(np.maximum(0.5 - OFFSETS**2, 0))


def noisy(snr_db):
    sigma = np.sqrt(np.mean(DISC**2)) * 10 ** (-snr_db / 20)
    return DISC + np.random.default_rng(0).normal(0, sigma, DISC.shape)


@pytest.mark.parametrize("snr_db", [20, 35, 50, 65])
def test_it_finds_the_level_of_white_noise(snr_db):
    noise = estimate_noise(noisy(snr_db))
    assert noise.snr_db(noise.floor) == pytest.approx(snr_db, abs=0.7)
    assert noise[:2] == pytest.approx([np.std(noisy(snr_db) - DISC)] * 2, rel=0.1)


def test_counted_photons_give_more_noise_behind_the_object():
    counts = np.random.default_rng(0).poisson(1e4 * np.exp(-5 * DISC))
    noise = estimate_noise(np.log(1e4 / counts))
    # Air has 0.01. Only a quarter of the patches are of air, so their smoothest are less extreme.
    assert 0.01 < noise.floor < 0.013
    # Half the densest ray leaves a sixth of the photons, and that ray a thirty-fourth.
    assert 0.024 < noise.in_object < 0.058


def test_units_views_of_zeros_and_clipped_air_do_not_change_it():
    for changed in (1000 * np.where(DISC > 0, noisy(40), 0), noisy(40).clip(0)):
        changed[::3] = 0
        noise = estimate_noise(changed)
        assert noise.snr_db(noise.floor) == pytest.approx(40, abs=1)
