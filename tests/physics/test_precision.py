"""The physics gives the same results whatever precision a plug-in or a caller has asked of torch."""

import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode

from ctuq import decompose, ssim
from ctuq.physics import fbp as filters
from ctuq.physics.consistency import data_consistency_step
from ctuq.physics.precision import exact_products
from tests.physics.scenes import study_scanner
from tests.physics.tensor_cores import tensor_cores

PRODUCTS = (torch.backends.cuda.matmul, torch.backends.mkldnn.matmul)
REQUESTS = {
    "high": lambda: torch.set_float32_matmul_precision("high"),
    "medium": lambda: torch.set_float32_matmul_precision("medium"),
    "allow_tf32": lambda: setattr(torch.backends.cuda.matmul, "allow_tf32", True),
    "tf32 everywhere": lambda: setattr(torch.backends, "fp32_precision", "tf32"),
    "bf16 everywhere": lambda: setattr(torch.backends, "fp32_precision", "bf16"),
}


@pytest.fixture(autouse=True)
def _default_precision_afterwards():
    yield
    torch.set_default_dtype(torch.float32)
    torch.set_float32_matmul_precision("highest")
    for backend in (torch.backends, *PRODUCTS):
        backend.fp32_precision = "none"


def settings():
    return [backend.fp32_precision for backend in PRODUCTS]


def random(*shape):
    return torch.rand(shape, generator=torch.Generator().manual_seed(0), dtype=torch.float32)


def new_scanner():
    filters._whitening_matrix.cache_clear()
    return study_scanner(32, views=18)


def physics_and_statistics():
    fan = study_scanner(32, views=18, beam="fan", noise="poisson", oversample=2)
    return [*with_scanner(new_scanner()), *with_scanner(fan), fan.project_fine(random(1, 64, 64)).numpy()]


def with_scanner(ct):
    images = random(2, 32, 32).requires_grad_()
    sinograms = ct.project(images)
    fbp = ct.fbp(sinograms)
    [gradient] = torch.autograd.grad(fbp.square().sum(), images)
    moved = data_consistency_step(ct, sinograms, fbp, images / 100, 4)
    tensors = [tensor.detach().numpy() for tensor in (sinograms, fbp, gradient, moved)]
    return [*tensors, ssim(fbp, images), decompose(fbp[None]).aleatoric]


@pytest.mark.parametrize("mixed", [False, True])
@pytest.mark.parametrize("name", [name for name in REQUESTS if name != "allow_tf32"])
def test_reduced_products_reach_a_network_but_neither_physics_nor_statistics(name, mixed):
    """The physics then multiplies in float64, and so differs by float32's rounding."""
    expected, matrix = physics_and_statistics(), random(8, 8)
    square = matrix @ matrix
    REQUESTS[name]()
    asked = settings()
    with tensor_cores(), torch.autocast("cpu", torch.bfloat16, enabled=mixed):
        for found, exact in zip(physics_and_statistics(), expected, strict=True):
            np.testing.assert_allclose(found, exact, rtol=0, atol=1e-5 * np.abs(exact).max())
        assert not torch.equal((matrix @ matrix).float(), square)
    assert settings() == asked


@pytest.mark.parametrize("name", REQUESTS)
def test_a_precision_that_the_processor_lacks_changes_no_bit(name):
    if torch.cpu.get_capabilities().get("amx_fp16") or torch.ops.mkldnn._is_mkldnn_bf16_supported():
        pytest.skip("this processor has a reduced precision")
    expected = physics_and_statistics()
    REQUESTS[name]()
    np.testing.assert_equal(physics_and_statistics(), expected)


def test_a_gpus_products_are_guarded_once_tf32_is_allowed_and_its_convolutions_on_request():
    def guarded(**options):
        return isinstance(exact_products(torch.device("cuda"), **options), TorchFunctionMode)

    assert (guarded(), guarded(convolutions=True)) == (False, True)
    REQUESTS["allow_tf32"]()
    assert guarded()


def test_a_callers_general_setting_can_still_be_taken_back():
    torch.backends.fp32_precision = "tf32"
    physics_and_statistics()
    torch.backends.fp32_precision = "ieee"
    assert settings() == ["ieee", "ieee"]


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float64])
def test_the_default_type_changes_nothing(dtype):
    expected = physics_and_statistics()
    torch.set_default_dtype(dtype)
    np.testing.assert_equal(physics_and_statistics(), expected)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_a_networks_half_precision_output_is_worked_on_in_float32(dtype):
    ct = new_scanner()
    images, rays = random(2, 32, 32).to(dtype), (300 * random(2, *ct.geometry.shape)).to(dtype)

    def results(images, rays):
        moved = data_consistency_step(ct, rays, images, images, 4)
        noisy = ct.noise.add(rays, np.random.default_rng(0))
        return [ct.project(images), ct.backproject(rays), ct.fbp(rays), noisy, moved]

    torch.testing.assert_close(results(images, rays), results(images.float(), rays.float()), rtol=0, atol=0)
