"""The arrays of an .npz file, read a part at a time. Nothing is ever unpickled."""

import math
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
from numpy.lib import format as npy

from ctuq.errors import InputError


class Header(NamedTuple):
    shape: tuple[int, ...]
    fortran_order: bool
    dtype: np.dtype


class Archive:
    """`headers` describes each array. The file is open only while it is read."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.headers: dict[str, Header] = {}
        with self._opened() as archive:
            for member in archive.namelist():
                if member.endswith(".npy"):
                    with archive.open(member) as file:
                        self.headers[member.removesuffix(".npy")] = _read_header(file)

    def whole(self, name: str) -> np.ndarray:
        (array,) = self.parts(name, self.headers[name].shape)
        return array

    def parts(self, name: str, shape: tuple[int, ...]) -> Iterator[np.ndarray]:
        """The read-only entries of `array.reshape(-1, *shape)`. One in Fortran order is loaded whole."""
        stored, fortran_order, dtype = self.headers[name]
        if dtype.hasobject:
            raise InputError(
                f"{name} in {self.path} holds Python objects, and loading those can run code. Save a plain "
                "array: np.array(values, dtype=str) for text, and images of one shape for numbers."
            )
        with self._opened() as archive, archive.open(f"{name}.npy") as file:
            _read_header(file)
            if fortran_order:
                yield from _read(file, stored[::-1], dtype).T.reshape(-1, *shape)
            else:
                for _ in range(math.prod(stored) // max(math.prod(shape), 1)):
                    yield _read(file, shape, dtype)

    @contextmanager
    def _opened(self) -> Iterator[zipfile.ZipFile]:
        try:
            with zipfile.ZipFile(self.path) as archive:
                yield archive
        # zipfile raises RuntimeError for a password or an unknown compression.
        except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError) as error:
            raise InputError(
                f"{self.path} is damaged or is no .npz file ({error}). "
                "Write it with np.savez(path, samples=..., truth=...)."
            ) from error


def _read_header(file: IO[bytes]) -> Header:
    first = npy.read_magic(file) == (1, 0)
    return Header(*(npy.read_array_header_1_0 if first else npy.read_array_header_2_0)(file))


def _read(file: IO[bytes], shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    size = math.prod(shape) * dtype.itemsize
    content = file.read(size)
    if len(content) < size:
        raise EOFError("an array ends early")
    return np.ndarray(shape, dtype, content)
