"""Which file holds the pixels of a detached header: .mhd, .nhdr or NIfTI's .hdr.

The Snakefile imports this module, so it uses the standard library only.
"""

import os
import posixpath
import re
from collections.abc import Callable
from itertools import takewhile
from typing import IO

from ctuq.io.scans import metaimage

HEADER_SUFFIX = re.compile(r"\.(mhd|mha|nhdr|nrrd|hdr(\.gz|\.bz2|\.zst)?)$", re.IGNORECASE)
MAX_NRRD_HEADER_BYTES = 2**20


def data_file(file: str, header: IO[bytes], exists: Callable[[str], bool]) -> str:
    """The path of the pixels, relative to the same root as `file`. Empty if they follow the header."""
    if file.lower().endswith((".mhd", ".mha")):
        return metaimage.data_file(file, metaimage.read_header(header))
    if file.lower().endswith((".nhdr", ".nrrd")):
        for line in nrrd_lines(header):
            if named := re.match(r"data ?file: (.+)", os.fsdecode(line).strip()):
                return posixpath.normpath(posixpath.join(posixpath.dirname(file), named[1].strip()))
    elif names := other_half(file, "hdr", "img"):
        return next(filter(exists, names), names[0])
    return ""


def other_half(file: str, own: str, other: str) -> list[str]:
    """If `file` is the `own` half of a NIfTI pair, the names that the `other` may have, likeliest first."""
    if not (pair := re.fullmatch(rf"(.*\.)({own})(\.gz|\.bz2|\.zst|)", file, re.IGNORECASE | re.DOTALL)):
        return []
    stem, suffix, compression = pair.groups()
    same_case = suffix.translate(str.maketrans(own + own.upper(), other + other.upper()))
    return [
        stem + half + end for end in (compression, "", ".gz") for half in (same_case, other, other.upper())
    ]


def nrrd_lines(stream: IO[bytes]) -> list[bytes]:
    """The lines of a NRRD header. The stream is left after the blank line that ends it."""
    lines = iter(lambda: stream.readline(MAX_NRRD_HEADER_BYTES - stream.tell()), b"")
    return list(takewhile(bytes.strip, lines))
