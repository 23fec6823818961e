"""The faster forms of small operations, against the libraries' own."""

import pytest
import torch
from scipy import ndimage
from torch.nn import functional as F

from ctuq.methods.crps.texture import blur
from ctuq.methods.unet import FastPixelUnshuffle, soft_clip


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
