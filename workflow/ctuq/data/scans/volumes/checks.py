"""Damage to a volume's pixels that the libraries would pass over in silence."""

import os
import zlib
from pathlib import Path
from typing import IO

from ctuq.data.scans.volumes.data_files import data_file, metaimage_fields
from ctuq.io.unusable import Unusable

_BLOCK_BYTES = 2**20


def check_length(found: int, needed: int, exact: bool) -> None:
    """If the length is to be `exact`, spare bytes mean a wrong size or type, and so scrambled slices."""
    if found < needed or (exact and found > needed + 2):
        raise Unusable(f"truncated or damaged: {found} bytes of pixel data where the header implies {needed}")


def check_metaimage(path: Path, needed: int) -> None:
    """SimpleITK returns whatever was in memory where compressed pixels are damaged."""
    with path.open("rb") as stream:
        header = metaimage_fields(stream)
        start = stream.tell()
    pixels = data_file(path.parent, path.name)
    skipped = int(header.get("HeaderSize", 0))
    with (path.parent / (pixels or path.name)).open("rb") as stream:
        start = stream.seek(skipped if skipped > 0 else 0 if pixels else start)
        if header.get("CompressedData", "").lower().startswith(("t", "1")):
            found = _inflated_bytes(stream, needed)
        else:
            found = stream.seek(0, os.SEEK_END) - start
    check_length(found, needed, exact=skipped == 0)


def _inflated_bytes(stream: IO[bytes], needed: int) -> int:
    inflater, found = zlib.decompressobj(zlib.MAX_WBITS | 32), 0  # zlib or gzip
    while not inflater.eof and found <= needed + 2:
        packed = inflater.unconsumed_tail or stream.read(_BLOCK_BYTES)
        plain = inflater.decompress(packed, _BLOCK_BYTES)
        if not (packed or plain):
            raise Unusable("truncated or damaged: the compressed pixel data are cut short")
        found += len(plain)
    return found
