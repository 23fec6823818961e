"""Read files on disk and in zips, which are named as if the zip were a folder: subset0.zip/UID.mhd.

The Snakefile imports this module, so it uses the standard library only.
"""

import os
import posixpath
import re
import zipfile
from functools import lru_cache
from itertools import count
from pathlib import Path
from typing import IO

from ctuq.io.unusable import Unusable

# CT compresses 2 to 10-fold. Content is refused if it exceeds both this ratio and this size.
MAX_RATIO = 100
ANY_RATIO_BYTES = 128 * 2**20
# The last suffix with that of its compression, or else the end of a name.
_SUFFIX = re.compile(r"(\.[a-z]+)?(\.gz|\.bz2|\.zst)?\Z", re.IGNORECASE)


class Zip(zipfile.ZipFile):
    """A zip in which each file has a name of its own: a second IM1 is IM1#2, and a second ct.nii ct#2.nii.

    Exports that drop their folders store many files under one name, of which `ZipFile` finds only the last.
    """

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._namesakes: dict[str, list[str]] = {}
        for info in self.infolist():
            namesakes = self._namesakes.setdefault(info.filename, [])
            if namesakes and not info.is_dir():
                names = (
                    _SUFFIX.sub(rf"#{n}\g<0>", info.filename, count=1) for n in count(len(namesakes) + 1)
                )
                info.filename = next(name for name in names if name not in self.NameToInfo)
            namesakes.append(info.filename)
            self.NameToInfo[info.filename] = info

    def named_by(self, header: str, name: str) -> str:
        """Return the member that `header` means by `name`. Where both names repeat, they pair up in order."""
        if len(candidates := self._namesakes.get(name, [])) < 2:
            return name
        headers = next(names for names in self._namesakes.values() if header in names)
        if len(headers) != len(candidates):
            raise Unusable(
                f"cannot be read: the zip holds {len(candidates)} files named {posixpath.basename(name)}, "
                "and any may hold this header's pixels. Make the zip again, with its folders"
            )
        return candidates[headers.index(header)]


def find_member(root: Path, file: str) -> tuple[Zip | None, str]:
    """Return the open zip that holds `file`, and its name in there. For a file on disk, the zip is None."""
    for match in re.finditer(r"\.zip/", file, re.IGNORECASE):
        if (path := root / file[: match.end() - 1]).is_file():
            stat = path.stat()
            archive = _cached_zip(path.absolute(), stat.st_ino, stat.st_size, stat.st_ctime_ns)
            return archive, file[match.end() :]
    return None, file


def exists(root: Path, file: str) -> bool:
    """Tell whether `file` is a file on disk or in a zip."""
    archive, member = find_member(root, file)
    if archive:
        return member in archive.NameToInfo
    return os.path.isfile(root / file)  # noqa: PTH113 (never raises)


def open_zip(path: Path) -> Zip:
    try:
        return Zip(path)
    except zipfile.BadZipFile:
        raise Unusable("truncated or damaged: not a complete zip") from None


def list_members(path: Path) -> list[str]:
    """Return the files in a zip. As in a folder, hidden names are left out."""
    with open_zip(path) as archive:
        members = [info for info in archive.infolist() if not info.is_dir()]
    check_unpacked_size(path.stat().st_size, sum(info.file_size for info in members))
    return sorted(info.filename for info in members if not re.search(r"(^|/)\.[^./]", info.filename))


def unpacked_limit(packed_bytes: int) -> int:
    return max(ANY_RATIO_BYTES, MAX_RATIO * packed_bytes)


def check_unpacked_size(packed_bytes: int, unpacked_bytes: int) -> None:
    if unpacked_bytes > unpacked_limit(packed_bytes):
        raise Unusable(
            f"too large: it unpacks to over {ANY_RATIO_BYTES // 2**20} MiB and over {MAX_RATIO} times "
            "its size. If it does hold scans, unpack it first"
        )


def open_file(root: Path, file: str) -> tuple[IO[bytes], int]:
    """Open a file on disk or in a zip, and return its size too. Read no more: a zip may understate it."""
    archive, member = find_member(root, file)
    if not archive:
        return (root / file).open("rb"), (root / file).stat().st_size
    info = archive.getinfo(member)
    if info.flag_bits & 1:
        raise Unusable("cannot be read: the zip has a password. Unpack it first")
    check_unpacked_size(info.compress_size, info.file_size)
    try:
        return archive.open(info), info.file_size
    except NotImplementedError:  # such as Deflate64, which Windows uses for large files
        raise Unusable("cannot be read: the zip's compression is not Deflate. Unpack it first") from None


@lru_cache(maxsize=1)
def _cached_zip(path: Path, *version: int) -> Zip:
    """Keep the last zip open, since reading its list of files for each of thousands is slow."""
    return open_zip(path)
