import numpy as np
import pytest

from ctuq.uq.similarity import Reference, ssim
from tests.evaluation.simulation import anatomy
from tests.uq.peers import skimage_ssim


def expected(images, truth, data_range=1.0):
    return [skimage_ssim(image.astype(float), truth.astype(float), data_range) for image in images]


@pytest.mark.parametrize("shape", [(11, 11), (26, 27), (64, 43), (256, 256)])
@pytest.mark.parametrize("noise", [1e-4, 0.02, 0.09, 1.0])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_ssim_equals_scikit_image(shape, noise, dtype):
    truth = anatomy(max(shape))[: shape[0], : shape[1]].astype(dtype)
    images = truth + noise * np.random.default_rng(0).standard_normal((2, *shape), dtype)
    for truths in (truth, [truth, truth]):
        assert ssim(images, truths) == pytest.approx(expected(images, truth), abs=1e-5)


@pytest.mark.parametrize("offset", [0.003, 0.099, 0.5])
def test_a_flat_offset_on_bright_flat_regions_does_not_cancel_badly(offset):
    truth = (anatomy(64) > 0.2).astype(np.float32)
    images = np.stack([truth, truth]) + np.float32(offset)
    for truths in (truth, [truth, truth]):
        assert ssim(images, truths) == pytest.approx(expected(images, truth), abs=1e-5)


@pytest.mark.parametrize(("dtype", "level"), [(np.int16, -1000), (np.uint16, 100), (np.float32, 1e6)])
def test_other_units_and_types_equal_scikit_image(dtype, level):
    truth = (anatomy(40) * 4000 + level).astype(dtype)
    images = (truth + np.random.default_rng(0).uniform(-90, 90, (3, 40, 40))).astype(dtype)
    assert ssim(images, truth, 4000) == pytest.approx(expected(images, truth, 4000), abs=1e-5)


def test_the_range_is_never_inferred():
    assert ssim(np.zeros((1, 16, 16)), np.full((1, 16, 16), 0.02)) == pytest.approx([0.2], abs=1e-6)


def test_each_image_meets_its_own_truth_whatever_the_memory_layout():
    images, truths = np.random.default_rng(0).uniform(size=(2, 3, 40, 20)).transpose(0, 1, 3, 2)[..., ::-1]
    assert ssim(images, truths) == pytest.approx(list(map(skimage_ssim, images, truths)), abs=1e-5)


def test_the_mean_squared_error_comes_with_it():
    truth = anatomy()
    _, mse = Reference(truth).compare(truth + np.array([0, 0.01, 0.5])[:, None, None])
    assert mse == pytest.approx([0, 1e-4, 0.25])
