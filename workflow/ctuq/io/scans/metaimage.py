"""The text of a MetaImage header, for what SimpleITK does not tell: which file holds the pixels."""

import os
import posixpath
from typing import IO

MAX_HEADER_BYTES = 65536


def read_header(stream: IO[bytes]) -> dict[str, str]:
    """The fields up to ElementDataFile, which ends a header. The stream is left just after that line."""
    fields: dict[str, str] = {}
    while "ElementDataFile" not in fields and (line := stream.readline(MAX_HEADER_BYTES - stream.tell())):
        key, _, value = os.fsdecode(line).partition("=")
        fields[key.strip()] = value.strip()
    return fields


def data_file(file: str, header: dict[str, str]) -> str:
    """The path of the pixels, relative to the same root as `file`. Empty if they follow the header."""
    name = header.get("ElementDataFile", "LOCAL")
    if name.upper() == "LOCAL":
        return ""
    return posixpath.normpath(posixpath.join(posixpath.dirname(file), name))
