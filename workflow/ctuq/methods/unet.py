"""The halves of a residual U-Net, from which the samplers and the critic are built."""

from collections.abc import Callable, Sequence
from functools import reduce
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ctuq import native

# Networks see (image − CENTRE) × GAIN, which is of order one. Trained weights depend on both.
GAIN = 8.0
CENTRE = 0.25
# The size of a typical error on the [0, 1] scale. Losses and predicted spreads are in this unit.
ERROR = 0.01

# Takes (channels, rows, columns), and returns a batch of standard normal fields of that shape.
Noise = Callable[[int, int, int], Tensor]
# Winograd's convolution wins on images of at least so many pixels. More channels would crowd its stack.
_WINOGRAD_PIXELS, _WINOGRAD_CHANNELS = 32**2, 96


class FastConv(nn.Conv2d):
    """A 3 × 3 convolution that keeps the size, with a leaky ReLU of `slope` before it and a term to add.

    In float32 on a CPU, and without gradients, it is about twice as fast as torch's.
    """

    def __init__(self, inputs: int, outputs: int, bias: bool = True, slope: float = 1.0) -> None:
        super().__init__(inputs, outputs, 3, padding=1, bias=bias)
        self.slope = slope

    def forward(self, input: Tensor, add: Tensor | None = None) -> Tensor:
        if self._suits_winograd(input, add):
            from ctuq.methods.winograd import convolve

            return convolve(input, self.weight, self.bias, self.slope, add)
        output = super().forward(input if self.slope == 1 else F.leaky_relu(input, self.slope))
        return output if add is None else add + output

    def _suits_winograd(self, input: Tensor, add: Tensor | None) -> bool:
        if torch.is_grad_enabled() or torch.compiler.is_compiling() or torch.is_autocast_enabled("cpu"):
            return False
        *leading, channels, rows, columns = input.shape
        results = [(count, self.out_channels, rows, columns) for count in (1, *leading)]
        return (
            native.HAS_COMPILER
            and all(
                one.is_cpu and one.dtype == torch.float32
                for one in (input, self.weight, add)
                if one is not None
            )
            and (len(leading), channels, rows % 4, columns % 4) == (1, self.in_channels, 0, 0)
            and (add is None or add.shape in results)
            and rows * columns >= _WINOGRAD_PIXELS
            and max(channels, self.out_channels) <= _WINOGRAD_CHANNELS
        )


class FastPixelUnshuffle(nn.PixelUnshuffle):
    """Gives torch's result with the channels last. On a CPU, a factor of 2 is four times as fast."""

    def forward(self, input: Tensor) -> Tensor:
        if not _moves_in_pairs(input, self.downscale_factor):
            return super().forward(input.contiguous(memory_format=torch.channels_last))
        n, channels, height, _ = input.shape
        pairs = input.contiguous().view(-1).view(torch.int64).view(n, channels, height // 2, 2, -1)
        cells = pairs.transpose(2, 3).flatten(1, 2).permute(0, 2, 3, 1).contiguous()
        return cells.view(torch.float32).permute(0, 3, 1, 2)


class FastPixelShuffle(nn.PixelShuffle):
    """Gives torch's result several times as fast on a CPU, for an input with the channels last."""

    def forward(self, input: Tensor) -> Tensor:
        (n, _, rows, columns), patch = input.shape, self.upscale_factor
        if _moves_in_pairs(input, patch):
            cells = (
                input.permute(0, 2, 3, 1)
                .contiguous()
                .view(-1)
                .view(torch.int64)
                .view(n, rows, columns, -1, 2)
            )
            return (
                cells.permute(0, 3, 1, 4, 2)
                .contiguous()
                .view(-1)
                .view(torch.float32)
                .view(n, -1, 2 * rows, 2 * columns)
            )
        cells = input.permute(0, 2, 3, 1).reshape(n, rows, columns, -1, patch, patch)
        return cells.permute(0, 3, 1, 4, 2, 5).reshape(n, -1, rows * patch, columns * patch)


def _moves_in_pairs(input: Tensor, patch: int) -> bool:
    """Say whether a shuffle can move two neighbours in a row as one number of twice the size."""
    plain = input.is_cpu and input.dtype == torch.float32 and not input.requires_grad
    return plain and patch == 2 and not torch.compiler.is_compiling()


class Residual(nn.Module):
    """Computes x + conv(act(conv(act(x)))), with batch norm before each activation on request."""

    def __init__(self, width: int, batch_norm: bool = False) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for _ in range(2):
            if batch_norm:
                layers.append(nn.BatchNorm2d(width))
            # Stored weights are named by their layer's place, which counts the activation.
            layers += [nn.Identity(), FastConv(width, width, slope=0.2)]
        self.branch = nn.Sequential(*layers)

    def forward(self, features: Tensor) -> Tensor:
        *first, last = self.branch
        return last(reduce(lambda hidden, layer: layer(hidden), first, features), add=features)


class Encoder(nn.Module):
    """Maps (n, channels, H, W) to features at each width, finest first. It starts on patch × patch cells."""

    def __init__(self, channels: int, widths: Sequence[int], patch: int, batch_norm: bool = False) -> None:
        super().__init__()
        entries = [nn.Sequential(FastPixelUnshuffle(patch), FastConv(channels * patch**2, widths[0]))]
        entries += [nn.Sequential(nn.Conv2d(fine, coarse, 2, stride=2)) for fine, coarse in pairwise(widths)]
        self.levels = nn.ModuleList(
            entry.append(Residual(width, batch_norm)) for entry, width in zip(entries, widths, strict=True)
        )

    def forward(self, images: Tensor) -> list[Tensor]:
        features = [images]
        for level in self.levels:
            features.append(level(features[-1]))
        return features[1:]


class Decoder(nn.Module):
    """Merges an encoder's features into the finest level. `latents` noise channels join at each level."""

    def __init__(self, widths: Sequence[int], latents: int = 0, batch_norm: bool = False) -> None:
        super().__init__()
        self.latents = latents
        rising = list(pairwise(widths[::-1]))
        self.narrow = nn.ModuleList(nn.Conv2d(coarse, fine, 1) for coarse, fine in rising)
        self.blocks = nn.ModuleList(Residual(fine, batch_norm) for _, fine in rising)
        self.inject = nn.ModuleList(nn.Conv2d(latents, w, 1, bias=False) for w in widths[::-1] if latents)

    def forward(self, skips: Sequence[Tensor], latents: Sequence[Tensor] = ()) -> Tensor:
        """`latents` has a batch for each level, coarsest first, against which `skips` broadcast."""

        def enter(level: int) -> Tensor:
            skip = skips[-1 - level]
            if not latents:
                return skip
            return self.inject[level](latents[level].contiguous(memory_format=torch.channels_last)) + skip

        features = enter(0)
        for level, (narrow, block) in enumerate(zip(self.narrow, self.blocks, strict=True), start=1):
            features = block(F.interpolate(narrow(features), scale_factor=2.0) + enter(level))
        return features


def soft_clip(values: Tensor) -> Tensor:
    """Return 4 tanh(values / 2), by way of the sigmoid, which takes a tenth of the time on a CPU."""
    return 8 * values.sigmoid() - 4


def scaled_error(estimate: Tensor, truth: Tensor) -> Tensor:
    """Return (estimate − truth) / ERROR. Truths are clipped at 0, so in air a negative estimate is right."""
    return torch.where(truth > 0, estimate - truth, estimate.relu()) / ERROR


def fresh_noise(count: int, device: torch.device) -> Noise:
    """Return a source of training latents for `count` samples, from the global generator."""
    return lambda *shape: torch.randn(count, *shape, device=device)
