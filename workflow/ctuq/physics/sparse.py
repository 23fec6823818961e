"""Sparse matrices: built and stored with numpy alone, and applied to batches by torch."""

import warnings
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ctuq.physics.precision import full_float32


class Rows(NamedTuple):
    """Compressed rows, as in scipy: row i has the weights data[indptr[i]:indptr[i + 1]] in `indices`."""

    indptr: np.ndarray
    indices: np.ndarray
    data: np.ndarray

    @classmethod
    def of(cls, counts: np.ndarray, indices: np.ndarray, data: np.ndarray) -> "Rows":
        """Make them from the number of weights in each row."""
        return cls(np.append(0, counts.cumsum()).astype(np.int32), indices, data)

    def transposed(self, columns: int) -> "Rows":
        # numpy sorts 16-bit keys by radix, which is several times as fast as its sort of wider ones.
        order = self.indices.astype(np.uint16).argsort(kind="stable")
        if columns > 2**16:
            order = order[(self.indices >> 16).astype(np.uint16)[order].argsort(kind="stable")]
        rows = np.arange(len(self.indptr) - 1, dtype=np.int32).repeat(np.diff(self.indptr))
        return Rows.of(np.bincount(self.indices, minlength=columns), rows[order], self.data[order])

    def to_torch(self, columns: int, device: torch.device, dtype: torch.dtype = torch.float32) -> Tensor:
        starts, places = (torch.from_numpy(part).int() for part in (self.indptr, self.indices))
        weights, shape = torch.from_numpy(self.data).to(dtype), (len(starts) - 1, columns)
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # torch calls CSR a beta
            return torch.sparse_csr_tensor(starts, places, weights, shape, device="cpu").to(device)


class SparseMatrix:
    """A matrix with its transpose. Their `rows` are built at the first use, unless they have been set."""

    def __init__(self, build: Callable[[], Rows], columns: int) -> None:
        self._build, self._columns = build, columns
        self._tensors: dict[tuple[torch.device, torch.dtype], tuple[Tensor, Tensor]] = {}

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the tensors, which torch cannot copy."""
        return vars(self) | {"_tensors": {}}

    @cached_property
    def rows(self) -> tuple[Rows, Rows]:
        matrix = self._build()
        return matrix, matrix.transposed(self._columns)

    def tensors(self, device: torch.device, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
        if (device, dtype) not in self._tensors:
            matrix, transpose = self.rows
            self._tensors[device, dtype] = (
                matrix.to_torch(self._columns, device, dtype),
                transpose.to_torch(len(matrix.indptr) - 1, device, dtype),
            )
        return self._tensors[device, dtype]


class Product(torch.autograd.Function):
    """rows @ matrix.T, in the matrix's precision. The stored transpose makes the backward pass as fast."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, matrix: Tensor, transpose: Tensor) -> Tensor:
        ctx.matrices = transpose, matrix
        with full_float32(rows.device):
            if matrix.layout == torch.strided:
                return rows.to(matrix.dtype) @ transpose
            columns = rows.detach().to(matrix.dtype).T.contiguous()
            if len(rows) <= 1 or rows.is_cuda or matrix.dtype == torch.float64:
                return (matrix @ columns).T
            # A weighted sum of rows, for which torch's float32 embedding kernel is up to 3 times as fast as
            # its sparse one. Each slice is summed in the same order, whatever the number of slices.
            starts, places, weights = matrix.crow_indices(), matrix.col_indices(), matrix.values()
            return F.embedding_bag(
                places, columns, starts, mode="sum", per_sample_weights=weights, include_last_offset=True
            ).T

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return Product.apply(gradient, *ctx.matrices), None, None
