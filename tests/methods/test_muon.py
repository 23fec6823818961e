"""Muon against the singular value decomposition and torch's own."""

import copy
import io

import pytest
import torch
from torch import nn

from ctuq.methods.muon import Muon, make_optimizer, newton_schulz


@pytest.mark.parametrize("shape", [(24, 216), (32, 16)])
def test_it_keeps_the_singular_vectors_and_evens_out_their_values(shape):
    torch.manual_seed(0)
    left, _, right = torch.linalg.svd(torch.randn(3, *shape), full_matrices=False)
    matrices = left * torch.logspace(-3, -1, min(shape)) @ right
    inner = left.mT @ newton_schulz(matrices) @ right.mT
    values = inner.diagonal(dim1=1, dim2=2)
    torch.testing.assert_close(inner, values.diag_embed(), atol=1e-3, rtol=0)
    assert 0.65 < values.min() < values.max() < 1.25
    assert not newton_schulz(0 * matrices).any()


def test_wide_kernels_move_as_by_torchs_muon_and_the_rest_as_by_adamw():
    torch.manual_seed(0)
    ours = [
        nn.Parameter(torch.randn(shape)) for shape in [(16, 8, 3, 3), (16, 8, 3, 3), (4, 16, 3, 3), (16,)]
    ]
    theirs = [nn.Parameter(one.detach().clone().view(len(one), -1)) for one in ours]
    starts = [one.detach().clone() for one in theirs]
    optimizers = [
        Muon(ours, weight_decay=0.1, size=0.2),
        torch.optim.Muon(theirs[:2], weight_decay=0.1, momentum=0.9, adjust_lr_fn="match_rms_adamw"),
        make_optimizer(theirs[2:], weight_decay=0.1, muon=0),
    ]
    for _ in range(4):
        for one, other in zip(ours, theirs, strict=True):
            one.grad = torch.randn_like(one)
            other.grad = one.grad.clone().view_as(other)
        for optimizer in optimizers:
            optimizer.step()
    for one, other, start in zip(ours, theirs, starts, strict=True):
        # torch's is in bfloat16.
        assert (one.view_as(other) - other).norm() < 0.03 * (other - start).norm()


def test_it_carries_on_from_its_saved_state():
    def steps(layer, optimizer):
        for _ in range(2):
            optimizer.zero_grad()
            layer(images).square().mean().backward()
            optimizer.step()

    torch.manual_seed(0)
    images, layer = torch.randn(2, 4, 8, 8), nn.Conv2d(4, 16, 3).to(memory_format=torch.channels_last)
    steps(layer, optimizer := Muon(layer.parameters(), 0.01, 0.2))
    torch.save(optimizer.state_dict(), file := io.BytesIO())
    resumed = Muon((twin := copy.deepcopy(layer)).parameters(), 0.01, 0.2)
    resumed.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    steps(layer, optimizer)
    steps(twin, resumed)
    assert torch.equal(layer.weight, twin.weight)
    assert torch.equal(layer.bias, twin.bias)
