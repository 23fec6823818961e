"""The physics gives the same bits whatever precision a plug-in or a caller has asked of torch."""

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from ctuq import decompose, ssim
from ctuq.physics import filters
from ctuq.physics.consistency import gaussian_update
from ctuq.physics.geometry import ParallelBeam
from ctuq.physics.scanner import Scanner, scanner_arrays
from tests.physics.scenes import study_scanner

PRODUCTS = (torch.backends.cuda.matmul, torch.backends.mkldnn.matmul)
REQUESTS = {
    "high": lambda: torch.set_float32_matmul_precision("high"),
    "medium": lambda: torch.set_float32_matmul_precision("medium"),
    "allow_tf32": lambda: setattr(torch.backends.cuda.matmul, "allow_tf32", True),
    "tf32 everywhere": lambda: setattr(torch.backends, "fp32_precision", "tf32"),
    "bf16 everywhere": lambda: setattr(torch.backends, "fp32_precision", "bf16"),
}


class TensorCores(TorchDispatchMode):
    """Stands in for hardware that honours a reduced precision: it rounds the factors of a dense product."""

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        product = operation.overloadpacket in (torch.ops.aten.mm, torch.ops.aten.bmm)
        if product and {"tf32", "bf16"} & {*settings()} and args[0].layout == torch.strided:
            args = [factor.bfloat16().float() for factor in args]
        return operation(*args, **kwargs or {})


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
    for stored in (filters._ramp, filters._whitener):
        stored.cache_clear()
    return Scanner(scanner_arrays(ParallelBeam(32, 18, 360, 50)))


def physics_and_statistics():
    fan = study_scanner(32, views=18, beam="fan", noise="poisson", oversample=2)
    return [*with_scanner(new_scanner()), *with_scanner(fan), fan.project_fine(random(1, 64, 64)).numpy()]


def with_scanner(ct):
    images = random(2, 32, 32).requires_grad_()
    sinograms = ct.project(images)
    fbp = ct.fbp(sinograms)
    [gradient] = torch.autograd.grad(fbp.square().sum(), images)
    moved = gaussian_update(ct, sinograms, fbp, images / 100, 4)
    tensors = [tensor.detach().numpy() for tensor in (sinograms, fbp, gradient, moved)]
    return [*tensors, ssim(fbp, images), decompose(fbp[None]).aleatoric]


@pytest.mark.parametrize("mixed", [False, True])
@pytest.mark.parametrize("name", REQUESTS)
def test_reduced_products_reach_a_network_but_neither_physics_nor_statistics(name, mixed):
    expected, matrix = physics_and_statistics(), random(8, 8)
    square = matrix @ matrix
    REQUESTS[name]()
    asked = settings()
    with TensorCores(), torch.autocast("cpu", torch.bfloat16, enabled=mixed):
        np.testing.assert_equal(physics_and_statistics(), expected)
        assert not torch.equal((matrix @ matrix).float(), square)
    assert settings() == asked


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
        moved = gaussian_update(ct, rays, images, images, 4)
        noisy = ct.noise.add(rays, np.random.default_rng(0))
        return [ct.project(images), ct.backproject(rays), ct.fbp(rays), noisy, moved]

    torch.testing.assert_close(results(images, rays), results(images.float(), rays.float()), rtol=0, atol=0)
