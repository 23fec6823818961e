"""Map the voxels of a NIfTI, NRRD or MetaImage file into memory, and check that they are whole.

The libraries only read the headers. From damaged compressed data, SimpleITK (MetaImage) and nibabel's proxy
return wrong voxels without an error. Neither SimpleITK nor pynrrd can read less than the whole of a NRRD.
"""

import bz2
import gzip
import io
import math
import os
import sys
import tempfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from ctuq.data.scans.frames import MAX_BYTES
from ctuq.data.scans.zips import open_file
from ctuq.io.full_disk import writing_to
from ctuq.io.unusable import Unusable

_BLOCK_BYTES = 2**16
# Room for a header and its extensions beside the largest volume.
_MAX_UNPACKED_BYTES = MAX_BYTES + 2**24


@dataclass(frozen=True)
class VoxelData:
    """Where and how a volume's voxels are stored.

    Attributes:
        encoding: raw, text, gz, bz2, zst or zlib.
        start, lines: The bytes, and then the lines, that come before the encoded data.
        skip: The decoded bytes that come before the voxels. If it is -1, the voxels end the data.
        exact: Whether nothing may follow them. Spare bytes then mean a wrong size, which scrambles slices.
    """

    root: Path
    file: str
    encoding: str
    start: int = 0
    lines: int = 0
    skip: int = 0
    exact: bool = False

    def read(self, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        """Return the voxels, first axis fastest. Compressed or zipped ones map a temporary copy."""
        with open_file(self.root, self.file)[0] as stream:
            stream.seek(self.start)
            for _ in zip(range(self.lines), stream, strict=False):
                pass
            if self.encoding == "text":
                return np.fromstring(stream.read(), dtype, sep=" ").reshape(shape, order="F")
            if self.encoding == "raw" and isinstance(stream, io.BufferedReader):  # not in a zip
                return self._map(stream, shape, dtype)
            with writing_to(Path(tempfile.gettempdir())), tempfile.TemporaryFile(prefix="ctuq-") as copy:
                for block in _decoded_blocks(stream, self.encoding):
                    copy.write(block)
                    if copy.tell() > _MAX_UNPACKED_BYTES:
                        raise Unusable(f"too large: the limit is {MAX_BYTES // 2**30} GiB a file")
                copy.seek(0)
                return self._map(copy, shape, dtype)

    def _map(self, file: IO[bytes], shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        needed, start, end = math.prod(shape) * dtype.itemsize, file.tell(), file.seek(0, os.SEEK_END)
        offset = start + self.skip if self.skip >= 0 else max(start, end - needed)
        found = max(end - offset, 0)
        if found < needed or (self.exact and found > needed + 2):  # a line ending may follow
            raise Unusable(
                f"truncated or damaged: {found} bytes of pixel data where the header implies {needed}"
            )
        return np.memmap(file, dtype, "r", offset, shape, "F")


def decompressed(stream: IO[bytes], encoding: str) -> Any:
    """Return a file object that decodes `stream`, whose `encoding` is raw, gz, bz2 or zst."""
    if encoding == "zst":
        if sys.version_info >= (3, 14):
            from compression import zstd
        else:
            from backports import zstd
        return zstd.open(stream)
    if encoding == "bz2":
        return bz2.open(stream)
    return gzip.open(stream) if encoding == "gz" else stream


def _decoded_blocks(stream: IO[bytes], encoding: str) -> Iterator[bytes]:
    """Decode `stream` to its end, which is where the decoders test their checksums."""
    if encoding != "zlib":
        yield from iter(partial(decompressed(stream, encoding).read, _BLOCK_BYTES), b"")
        return
    inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)  # with a zlib or a gzip header
    while not inflater.eof:
        if not (block := stream.read(_BLOCK_BYTES)):
            raise EOFError("the compressed pixel data are cut short")
        yield inflater.decompress(block)
