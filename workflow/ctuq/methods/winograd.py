"""A 3 × 3 convolution by Winograd's F(4 × 4, 3 × 3) (Lavin and Gray, 2016), compiled for this processor.

Each 6 × 6 tile of the input and each filter are transformed to 36 numbers. Their products, summed over the
input's channels, transform back to 4 × 4 outputs. That takes 36 multiplications where the direct sum has 144.
"""

import math
from collections.abc import Callable
from functools import partial
from itertools import pairwise, product

import numpy as np
import torch
from torch import Tensor

from ctuq.native.compiler import Array, Code, Value, aligned, call, vector_lanes
from ctuq.native.threads import run_all, threads_for

_TILE, _SIDE, _LANES = 4, 6, vector_lanes()
# The tiles that are multiplied at once.
_BLOCK = 8


def convolve(images: Tensor, weight: Tensor, bias: Tensor | None, slope: float, add: Tensor | None) -> Tensor:
    """Return conv2d(leaky_relu(`images`, `slope`), padding=1) + `add`, in float32 with the channels last.

    The sides must be multiples of 4, and `slope` at most 1. `add` has one image, or one for each. Nothing
    checks the shapes.
    """
    # In numpy, since even torch's views make threads hand Python's lock to one another.
    sources, outputs = _channels_last(images), len(weight)
    count, height, width, inputs = sources.shape
    results = aligned((count, height, width, outputs), np.float32, np.empty)
    terms = results if add is None else _channels_last(add)
    biases = np.zeros(outputs, np.float32) if bias is None else bias.numpy(force=True)
    pitch, filters, slopes = (
        width + -width % (_TILE * _BLOCK) + 2,
        _channels_last(weight),
        np.array([slope], np.float32),
    )

    def work(image: int, start: int, stop: int) -> None:
        rows = aligned((_SIDE, pitch, _whole(inputs)), np.float32)
        weights = aligned((_SIDE**2, inputs, _whole(outputs)), np.float32, np.empty)
        numbers = height, width, pitch, start, stop, add is not None
        arrays = sources[image], filters, biases, slopes, terms[image % len(terms)], results[image]
        call(_write, (inputs, outputs), *numbers, *arrays, rows, weights)

    threads = threads_for(results.size * inputs // _TILE)
    bands = threads // math.gcd(threads, count)
    edges = [_TILE * (height // _TILE * band // bands) for band in range(bands + 1)]
    run_all([partial(work, image, *band) for image in range(count) for band in pairwise(edges)], threads)
    return torch.from_numpy(results.transpose(0, 3, 1, 2))


def _channels_last(images: Tensor) -> np.ndarray:
    return np.ascontiguousarray(images.numpy(force=True).transpose(0, 2, 3, 1))


def _whole(channels: int) -> int:
    return channels + -channels % _LANES


def _runs(channels: int) -> list[tuple[int, int]]:
    """Return the starts and lengths of vectors that cover the channels. The last two may overlap."""
    lanes = min(channels, _LANES)
    return [(min(start, channels - lanes), lanes) for start in range(0, channels, lanes)]


def _write(
    code: Code,
    inputs: int,
    outputs: int,
    height: Value,
    width: Value,
    pitch: Value,
    start: Value,
    stop: Value,
    adds: Value,
    image: Array,
    filters: Array,
    biases: Array,
    slope: Array,
    term: Array,
    result: Array,
    rows: Array,
    weights: Array,
) -> None:
    """Write the loop for the rows from `start` to `stop`. `rows` and `weights` are its scratch memory."""
    wide_in, wide_out = _whole(inputs), _whole(outputs)
    tiles, sums = (code.array(_SIDE**2 * _BLOCK * wide, "float32") for wide in (wide_in, wide_out))
    with code.loop(0, inputs) as channel, code.loop(0, wide_out, _LANES) as first:
        # Lanes beyond the last filter repeat it.
        own = [filters + (first + lane).minimum(outputs - 1) * 9 * inputs + channel for lane in range(_LANES)]
        taps = [code.vector([one[k * inputs] for one in own]) for k in range(9)]
        for k, value in enumerate(_both_ways(_of_filter, taps, 3)):
            weights[(channel + k * inputs) * wide_out + first] = value

    with code.loop(start, stop, _TILE) as top:
        # The activated rows, between columns of zeros. Those beyond the image are zeros too.
        with code.loop(0, _SIDE) as down:
            row = top + down - 1
            inside = (row > -1) & (row < height)
            source, target = (
                image + inside.where(row, 0) * width * inputs,
                rows + (down * pitch + 1) * wide_in,
            )
            with code.loop(0, width) as column:
                for offset, lanes in _runs(inputs):
                    value = source.vector(column * inputs + offset, lanes)
                    target[column * wide_in + offset] = inside.where(value.maximum(value * slope[0]), 0)

        with code.loop(0, width, _TILE * _BLOCK) as left:
            with code.loop(0, _BLOCK) as tile, code.loop(0, wide_in, _LANES) as channel:
                corner = rows + (left + tile * _TILE) * wide_in + channel
                square = [
                    corner.vector((pitch * i + j) * wide_in, _LANES)
                    for i, j in product(range(_SIDE), repeat=2)
                ]
                for k, value in enumerate(_both_ways(_of_input, square, _SIDE)):
                    tiles[(tile + k * _BLOCK) * wide_in + channel] = value

            with code.loop(0, _SIDE**2) as point:
                _multiply(
                    code,
                    tiles + point * _BLOCK * wide_in,
                    weights + point * inputs * wide_out,
                    sums + point * _BLOCK * wide_out,
                    inputs,
                    wide_out,
                )

            lanes, remaining = min(outputs, _LANES), (width - left) >> 2
            with (
                code.loop(0, remaining.minimum(_BLOCK)) as tile,
                code.loop(0, outputs, lanes) as run,
            ):
                channel = run.minimum(outputs - lanes)
                square = [
                    sums.vector((tile + k * _BLOCK) * wide_out + channel, lanes) for k in range(_SIDE**2)
                ]
                # This one of the 36 numbers goes to each of the outputs once.
                square[_SIDE + 1] += biases.vector(channel, lanes)
                origin = (top * width + left + tile * _TILE) * outputs + channel
                places = [origin + (width * i + j) * outputs for i, j in product(range(_TILE), repeat=2)]
                values = list(zip(places, _both_ways(_to_output, square, _SIDE), strict=True))
                with code.when(adds > 0):
                    for place, value in values:
                        result[place] = value + term.vector(place, lanes)
                with code.when(adds < 1):
                    for place, value in values:
                        result[place] = value


def _multiply(code: Code, tiles: Array, weights: Array, sums: Array, inputs: int, outputs: int) -> None:
    """Write the product of (_BLOCK, `inputs`) `tiles` and (`inputs`, `outputs`) `weights`."""
    # As many sums at once as the registers hold beside their factors.
    vectors = next(count for count in (3, 2, 1) if outputs // _LANES % count == 0)
    count = _BLOCK if vectors == 1 or _LANES == 16 else _BLOCK // 2
    own, held = list(product(range(count), range(vectors))), code.array(count * vectors * _LANES, "float32")
    with code.loop(0, outputs, vectors * _LANES) as output, code.loop(0, _BLOCK, count) as first:
        for k in range(len(own)):
            held[k * _LANES] = code.constant([0] * _LANES, "float32")
        with code.loop(0, inputs) as channel:
            row = [weights.vector(channel * outputs + output + j * _LANES, _LANES) for j in range(vectors)]
            column = [tiles[(first + i) * _whole(inputs) + channel].spread(_LANES) for i in range(count)]
            for k, (i, j) in enumerate(own):
                held[k * _LANES] = column[i].times_plus(row[j], held.vector(k * _LANES, _LANES))
        for k, (i, j) in enumerate(own):
            sums[(first + i) * outputs + output + j * _LANES] = held.vector(k * _LANES, _LANES)


def _both_ways(transform: Callable[..., list[Value]], square: list[Value], side: int) -> list[Value]:
    """Transform the rows of a flat square, and then its columns."""
    rows = [transform(*square[at : at + side]) for at in range(0, len(square), side)]
    columns = [transform(*column) for column in zip(*rows, strict=True)]
    return [value for row in zip(*columns, strict=True) for value in row]


# The three transforms, for polynomials that are evaluated at 0, ±1, ±2 and ∞.


def _of_filter(a: Value, b: Value, c: Value) -> list[Value]:
    near, far = (a + c) * (-1 / 6), a * (1 / 24) + c * (1 / 6)
    return [
        a * 0.25,
        b.times_plus(-1 / 6, near),
        b.times_plus(1 / 6, near),
        b.times_plus(1 / 12, far),
        b.times_plus(-1 / 12, far),
        c,
    ]


def _of_input(a: Value, b: Value, c: Value, d: Value, e: Value, f: Value) -> list[Value]:
    even, odd, far_even, far_odd = c.times_plus(-4, e), b.times_plus(-4, d), e - c, d - b
    first, last = (a - c).times_plus(4, far_even), far_odd.times_plus(-4, f - d)
    return [
        first,
        even + odd,
        even - odd,
        far_odd.times_plus(2, far_even),
        far_odd.times_plus(-2, far_even),
        last,
    ]


def _to_output(a: Value, b: Value, c: Value, d: Value, e: Value, f: Value) -> list[Value]:
    even, odd, far_even, far_odd = b + c, b - c, d + e, d - e
    return [
        a + even + far_even,
        far_odd.times_plus(2, odd),
        far_even.times_plus(4, even),
        far_odd.times_plus(8, odd + f),
    ]
