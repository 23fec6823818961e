"""Sparse matrices as compressed rows, with numpy alone."""

from typing import NamedTuple, Protocol

import numpy as np


class Matrix(Protocol):
    """Row i has the weights data[indptr[i]:indptr[i + 1]], in the columns `indices`, as in scipy."""

    @property
    def indptr(self) -> np.ndarray: ...
    @property
    def indices(self) -> np.ndarray: ...
    @property
    def data(self) -> np.ndarray: ...


class Rows(NamedTuple):
    """A `Matrix`. The columns of a row may come in any order."""

    indptr: np.ndarray
    indices: np.ndarray
    data: np.ndarray

    @classmethod
    def of(cls, counts: np.ndarray, indices: np.ndarray, data: np.ndarray) -> "Rows":
        """From the number of weights in each row."""
        return cls(np.append(0, counts.cumsum()).astype(np.int32), indices, data)


def transposed(matrix: Matrix, columns: int) -> Rows:
    # numpy sorts 16-bit keys by radix, which is several times as fast as its sort of wider ones.
    order = matrix.indices.astype(np.uint16).argsort(kind="stable")
    if columns > 2**16:
        order = order[(matrix.indices >> 16).astype(np.uint16)[order].argsort(kind="stable")]
    rows = np.arange(len(matrix.indptr) - 1, dtype=np.int32).repeat(np.diff(matrix.indptr))
    return Rows.of(np.bincount(matrix.indices, minlength=columns), rows[order], matrix.data[order])
