"""Sums along curves as a linear map of torch, with its adjoint and its gradients, on any device."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor

from ctuq import native
from ctuq.errors import InputError
from ctuq.physics.kernel import portable
from ctuq.physics.kernel.curves import Curves
from ctuq.physics.precision import at_least_float32

# Up to this many crossings, the portable path keeps its matrices. They then take at most 1 GB in float32.
_KEPT_CROSSINGS = 2**25

Map = Callable[[Tensor], Tensor]


class Linear(torch.autograd.Function):
    """`Linear.apply(x, forward, adjoint)` is `forward(x)`, with gradients of any order."""

    @staticmethod
    def forward(values: Tensor, forward: Map, adjoint: Map) -> Tensor:
        return forward(values)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor, Map, Map], output: Tensor) -> None:
        _, ctx.there, ctx.back = inputs

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return Linear.apply(gradient, ctx.back, ctx.there), None, None


class CurveSums:
    """Maps (n, *`shape`) arrays to (n, `length`) sums along the curves of all `parts`, in float32 or float64.

    No two curves may have the same target. A sum that has no curve is 0.
    """

    def __init__(self, parts: Iterable[Curves], shape: tuple[int, int], length: int) -> None:
        self._parts, self._shape, self._length = [part for part in parts if len(part)], shape, length
        self._kept: dict[tuple[torch.device, torch.dtype, bool], list[portable.Block]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_kept": {}}

    def __call__(self, arrays: Tensor) -> Tensor:
        return Linear.apply(_checked(arrays, self._shape), self._gather, self._scatter)

    def adjoint(self, sums: Tensor) -> Tensor:
        return Linear.apply(_checked(sums, (self._length,)), self._scatter, self._gather)

    def _gather(self, arrays: Tensor) -> Tensor:
        if arrays.is_cpu and native.HAS_COMPILER:
            from ctuq.physics.kernel import compiled

            return compiled.gather(self._parts, arrays, self._length)
        return portable.gather(self._blocks(arrays, adjoint=False), arrays, self._length)

    def _scatter(self, sums: Tensor) -> Tensor:
        if sums.is_cpu and native.HAS_COMPILER:
            from ctuq.physics.kernel import compiled

            return compiled.scatter(self._parts, sums, self._shape)
        return portable.scatter(self._blocks(sums, adjoint=True), sums, self._shape)

    def _blocks(self, like: Tensor, adjoint: bool) -> Iterable[portable.Block]:
        key = like.device, like.dtype, adjoint
        blocks = portable.blocks(self._parts, self._shape, *key)
        if sum(portable.crossings(part, self._shape) for part in self._parts) > _KEPT_CROSSINGS:
            return blocks
        if key not in self._kept:
            self._kept[key] = list(blocks)
        return self._kept[key]


def _checked(batch: Tensor, shape: tuple[int, ...]) -> Tensor:
    """Refuse another shape, with which the compiled loop would read beyond the batch."""
    if batch.shape[1:] != shape or not len(batch):
        raise InputError(f"The projector takes a batch of the shape {shape}, not {tuple(batch.shape)}.")
    return at_least_float32(batch)
