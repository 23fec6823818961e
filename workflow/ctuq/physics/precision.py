"""Keeps the physics in float32 while the networks around it may compute in less."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F


@contextmanager
def full_float32(device: torch.device) -> Iterator[None]:
    """Turn off autocast, and TF32 or bfloat16 in matrix products. The caller's settings come back after."""
    products = (torch.backends.cuda.matmul, torch.backends.mkldnn.matmul)  # type: ignore[attr-defined]
    reduced = [(one, one.fp32_precision) for one in products if one.fp32_precision not in ("none", "ieee")]
    for backend, _ in reduced:
        backend.fp32_precision = "ieee"
    try:
        with torch.autocast(device.type, enabled=False):
            yield
    finally:
        for backend, before in reduced:
            # "none" follows torch.backends.fp32_precision, which is where `before` may have come from.
            backend.fp32_precision = "none"
            if backend.fp32_precision != before:
                backend.fp32_precision = before


class Product(torch.autograd.Function):
    """rows @ matrix.T in float32. The stored transpose makes the backward pass as fast, and as exact."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, matrix: Tensor, transpose: Tensor) -> Tensor:
        ctx.matrices = transpose, matrix
        with full_float32(rows.device):
            if matrix.layout == torch.strided:
                return rows.float() @ transpose
            columns = rows.detach().float().T.contiguous()
            if len(rows) == 1 or rows.is_cuda:
                return (matrix @ columns).T
            # A weighted sum of rows, for which torch's embedding kernel is up to 3 times as fast as its
            # sparse one. Each slice is summed in the same order, whatever the number of slices.
            starts, places, weights = matrix.crow_indices(), matrix.col_indices(), matrix.values()
            return F.embedding_bag(
                places, columns, starts, mode="sum", per_sample_weights=weights, include_last_offset=True
            ).T

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return Product.apply(gradient, *ctx.matrices), None, None


def at_least_float32(values: Tensor) -> Tensor:
    return values.to(torch.promote_types(values.dtype, torch.float32))
