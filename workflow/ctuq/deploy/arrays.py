"""The arrays of a .npy or .npz file, read a slice at a time. Nothing is ever unpickled."""

import math
import zipfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from ctuq.data.frames import Unusable
from ctuq.records import Records

SUFFIXES = (".npy", ".npz")

Opener = Callable[[], AbstractContextManager[IO[bytes]]]


@dataclass(frozen=True)
class Stack:
    """`entries()` yields the array's parts over its last two axes, or all of it if it has no more."""

    shape: tuple[int, ...]
    dtype: np.dtype
    entries: Callable[[], Iterator[np.ndarray]]

    @classmethod
    def of(cls, array: np.ndarray) -> "Stack":
        return cls(array.shape, array.dtype, lambda: iter(array if array.ndim > 2 else array[None]))

    @property
    def count(self) -> int:
        return math.prod(self.shape[:-2])


def open_stacks(path: Path) -> dict[str, Stack]:
    """By name. The one array of a .npy has the name "", unless it holds records, as a study's own do."""
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            members = [name for name in archive.namelist() if name.endswith(".npy")]
        return {name.removesuffix(".npy"): _stack(partial(_member, path, name)) for name in members}
    stack = _stack(lambda: path.open("rb"))
    if not stack.dtype.names or stack.dtype.hasobject:
        return {"": stack}
    return {
        name: Stack(
            stack.shape + stack.dtype[name].shape, stack.dtype[name].base, partial(_field, path, name)
        )
        for name in stack.dtype.names
    }


@contextmanager
def _member(path: Path, name: str) -> Iterator[IO[bytes]]:
    with zipfile.ZipFile(path) as archive, archive.open(name) as file:
        yield file


def _field(path: Path, name: str) -> Iterator[np.ndarray]:
    return (record[name] for record in Records([path]))


def _header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    first = npy.read_magic(file) == (1, 0)
    return (npy.read_array_header_1_0 if first else npy.read_array_header_2_0)(file)


def _stack(opened: Opener) -> Stack:
    with opened() as file:
        shape, _, dtype = _header(file)
    return Stack(shape, dtype, partial(_entries, opened))


def _entries(opened: Opener) -> Iterator[np.ndarray]:
    with opened() as file:
        shape, fortran_order, dtype = _header(file)
        if fortran_order:  # its slices are interleaved, so it is read whole
            yield from _read(file, shape[::-1], dtype).T.reshape(-1, *shape[-2:])
        else:
            for _ in range(math.prod(shape[:-2])):
                yield _read(file, shape[-2:], dtype)


def _read(file: IO[bytes], shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    size = math.prod(shape) * dtype.itemsize
    if len(content := file.read(size)) < size:
        raise Unusable("truncated or damaged: an array ends early")
    return np.frombuffer(content, dtype).reshape(shape)
