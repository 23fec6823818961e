"""Total variation against closed forms and a general-purpose minimiser."""

import math

import numpy as np
import pytest
import torch
from scipy import optimize
from skimage.restoration import denoise_tv_chambolle

from ctuq.methods.sampler import Measurement
from ctuq.methods.total_variation import TotalVariation
from ctuq.physics.measure import measure_slice
from tests.physics.scenes import phantom, scanner, study_scanner


def solved(ct, measured, **options):
    sinogram, fbp = (torch.from_numpy(measured[name])[None] for name in ("sinogram", "fbp"))
    return TotalVariation(**options).reconstruct(Measurement(sinogram, fbp[:, None], ct))[0, 0].numpy()


def test_without_rays_it_is_scikit_images_denoiser():
    ct = scanner(16, snr_db=20, kind="denoising")
    measured = measure_slice(ct, 0.3 + phantom(0, 16)[0], 0)
    # Each row of the image counts as a view.
    peer = denoise_tv_chambolle(measured["sinogram"].astype(float), 16 * 0.002, eps=1e-12, max_num_iter=3000)
    np.testing.assert_allclose(solved(ct, measured, weight=0.002, iterations=2000), peer, atol=1e-3)


@pytest.mark.parametrize("scan", [{}, {"beam": "fan", "arcs_degrees": [120]}])
def test_it_reaches_the_least_value_of_its_objective_in_the_measured_views(scan):
    ct, weight, highest = study_scanner(16, views=18, snr_db=30, **scan), 0.01, 0.25
    measured = measure_slice(ct, phantom(0, 16)[0], 0)
    kept = measured["sinogram"].any(1)
    rays = ct.project(torch.eye(256).unflatten(1, (16, 16)))[:, kept].flatten(1).double()
    readings = torch.from_numpy(measured["sinogram"][kept]).flatten()

    def objective(pixels):
        image = torch.tensor(pixels, dtype=torch.float64).reshape(16, 16).requires_grad_()
        down, across = image.diff(dim=0, append=image[-1:]), image.diff(dim=1, append=image[:, -1:])
        value = (image.flatten() @ rays - readings).square().sum() / (2 * kept.sum())
        value += weight * (down**2 + across**2 + 1e-9).sqrt().sum()
        return value.item(), torch.autograd.grad(value, image)[0].flatten().numpy()

    peer = optimize.minimize(objective, np.full(256, 0.1), jac=True, bounds=[(0, highest)] * 256)
    ours = solved(ct, measured, weight=weight, highest=highest, iterations=600)
    assert (ours.min(), ours.max()) == (0, highest)
    assert objective(ours)[0] == pytest.approx(peer.fun, rel=0.003)


def test_a_slice_stops_near_its_limit_whatever_its_neighbours_do():
    ct = scanner(32)
    measured = [measure_slice(ct, scale * phantom(0, 32)[0], 0) for scale in (0.2, 1)]
    sinogram, fbp = (torch.tensor(np.stack([one[name] for one in measured])) for name in ("sinogram", "fbp"))
    together = TotalVariation(weight=0.01).reconstruct(Measurement(sinogram, fbp[:, None], ct))[:, 0]
    for image, one in zip(together, measured, strict=True):
        np.testing.assert_allclose(image, solved(ct, one, weight=0.01), atol=1e-6)
        limit = solved(ct, one, weight=0.01, tolerance=0, iterations=1500)
        assert 0 < np.sqrt(np.mean(np.square(image.numpy() - limit))) < 3e-4


@pytest.mark.parametrize("best", [0.0007, 0.01, 0.16])
def test_tuning_ends_on_the_weight_that_validates_best(best):
    model = TotalVariation()
    rows = model.tune(lambda: {"validation_ssim": -abs(math.log(model.weight / best))})
    assert abs(math.log2(model.weight / best)) <= 0.25
    assert rows[-1]["weight"] == pytest.approx(model.state_dict()["weight"].item())
    assert len(rows) < 10
