"""Which file holds the pixels of a detached header: .mhd, .nhdr or NIfTI's .hdr.

The Snakefile imports this module, so it uses the standard library only.
"""

import os
import posixpath
import re
from itertools import takewhile
from pathlib import Path
from typing import IO

from ctuq.data.scans.zips import Zip

HEADER_SUFFIX = re.compile(r"\.(mhd|mha|nhdr|nrrd|hdr(\.gz|\.bz2|\.zst)?)$", re.IGNORECASE)
MAX_METAIMAGE_HEADER_BYTES, MAX_NRRD_HEADER_BYTES = 2**16, 2**20

# Where files are looked up by name: a folder or an open zip.
Source = Path | Zip


def exists(source: Source, name: str) -> bool:
    if isinstance(source, Path):
        return os.path.isfile(source / name)  # noqa: PTH113 (never raises)
    return name in source.namelist()


def data_file(source: Source, file: str) -> str:
    """The name in `source` of the pixels of the header `file`. Empty if they follow the header."""
    with (source / file).open("rb") if isinstance(source, Path) else source.open(file) as stream:
        if names := other_half(file, "hdr", "img"):
            return next((name for name in names if exists(source, name)), names[0])
        name = _named_in_header(file.lower(), stream)
    if name is None:
        return ""
    name = posixpath.normpath(posixpath.join(posixpath.dirname(file), name))
    return name if isinstance(source, Path) else source.named_by(file, name)


def _named_in_header(file: str, header: IO[bytes]) -> str | None:
    if file.endswith((".mhd", ".mha")):
        name = metaimage_fields(header).get("ElementDataFile", "LOCAL")
        return None if name.upper() == "LOCAL" else name
    for line in nrrd_lines(header) if file.endswith((".nhdr", ".nrrd")) else []:
        if named := re.match(r"data ?file: (.+)", os.fsdecode(line).strip()):
            return named[1].strip()
    return None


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


def metaimage_fields(stream: IO[bytes]) -> dict[str, str]:
    """The fields up to ElementDataFile, which ends a header. The stream is left just after that line."""
    fields: dict[str, str] = {}
    while "ElementDataFile" not in fields and (
        line := stream.readline(MAX_METAIMAGE_HEADER_BYTES - stream.tell())
    ):
        key, _, value = os.fsdecode(line).partition("=")
        fields[key.strip()] = value.strip()
    return fields
