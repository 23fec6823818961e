"""What the `crps` method reads from a sinogram, and how it behaves on data unlike its training set."""

import math

import numpy as np
import pytest
import torch

from ctuq.domains.chest.shifted_scans import shift
from ctuq.methods.crps.data_consistency import DataConsistency
from ctuq.methods.crps.last_move import lesion_correction
from ctuq.methods.crps.texture import roughness, vary_texture
from ctuq.methods.sampler import Batch, Latents, Measurement
from ctuq.methods.training.batches import Batches, collate
from ctuq.study.settings.resolve import resolve
from tests.evaluation.simulation import anatomy
from tests.methods.small import fit, model_of, slices, trained
from tests.physics.scenes import phantom, scanner


def test_varied_slices_keep_their_noise_and_agree_with_their_sinograms():
    ct, batch = scanner(), collate(slices(), scanner())
    varied = vary_texture(batch, share=1, seed=0)
    assert (varied.truth != batch.truth).flatten(1).any(1).all()
    assert 0 <= varied.truth.min() <= varied.truth.max() <= 1
    before, after = (one.sinogram - ct.project(one.truth[:, 0]) for one in (batch, varied))
    torch.testing.assert_close(after, before, atol=1e-4, rtol=0)
    torch.testing.assert_close(varied.fbp[:, 0], ct.fbp(varied.sinogram), atol=1e-5, rtol=0)


@pytest.mark.parametrize("iterations", [0, 4])
def test_without_iterations_the_stages_ignore_the_sinogram(iterations):
    """The ablation's "no sinogram". Mirroring the sinogram keeps its roughness, and the FBP is left alone."""
    model = model_of("crps", iterations=iterations, robust=False, last_move=0)
    model.load_state_dict(trained("crps").state_dict())
    batch = collate(slices()[:1], scanner())
    with torch.no_grad():
        first, other = (
            model.condition(Measurement(sinogram, batch.fbp, scanner()))[0]
            for sinogram in (batch.sinogram, batch.sinogram.flip(2))
        )
    assert torch.allclose(first, other, atol=1e-5) == (iterations == 0)


def test_a_share_of_0_varies_nothing():
    batch = collate(slices(), scanner())
    varied = vary_texture(batch, share=0, seed=0)
    assert varied.truth.equal(batch.truth)
    assert varied.sinogram.equal(batch.sinogram)


def test_roughness_is_the_mean_size_of_white_noise_and_ignores_smooth_anatomy():
    ct = scanner(64, arc_degrees=180)
    smooth = 20 * torch.linspace(-2, 2, ct.geometry.bins).square().neg().exp().expand(2, 72, -1)
    noise = torch.randn(smooth.shape, generator=torch.Generator().manual_seed(0))
    levels = torch.tensor([0.02, 0.1])
    rough = roughness(Batch(smooth + levels[:, None, None] * noise, None, ct, None))
    torch.testing.assert_close(rough.flatten() * 64**0.5, levels * math.sqrt(2 / math.pi), rtol=0.06, atol=0)


@pytest.fixture(scope="module")
def cascade():
    model = model_of("crps", stage_steps=[100, 40, 40, 40], iterations=8)
    fit(model, Batches(slices(), scanner(), 0))
    return model.requires_grad_(False)


@pytest.mark.parametrize("kind", ["metal", "noise"])
def test_under_a_shift_the_samples_stay_in_range_and_beat_the_fbp(cascade, kind):
    truth, pixel_mm, _ = phantom(7)
    options = resolve("smoke").model_dump()["shift"]
    record = shift(kind, scanner(), truth, pixel_mm, 0, options)
    condition = cascade.condition(collate([record], scanner()).measurement())
    samples = cascade.sample(condition, 0, Latents(range(16))).numpy()
    assert 0 <= samples.min() <= samples.max() <= 1
    ours, fbp = (np.abs(image - record["truth"]).mean() for image in (samples.mean((0, 1)), record["fbp"]))
    assert ours < fbp


def test_the_temperature_scales_the_spread():
    batch, spreads = collate(slices(1), scanner()), []
    for temperature in (1, 0.5):
        model = model_of("crps", temperature=temperature).requires_grad_(False)
        model.load_state_dict(trained("crps").state_dict())
        samples = model.sample(model.condition(batch.measurement()), 0, Latents(range(32)))
        spreads.append(samples.std(0)[batch.truth[0] > 0.2].mean())
    assert float(spreads[1] / spreads[0]) == pytest.approx(0.5, abs=0.03)


def test_the_last_data_consistency_step_restores_a_lesion_that_the_estimate_is_sure_is_absent():
    ct, estimate = scanner(), torch.from_numpy(anatomy(64)).float()[None, None]
    truth = estimate.clone()
    truth[..., 22:25, 30:33] += 0.05
    sinogram = ct.project(truth[:, 0])
    consistency = DataConsistency(Measurement(sinogram, ct.fbp(sinogram)[:, None], ct), robust=False)
    variance = torch.full_like(estimate, 0.002**2)
    plain = consistency.step(consistency.prior(estimate, variance), 0.0, 8) - estimate
    correction = lesion_correction(consistency, estimate, variance, 8)
    assert plain[..., 22:25, 30:33].mean() < 0.8 * 0.05
    assert correction[..., 22:25, 30:33].mean() == pytest.approx(0.05, rel=0.1)
    assert not correction[..., 40:, :].any()
