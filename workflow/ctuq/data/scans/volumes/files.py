"""The files that make up a volume: a detached header (.mhd, .nhdr or .hdr) keeps its voxels in another.

The Snakefile imports this module, so it uses the standard library only.
"""

import os
import posixpath
import re
from itertools import takewhile
from pathlib import Path
from typing import IO

from ctuq.data.scans.zips import exists, find_member, open_file

VOLUME_SUFFIX = re.compile(r"\.(mhd|mha|nrrd|nhdr|(?:nii|hdr)(?:\.gz|\.bz2|\.zst)?)$", re.IGNORECASE)
METAIMAGE_SUFFIXES, NRRD_SUFFIXES = (".mhd", ".mha"), (".nrrd", ".nhdr")
MAX_METAIMAGE_HEADER_BYTES, MAX_NRRD_HEADER_BYTES = 2**16, 2**20


def data_file(root: Path, file: str) -> str:
    """Return the file that holds the voxels of the detached header `file`, or "" for any other file."""
    if names := other_half(file, "hdr", "img"):
        return next((name for name in names if exists(root, name)), names[0])
    if not (file.lower().endswith(METAIMAGE_SUFFIXES + NRRD_SUFFIXES) and exists(root, file)):
        return ""
    with open_file(root, file)[0] as header:
        name = _named_in_header(file, header)
    if name is None:
        return ""
    archive, member = find_member(root, file)
    name = posixpath.normpath(posixpath.join(posixpath.dirname(member), name))
    return file.removesuffix(member) + archive.named_by(member, name) if archive else name


def _named_in_header(file: str, header: IO[bytes]) -> str | None:
    if file.lower().endswith(METAIMAGE_SUFFIXES):
        name = metaimage_fields(header).get("ElementDataFile", "LOCAL")
        return None if name.upper() == "LOCAL" else name
    for line in nrrd_lines(header):
        if named := re.match(r"data ?file: (.+)", os.fsdecode(line).strip()):
            return named[1].strip()
    return None


def other_half(file: str, own: str, other: str) -> list[str]:
    """Return the likely names of the `other` half of a NIfTI pair, if `file` has the suffix `own`."""
    if not (pair := re.fullmatch(rf"(.*\.)({own})(\.gz|\.bz2|\.zst|)", file, re.IGNORECASE | re.DOTALL)):
        return []
    stem, suffix, compression = pair.groups()
    same_case = suffix.translate(str.maketrans(own + own.upper(), other + other.upper()))
    return [
        stem + half + end for end in (compression, "", ".gz") for half in (same_case, other, other.upper())
    ]


def nrrd_lines(stream: IO[bytes]) -> list[bytes]:
    """Read the lines of a NRRD header, and leave the stream after the blank line that ends it."""
    lines = iter(lambda: stream.readline(MAX_NRRD_HEADER_BYTES - stream.tell()), b"")
    return list(takewhile(bytes.strip, lines))


def metaimage_fields(stream: IO[bytes]) -> dict[str, str]:
    """Read the fields of a MetaImage header, and leave the stream after ElementDataFile, which ends it."""
    fields: dict[str, str] = {}
    while "ElementDataFile" not in fields and (
        line := stream.readline(MAX_METAIMAGE_HEADER_BYTES - stream.tell())
    ):
        key, _, value = os.fsdecode(line).partition("=")
        fields[key.strip()] = value.strip()
    return fields
