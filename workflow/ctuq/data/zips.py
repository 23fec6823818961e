"""Members of zip archives, which are named as if the zip were a folder: subset0.zip/subset0/UID.mhd."""

import re
import zipfile
from pathlib import Path

from ctuq.data.frames import Unusable


def split_member(root: Path, file: str) -> tuple[str, str]:
    """The zip that holds `file`, and its name in there. For a file on disk, the first is empty."""
    for match in re.finditer(r"\.zip/", file, re.IGNORECASE):
        if (root / file[: match.end() - 1]).is_file():
            return file[: match.end() - 1], file[match.end() :]
    return "", file


def open_zip(path: Path) -> zipfile.ZipFile:
    try:
        return zipfile.ZipFile(path)
    except zipfile.BadZipFile:
        raise Unusable("truncated or damaged: not a complete zip") from None


def list_members(path: Path) -> list[str]:
    """The files in a zip. As in a folder, hidden names are left out."""
    with open_zip(path) as archive:
        names = {info.filename for info in archive.infolist() if not info.is_dir()}
    return sorted(name for name in names if not re.search(r"(^|/)\.[^./]", name))
