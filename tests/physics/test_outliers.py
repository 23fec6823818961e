"""The data-consistency step on a sinogram with outliers: rays that no image in range explains."""

import pytest
import torch

from ctuq.methods.crps.data_consistency import DataConsistency
from ctuq.methods.sampler import Measurement
from tests.physics.scenes import phantom, scanner


def errors(fault):
    """Return a good estimate's RMSE after a plain step and after a robust one, away from the middle."""
    ct, generator = scanner(), torch.Generator().manual_seed(0)
    truth = torch.from_numpy(phantom(3)[0])[None]
    sinogram = ct.project(truth)
    sinogram = fault(
        ct, sinogram + ct.noise.variance(sinogram).sqrt() * torch.randn(sinogram.shape, generator=generator)
    )
    estimate = (truth + 0.005 * torch.randn(truth.shape, generator=generator))[:, None]
    measurement, away = (
        Measurement(sinogram, ct.fbp(sinogram)[:, None], ct),
        torch.ones_like(truth, dtype=bool),
    )
    away[:, 26:38, 26:38] = False
    both = [DataConsistency(measurement, robust) for robust in (False, True)]
    prior = both[0].prior(estimate, torch.full_like(estimate, 0.005**2))
    updated = (one.step(prior, one.find_outliers(prior)[0], 8) for one in both)
    return [float((image[:, 0] - truth)[away].square().mean().sqrt()) for image in updated]


def dense_object(ct, sinogram):
    extra = torch.zeros(1, 64, 64)
    extra[:, 31:34, 30:33] = 3
    return sinogram + ct.project(extra)


def dead_bins(ct, sinogram):
    return sinogram.index_put(
        (torch.tensor(0), torch.tensor([3, 20, 41]), torch.tensor([40, 52, 33])), torch.tensor(0.0)
    )


@pytest.mark.parametrize("fault", [dense_object, dead_bins])
def test_unexplained_rays_draw_no_streaks(fault):
    plain, robust = errors(fault)
    assert plain > 0.01
    assert robust < 0.005


def test_a_clean_sinogram_is_trusted_as_before():
    plain, robust = errors(lambda ct, sinogram: sinogram)
    assert robust == pytest.approx(plain, rel=0.01)
    assert plain < 0.005
