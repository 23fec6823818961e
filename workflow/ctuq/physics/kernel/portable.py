"""The same sums in torch alone, for a GPU: as sparse matrices of a few curves each, made on the device."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from ctuq.physics.kernel.curves import Curves

# A block of this many crossings takes about 250 MB to make.
BLOCK_CROSSINGS = 2**21


class Block(NamedTuple):
    """Compressed rows: row k has the `weights` and `indices` from starts[k] on. The curves have `targets`."""

    indices: Tensor
    starts: Tensor
    weights: Tensor
    targets: Tensor

    def times(self, columns: Tensor) -> Tensor:
        # torch's embedding kernel adds up each row alike for any number of columns, if their stride is 1.
        columns = columns.flatten().view(columns.shape)
        return F.embedding_bag(
            self.indices, columns, self.starts, mode="sum", per_sample_weights=self.weights
        )


def crossings(part: Curves, shape: tuple[int, int]) -> int:
    return len(part) * shape[part.transposed]


def blocks(
    parts: Sequence[Curves], shape: tuple[int, int], device: torch.device, dtype: torch.dtype, adjoint: bool
) -> Iterator[Block]:
    """Yield blocks with a row for each curve, or for the `adjoint` one for each value of the array."""
    for part in parts:
        for piece in part.split(math.ceil(crossings(part, shape) / BLOCK_CROSSINGS)):
            curves, values, weights = _entries(piece, shape, device, dtype)
            rows, indices, count = curves, values, len(piece)
            if adjoint:
                order = values.argsort(stable=True)
                rows, indices, weights, count = values[order], curves[order], weights[order], math.prod(shape)
            starts = torch.searchsorted(
                rows, torch.arange(count, dtype=rows.dtype, device=device), out_int32=True
            )
            yield Block(indices, starts, weights, torch.from_numpy(piece.targets).to(device).long())


def gather(forward: Iterable[Block], arrays: Tensor, length: int) -> Tensor:
    """Return the (n, length) sums of (n, rows, columns) `arrays`."""
    columns, sums = arrays.flatten(1).T.contiguous(), arrays.new_zeros(len(arrays), length)
    for block in forward:
        sums[:, block.targets] = block.times(columns).T
    return sums


def scatter(adjoint: Iterable[Block], sums: Tensor, shape: tuple[int, int]) -> Tensor:
    """Apply the adjoint of `gather`, which gives (n, *shape)."""
    columns = sums.new_zeros(math.prod(shape), len(sums))
    for block in adjoint:
        columns += block.times(sums.T[block.targets])
    return columns.T.unflatten(1, shape).clone(memory_format=torch.contiguous_format)


def _entries(
    part: Curves, shape: tuple[int, int], device: torch.device, dtype: torch.dtype
) -> tuple[Tensor, Tensor, Tensor]:
    """Return each weight's curve, in rising order, its flat index in the array, and the weight."""
    (rows, width), strides = (shape[::-1], (1, shape[1])) if part.transposed else (shape, (shape[1], 1))
    places, scales = part.places(rows, device)
    places, scales = places.clamp_(-1, width), scales * torch.from_numpy(part.scales).to(device)[:, None]
    left = places.floor()
    weights = torch.stack(
        [((left + 1 - places) * scales).to(dtype), ((places - left) * scales).to(dtype)], -1
    )
    columns = torch.stack([left.int(), left.int() + 1], -1)
    used = (columns >= 0) & (columns < width) & (weights != 0)
    curves, row_numbers = (torch.arange(n, dtype=torch.int32, device=device) for n in (len(part), rows))
    indices = row_numbers[:, None] * strides[0] + columns * strides[1]
    return curves.repeat_interleave(used.sum((1, 2))), indices[used], weights[used]
