"""Read the arrays of a .npy, .npz or torch file, a part at a time. No file can run code.

Whatever is wrong with a file raises Unusable, and sizes are checked before anything is allocated.
"""

import math
import pickle
import warnings
import zipfile
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from ctuq.io.array_like import without_torch
from ctuq.io.unusable import Unusable, as_unusable

TORCH_SUFFIXES = (".pt", ".pth")
SUFFIXES = (".npy", ".npz", *TORCH_SUFFIXES)

# What may be read in one piece.
MAX_PIECE_BYTES = 2**30
# An array above SMALL_BYTES may be this many times as large as its part of the file.
MAX_INFLATION, SMALL_BYTES = 200, 2**24

MEASUREMENTS = "a study's measurements"
# Beside the samples that ctuq writes: the least and the greatest value that is possible.
STATED_RANGE = "ctuq_range"

# The files that ctuq writes itself are known by their arrays' names, wherever they lie.
_OWN_KINDS = {
    "maps from `ctuq score`": {"mean", "raw_lower", "raw_upper", "predictive"},
    "a study's scanner": {"size", "views", "arc_degrees", "snr_db"},
    "a study's measured discs": {"readings", "beam", "identity"},
    "a study's slices": {"truth", "pixel_mm", "identity"},
    "a study's predictions": {"mean", "aleatoric", "epistemic", "lower", "upper"},
    "a study's single answers": {"mean", "residual", "truth"},
    "a study's checkpoint": {"model", "optimizers", "progress"},
}

as_damaged = partial(as_unusable, "not a whole .npy, .npz or torch file ({}); save or copy it again")


@dataclass(frozen=True)
class Stack:
    """An array that is read only on demand. `stored_bytes` is the room that it takes in its file."""

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype
    stored_bytes: int
    read: Callable[[int], Iterator[np.ndarray]]

    @classmethod
    def of(cls, array: np.ndarray, name: str = "") -> "Stack":
        return cls(name, array.shape, array.dtype, array.nbytes, partial(_parts, array))

    @property
    def count(self) -> int:
        """Return the number of 2-D parts, such as images or sinograms."""
        return math.prod(self.shape[:-2])

    def entries(self, axes: int = 2) -> Iterator[np.ndarray]:
        """Yield the sub-arrays of the last `axes` axes, in order. Do not write to them."""
        size = math.prod(self.shape) * self.dtype.itemsize
        if self.dtype.hasobject:
            raise Unusable(
                f"not a plain array: {self.name} holds Python objects, and loading those can run code; save "
                "text as np.array(values, dtype=str) or, with torch, as a list of str"
            )
        if size > max(SMALL_BYTES, MAX_INFLATION * self.stored_bytes):
            raise Unusable(
                f"too large: {self.name} {self.shape} unpacks from {self.stored_bytes:,} to {size:,} bytes, "
                f"and the limit is {MAX_INFLATION}-fold; if it is real data, save it in full: np.savez "
                "without compression, or tensor.contiguous()"
            )
        with as_damaged():
            yield from self.read(axes)

    def whole(self) -> np.ndarray:
        (array,) = self.entries(len(self.shape))
        return array


def open_stacks(path: Path) -> dict[str, Stack]:
    """Return a file's arrays by name. A lone array has the name "". A .npy of records gives its fields."""
    if not path.is_file():
        raise Unusable("cannot be read: it is missing, or is a broken link, a pipe or a folder")
    with as_damaged():
        if path.suffix.lower() in TORCH_SUFFIXES:
            _check_torch(path)
            return {name: _torch_stack(path, name, value) for name, value in _load_torch(path).items()}
        if _is_zip(path):
            with zipfile.ZipFile(path) as archive:
                members = [info for info in archive.infolist() if info.filename.endswith(".npy")]
                stacks = [_numpy_stack(archive.open(member), path, member) for member in members]
            return {stack.name: stack for stack in stacks}
        stack = _numpy_stack(path.open("rb"), path, None)
        if not stack.dtype.names or stack.dtype.hasobject or len(stack.shape) != 1:
            return {"": stack}
        return {name: _field_stack(stack, name) for name in stack.dtype.names}


def own_kind(names: Collection[str]) -> str | None:
    """Return in words what ctuq's file with these array `names` holds, or None if it is a user's data."""
    if {"truth", "sinogram", "fbp", "identity"} <= set(names):
        return MEASUREMENTS
    if {"samples", "sinogram", "sinograms"} & {name.lower() for name in names}:
        return None
    if "slice" in names and any(name.endswith("/mean") for name in names):
        return "the examples of ctuq's figures"
    if any(name.endswith(".weight") for name in names):
        return "a network's weights"
    return next((kind for kind, marks in _OWN_KINDS.items() if marks <= set(names)), None)


def _is_zip(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(2) == b"PK"


def _parts(array: Any, axes: int) -> Iterator[Any]:
    leading = array.shape[: max(array.ndim - axes, 0)]
    return (array[*index, ...] for index in np.ndindex(*leading))


@contextmanager
def _reopened(path: Path, member: zipfile.ZipInfo | None) -> Iterator[IO[bytes]]:
    if member is None:
        with path.open("rb") as file:
            yield file
    else:
        with zipfile.ZipFile(path) as archive, archive.open(member) as file:
            yield file


def _numpy_stack(header: IO[bytes], path: Path, member: zipfile.ZipInfo | None) -> Stack:
    """Describe a .npy, or a `member` of a .npz, from its header.

    np.load would read a member whole. Mapping one would skip its checksum, and fails if it is compressed.
    """
    name = member.filename.removesuffix(".npy") if member else ""
    size = member.file_size if member else path.stat().st_size
    with header:
        version = npy.read_magic(header)
        read_header = npy.read_array_header_1_0 if version == (1, 0) else npy.read_array_header_2_0
        shape, fortran_order, dtype = read_header(header)
        start = header.tell()
    if not (dtype.hasobject or 0 <= math.prod(shape) * dtype.itemsize <= size - start):
        raise Unusable(
            f"truncated or damaged: {name or 'the array'} claims the shape {shape} of {dtype.itemsize}-byte "
            f"values, but holds {size - start:,} bytes; save or copy it again"
        )

    def read(axes: int) -> Iterator[np.ndarray]:
        # In Fortran order the parts are interleaved, so the array is one piece.
        split = 0 if fortran_order else max(len(shape) - axes, 0)
        if (piece_bytes := math.prod(shape[split:]) * dtype.itemsize) > MAX_PIECE_BYTES:
            raise Unusable(
                f"too large: {piece_bytes:,} bytes of {name or 'the array'} would be read at once, and the "
                "limit is 1 GiB; an array in Fortran order is read whole, so save np.ascontiguousarray(array)"
            )
        with _reopened(path, member) as file:
            if split == 0:
                yield from _parts(npy.read_array(file), axes)
                return
            file.read(start)
            for _ in range(math.prod(shape[:split])):
                yield np.ndarray(shape[split:], dtype, bytearray(file.read(piece_bytes)))

    return Stack(name, shape, dtype, member.compress_size if member else size, read)


def _field_stack(records: Stack, name: str) -> Stack:
    field = records.dtype[name]

    def read(axes: int) -> Iterator[np.ndarray]:
        values = (record[name] for record in records.entries(0))
        if axes > field.ndim:
            # Copies, since a view would keep its whole record in memory.
            yield np.array([value.copy() for value in values])
        else:
            for value in values:
                yield from _parts(value, axes)

    return Stack(name, records.shape + field.shape, field.base, records.stored_bytes, read)


def _check_torch(path: Path) -> None:
    """Refuse the files that torch.load would misread when it maps them, or that are too large for it."""
    if not _is_zip(path):
        if path.stat().st_size > MAX_PIECE_BYTES:
            raise Unusable("too large: torch's old format is read whole, up to 1 GiB; save it again")
        return
    with zipfile.ZipFile(path) as archive:
        members = archive.infolist()
        # Mapping would take the compressed bytes for the values.
        if any(info.compress_type != zipfile.ZIP_STORED for info in members):
            raise Unusable("not as torch.save writes it: it is compressed; save it with torch.save")
        # torch writes checksums unless it is told not to, but never checks them.
        if any(info.CRC for info in members) and archive.testzip():
            raise zipfile.BadZipFile("a checksum is wrong")


def _load_torch(path: Path) -> dict[str, Any]:
    """Return the file's entries by name. Tensors are mapped into memory, and read only when used."""
    import torch  # here, since it takes seconds, and numpy's files do not need it

    try:
        with warnings.catch_warnings(action="ignore"):
            content = torch.load(path, map_location="cpu", weights_only=True, mmap=_is_zip(path))
    except pickle.UnpicklingError as error:
        raise Unusable(
            "not plain tensors: it is damaged, or holds numpy arrays or other objects, and loading those can "
            "run code; torch.save a dict of tensors, numbers and lists of str"
        ) from error
    named = content if isinstance(content, Mapping) else {"": content}
    return {name: value for name, value in named.items() if isinstance(name, str)}


def _torch_stack(path: Path, name: str, value: Any) -> Stack:
    import torch

    if not isinstance(value, torch.Tensor):
        return Stack.of(_plain_array(value), name)
    if value.layout != torch.strided or value.is_meta or value.is_nested or value.is_quantized:
        return Stack.of(np.array(None), name)

    def read(axes: int) -> Iterator[np.ndarray]:
        # Loaded again, so that a folder's files are not all mapped at once.
        return map(without_torch, _parts(_load_torch(path)[name].detach(), axes))

    dtype = without_torch(value.new_empty(0)).dtype
    return Stack(name, tuple(value.shape), dtype, value.untyped_storage().nbytes(), read)


def _plain_array(value: Any) -> np.ndarray:
    """Return a number, a text or a flat list of them as an array, and anything else as one of objects."""
    listed = isinstance(value, list | tuple)
    items = [
        item.item() if getattr(item, "shape", None) == () else item for item in (value if listed else [value])
    ]
    if not all(isinstance(item, str | bytes | int | float) for item in items):
        return np.array(None)
    return np.array(items if listed else items[0])
