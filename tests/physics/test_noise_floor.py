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
    sigma, found_db = estimate_noise(noisy(snr_db))
    assert found_db == pytest.approx(snr_db, abs=0.7)
    assert sigma == pytest.approx(np.std(noisy(snr_db) - DISC), rel=0.1)


def test_units_views_of_zeros_and_clipped_air_do_not_change_it():
    changed = 1000 * np.where(DISC > 0, noisy(40), 0)
    changed[::3] = 0
    assert estimate_noise(changed)[1] == pytest.approx(40, abs=1)
