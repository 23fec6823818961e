"""Each stand-in for a global setting gives what torch gives with the setting itself."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F

from ctuq.methods.isolation import PrivateGenerator, TorchDefaults
from tests.api.scenes import python
from tests.physics.tensor_cores import tensor_cores


def draws():
    images = torch.ones(2, 3, 4, 4)
    return [
        *nn.Sequential(nn.Conv2d(3, 3, 3), nn.Linear(2, 2), nn.Embedding(2, 2)).parameters(),
        *(torch.randn(20), torch.rand_like(images), torch.randint(9, (5,)), torch.randperm(9)),
        *(images.clone().uniform_(), torch.distributions.Normal(images, 1).sample()),
        *(nn.Dropout(0.3)(images), nn.Dropout2d(0.5)(images), F.dropout(images, training=False)),
    ]


def reseeded_draws():
    torch.randn(3)
    torch.manual_seed(5)
    return draws()


@pytest.mark.parametrize(("draw", "last_seed"), [(draws, 1), (reseeded_draws, 5)])
def test_a_private_generator_gives_the_global_ones_numbers_and_does_not_move_it(draw, last_seed):
    torch.manual_seed(7)
    expected = draw()
    torch.manual_seed(1)
    with PrivateGenerator(7):
        torch.testing.assert_close(draw(), expected, rtol=0, atol=0)
    assert torch.equal(torch.get_rng_state(), torch.Generator().manual_seed(last_seed).get_state())


def made():
    doubles = torch.ones(2, dtype=torch.float64)
    return [
        *(torch.tensor([0.1]), torch.full((2,), 0.1), torch.arange(0, 1, 0.1), torch.linspace(0, 1, 7)),
        *(torch.randn(20, generator=torch.Generator().manual_seed(0)), nn.BatchNorm2d(2).running_var),
        *(torch.arange(4) / 4, torch.where(torch.arange(2) > 0, 1.0, 0.0), torch.arange(3)),
        *(doubles * 2, torch.cat([doubles]), torch.ones(2).double(), torch.as_tensor(np.ones(2))),
    ]


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16])
def test_only_what_would_take_the_default_dtype_becomes_float32(dtype):
    expected = made()
    torch.set_default_dtype(dtype)
    try:
        with TorchDefaults():
            torch.testing.assert_close(made(), expected, rtol=0, atol=0)
    finally:
        torch.set_default_dtype(torch.float32)


def test_convolutions_stay_in_float32_on_a_processor_that_is_allowed_bfloat16(request):
    layer, images = nn.Conv2d(4, 4, 3).requires_grad_(False), torch.rand(1, 4, 8, 8)
    expected = layer(images)
    request.addfinalizer(lambda: setattr(torch.backends.mkldnn.conv, "fp32_precision", "none"))
    torch.backends.mkldnn.conv.fp32_precision = "bf16"
    with tensor_cores():
        assert (layer(images) - expected).abs().max() > 1e-4
        with TorchDefaults():
            assert (layer(images) - expected).abs().max() < 1e-6


@pytest.mark.slow
def test_openmps_threads_do_not_keep_flushing():
    code = """
import torch
from ctuq.methods.isolation import flushing_denormals
torch.set_num_threads(3)
halved = lambda: (torch.full((2**20,), 2e-38) / 2).view(torch.int32)
with flushing_denormals():
    assert not halved().all()
assert halved().all()
"""
    run = python(code)
    assert run.returncode == 0, run.stderr
