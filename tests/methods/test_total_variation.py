"""Total variation against closed forms and a general-purpose minimiser."""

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
    return TotalVariation(**options).solve(Measurement(sinogram, fbp[:, None], ct))[0].numpy()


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
