"""Damage to a volume's pixels that SimpleITK would pass over in silence."""

import gzip
import os
import zlib
from pathlib import Path
from typing import IO, Any

import numpy as np

from ctuq.data.frames import Unusable
from ctuq.data.metaimage import data_file, read_header

_BLOCK_BYTES = 2**20
_NIFTI_FLOATS = {16: "f4", 64: "f8"}
_NIFTI_HEADER_SIZES = (348, 540)


def check_metaimage(path: Path, needed: int) -> None:
    """SimpleITK returns whatever was in memory where compressed pixels are damaged."""
    with path.open("rb") as stream:
        header = read_header(stream)
        start = stream.tell()
    pixels = data_file(path.name, header)
    skipped = int(header.get("HeaderSize", 0))
    with (path.parent / (pixels or path.name)).open("rb") as stream:
        start = stream.seek(skipped if skipped > 0 else 0 if pixels else start)
        if header.get("CompressedData", "").lower().startswith(("t", "1")):
            found = _inflated_bytes(stream, needed)
        else:
            found = stream.seek(0, os.SEEK_END) - start
    # Without a HeaderSize, spare bytes mean a wrong DimSize or ElementType, and so scrambled slices.
    if found < needed or (found > needed + 2 and skipped == 0):
        raise Unusable(f"truncated or damaged: {found} bytes of pixel data where the header implies {needed}")


def _inflated_bytes(stream: IO[bytes], needed: int) -> int:
    inflater, found = zlib.decompressobj(zlib.MAX_WBITS | 32), 0  # zlib or gzip
    while not inflater.eof and found <= needed + 2:
        packed = inflater.unconsumed_tail or stream.read(_BLOCK_BYTES)
        plain = inflater.decompress(packed, _BLOCK_BYTES)
        if not (packed or plain):
            raise Unusable("truncated or damaged: the compressed pixel data are cut short")
        found += len(plain)
    return found


def check_nifti(path: Path, reader: Any) -> None:
    """SimpleITK guesses a missing orientation, and puts zero, which is water, for NaN and missing bytes."""
    keys = ("qform_code", "sform_code", "bitpix", "vox_offset", "datatype")
    field = {key: int(float(reader.GetMetaData(key))) for key in keys}
    if not (field["qform_code"] or field["sform_code"]):
        raise Unusable("incomplete header: no orientation (qform_code and sform_code are 0)")
    needed = int(np.prod(reader.GetSize())) * field["bitpix"] // 8
    floats = _NIFTI_FLOATS.get(field["datatype"])
    with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as stream:
        order = "<" if int.from_bytes(stream.read(4), "little") in _NIFTI_HEADER_SIZES else ">"
        stream.seek(field["vox_offset"])
        for done in range(0, needed, _BLOCK_BYTES):
            block = stream.read(wanted := min(_BLOCK_BYTES, needed - done))
            if len(block) < wanted:
                raise Unusable(
                    f"truncated or damaged: {done + len(block)} bytes of pixel data "
                    f"where the header implies {needed}"
                )
            if floats and not np.isfinite(np.frombuffer(block, order + floats)).all():
                raise Unusable("values are not HU: some are NaN or infinite")
        stream.read(1)  # so that gzip reaches its checksum
