"""The faster forms of small operations, against the libraries' own."""

import pytest
import torch
from scipy import ndimage
from torch.nn import functional as F

from ctuq.methods.crps.texture import blur
from ctuq.methods.unet import FastConv, FastPixelShuffle, FastPixelUnshuffle, soft_clip
from tests.physics.paths import on_threads


@pytest.mark.parametrize("patch", [1, 2, 4])
@pytest.mark.parametrize("channels", [1, 6])
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_cells_are_torchs_unshuffled_pixels(patch, channels, layout):
    images = torch.randn(3, channels, 8, 12).clone(memory_format=layout)
    for given in (images, images[1:2], images[..., 1:9], images.double(), images.clone().requires_grad_()):
        cells = FastPixelUnshuffle(patch)(given)
        assert torch.equal(cells, F.pixel_unshuffle(given, patch))
        assert cells.requires_grad == given.requires_grad


def test_the_squashing_is_a_hyperbolic_tangent():
    values = torch.linspace(-100, 100, 2001)
    torch.testing.assert_close(soft_clip(values), 4 * torch.tanh(values / 2), atol=2e-6, rtol=0)


def test_the_blur_is_scipys():
    images, taps = torch.rand(2, 1, 7, 9), torch.tensor([0.25, 0.5, 0.25])
    expected = ndimage.correlate(images, taps.outer(taps)[None, None], mode="nearest")
    torch.testing.assert_close(blur(images), torch.from_numpy(expected))


@pytest.mark.parametrize("patch", [1, 2, 4])
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last], ids=str)
def test_the_shuffle_is_torchs(patch, layout):
    cells = torch.randn(3, 2 * patch**2, 5, 7).contiguous(memory_format=layout)
    assert torch.equal(FastPixelShuffle(patch)(cells), torch.nn.PixelShuffle(patch)(cells))


@pytest.mark.parametrize(
    ("inputs", "outputs", "slope", "terms"),
    [(24, 24, 0.2, 3), (15, 15, 1, 1), (15, 4, 0.5, 0), (1, 1, 0, 0), (7, 48, 0.2, 3), (96, 32, 1, 0)],
)
def test_winograds_convolution_is_the_direct_one_in_any_batch_and_on_any_threads(
    inputs, outputs, slope, terms
):
    torch.manual_seed(0)
    layer, images = FastConv(inputs, outputs, bias=terms != 1, slope=slope), torch.randn(3, inputs, 28, 44)
    add = torch.randn(terms, outputs, 28, 44) if terms else None
    activated, bias = torch.where(images > 0, images, slope * images), layer.bias
    direct = torch.conv2d(
        activated.double(), layer.weight.double(), bias if bias is None else bias.double(), 1, 1
    )
    expected = (direct if add is None else direct + add).float()
    with torch.no_grad():
        found = layer(images, add)
        with on_threads(3):
            alone = layer(images[2:], add if add is None else add[-1:])
    trained = layer(images, add)
    for one in (found, trained):
        torch.testing.assert_close(one, expected, rtol=0, atol=3e-5)
    assert torch.equal(alone, found[2:])
    # The two round differently, so both ways were taken.
    assert not torch.equal(found, trained)


@pytest.mark.parametrize(
    ("shape", "add"), [((1, 8, 34, 32), None), ((8, 32, 32), None), ((1, 8, 32, 32), (8, 1, 1))]
)
def test_other_shapes_are_left_to_torch(shape, add):
    layer, arguments = FastConv(8, 8), (torch.randn(shape), add and torch.randn(add))
    with torch.no_grad():
        found = layer(*arguments)
    assert torch.equal(found, layer(*arguments))
