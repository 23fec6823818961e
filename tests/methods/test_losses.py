"""The GAN's losses and the proper score, against closed forms."""

import math

import pytest
import torch

from ctuq.methods.crps.proper_scores import ALMOST_FAIR, crps, region_crps
from ctuq.methods.dps import gradient_penalty, pair_distance


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("norm", [1.0, 0.5, 3.0])
def test_gradient_penalty_of_a_linear_critic_follows_the_norm_of_all_its_weights(norm):
    weights = torch.randn(2, 8, 8)
    weights *= norm / weights.norm()

    def critic(pair, condition):
        return (pair * weights).sum((1, 2, 3)) + 5 * condition.sum((1, 2, 3))

    penalty = gradient_penalty(critic, *torch.randn(4, 6, 1, 8, 8))
    assert float(penalty) == pytest.approx((norm - 1) ** 2, abs=1e-5)


def test_pair_distance_weighs_the_three_pairs_as_adler_and_oktem_do():
    def critic(pair, condition):
        return (10 * pair[:, 0] + pair[:, 1] + condition[:, 0]).flatten()

    truth, first, second, condition = (torch.full((2, 1, 1, 1), value) for value in (1.0, 2.0, 4.0, 100.0))
    distance, drift = pair_distance(critic, truth, first, second, condition)
    assert float(distance) == 112 / 2 + 141 / 2 - 124
    assert float(drift) == (112**2 + 141**2) / 2


@pytest.mark.parametrize("spread", [0.5, 1.0, 2.0])
def test_crps_of_gaussian_samples_has_its_closed_form(spread):
    first, second, truth = torch.randn(3, 400_000)
    mean_absolute = math.sqrt(2 / math.pi)
    expected = mean_absolute * (math.hypot(spread, 1) - ALMOST_FAIR * math.sqrt(2) * spread)
    assert float(crps(spread * first, spread * second, truth)) == pytest.approx(expected, abs=0.004)


def test_only_the_region_score_tells_pixel_noise_from_coherent_errors():
    truth, *coherent = torch.randn(3, 4000, 1, 1, 1).expand(-1, -1, 1, 8, 8)
    noise = torch.randn(2, 4000, 1, 8, 8)
    assert float(crps(*noise, truth)) == pytest.approx(float(crps(*coherent, truth)), rel=0.03)
    assert region_crps(*noise, truth) > 1.1 * region_crps(*coherent, truth)
