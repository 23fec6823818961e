"""Run the compiled loops on a batch, on as many threads as torch has.

Every sum is added up by one thread, in an order that the curves alone decide. So a slice's result is the
same to the last bit in any batch, and with any number of threads.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from ctuq.native.compiler import aligned, call
from ctuq.native.threads import run_all, threads_for
from ctuq.physics.kernel import loops
from ctuq.physics.kernel.curves import MARGIN, ROWS, Curves

# A cell of this many float32 values is one line of the cache.
_LANES = 16


def gather(parts: Sequence[Curves], arrays: Tensor, length: int) -> Tensor:
    """Return the (n, length) sums of (n, rows, columns) `arrays`."""
    padded, groups = _in_whole_strips(arrays.numpy(force=True)), _groups(len(arrays))
    sums, threads = aligned((len(padded), length), padded.dtype), _threads(parts, padded, groups)

    def work(group: slice, part: Curves) -> None:
        _call(loops.gather, part, padded[group], sums[group], padded.shape[1 + part.transposed])

    share = len(groups) * sum(map(len, parts)) / threads
    pieces = [piece for part in parts for piece in part.split(max(round(len(part) / share), 1))]
    run_all([partial(work, group, piece) for group in groups for piece in pieces], threads)
    return torch.from_numpy(sums)


def scatter(parts: Sequence[Curves], sums: Tensor, shape: tuple[int, int]) -> Tensor:
    """Apply the adjoint of `gather`, which gives (n, *shape)."""
    values, groups = np.ascontiguousarray(sums.numpy(force=True)), _groups(len(sums))
    sides = (side + -side % ROWS for side in shape)
    arrays = aligned((len(values), *sides), values.dtype, np.empty if parts else np.zeros)
    threads = _threads(parts, arrays, groups)

    def work(group: slice, own: list[Curves], start: int, stop: int) -> None:
        for part in own:
            _call(loops.scatter, part, arrays[group], values[group], start, stop, part is not parts[0])

    # Threads share out the rows, and then the columns.
    for transposed in dict.fromkeys(part.transposed for part in parts):
        own = [part for part in parts if part.transposed == transposed]
        strips = arrays.shape[1 + transposed] // ROWS
        bands = min(threads // math.gcd(threads, len(groups)), strips)
        edges = [ROWS * (strips * band // bands) for band in range(bands + 1)]
        run_all([partial(work, group, own, *band) for group in groups for band in pairwise(edges)], threads)
    return torch.from_numpy(arrays[:, : shape[0], : shape[1]]).contiguous()


def _groups(count: int) -> list[slice]:
    return [slice(start, start + _LANES) for start in range(0, count, _LANES)]


def _in_whole_strips(arrays: np.ndarray) -> np.ndarray:
    margins = [(0, -side % ROWS) for side in arrays.shape[1:]]
    return np.ascontiguousarray(np.pad(arrays, [(0, 0), *margins]) if np.any(margins) else arrays)


def _call(loop: Callable[..., None], part: Curves, arrays: np.ndarray, sums: np.ndarray, *first: int) -> None:
    (slices, height, width), dtype = arrays.shape, arrays.dtype
    lanes = next(lanes for lanes in (1, ROWS, _LANES) if lanes >= slices)
    cells = aligned((ROWS, max(height, width) + 2 * MARGIN + 1, lanes), dtype)
    running = aligned((len(part), lanes), dtype)
    work: list[np.ndarray | int] = [slices, arrays, height, width, sums, sums.shape[1], cells, running]
    work += [len(part), part.transposed, part.targets, part.scales.astype(dtype, copy=False)]
    call(loop, (type(part), lanes), *first, *work, *part.tables(dtype))


def _threads(parts: Sequence[Curves], arrays: np.ndarray, groups: list[slice]) -> int:
    return threads_for(2 * len(groups) * sum(map(len, parts)) * arrays.shape[1])
