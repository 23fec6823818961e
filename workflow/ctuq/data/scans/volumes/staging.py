"""Put a volume's files, from a folder or a zip, under plain names where any library can read them.

SimpleITK and nibabel cannot look into a zip, and SimpleITK aborts the process on a path that is not UTF-8.
"""

import posixpath
import re
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from ctuq.data.scans.frames import MAX_BYTES
from ctuq.data.scans.volumes.data_files import (
    HEADER_SUFFIX,
    MAX_METAIMAGE_HEADER_BYTES,
    Source,
    data_file,
    exists,
)
from ctuq.data.scans.zips import open_zip, split_member
from ctuq.io.storage import temporary_folder
from ctuq.io.unusable import Unusable

VOLUME_SUFFIX = re.compile(r"\.(mhd|mha|nrrd|nhdr|(?:nii|hdr)(?:\.gz|\.bz2|\.zst)?)$", re.IGNORECASE)


def pixel_file(root: Path, file: str) -> str:
    """The file, relative to `root`, that holds the pixels of a detached header. Empty for any other file."""
    if not HEADER_SUFFIX.search(file):
        return ""
    archive, member = split_member(root, file)
    if not archive:
        return data_file(root, file) if exists(root, file) else ""
    with open_zip(root / archive) as zipped:
        return (pixels := data_file(zipped, member)) and f"{archive}/{pixels}"


@contextmanager
def staged(root: Path, file: str) -> Iterator[tuple[Path, Path]]:
    """Temporary paths of the header and of the pixels, which are equal for a volume in one file.

    Files on disk are linked, and those in a zip are unpacked. The paths' suffixes are in lower case.
    """
    archive, member = split_member(root, file)
    with ExitStack() as stack:
        source = stack.enter_context(open_zip(root / archive)) if archive else root
        folder = stack.enter_context(temporary_folder())
        # Names from a zip are never used as paths, so nothing lands outside the folder.
        header = pixels = _place(source, member, folder / f"scan.{VOLUME_SUFFIX.findall(member)[0].lower()}")
        if name := data_file(source, member):
            if not exists(source, name):
                raise Unusable(f"missing data file: {posixpath.basename(name)}")
            compression = "".join(re.findall(r"\.(?:gz|bz2|zst)$", name.lower()))
            pixels = _place(source, name, folder / f"pixels{compression}")
        yield header, pixels


def _place(source: Source, name: str, target: Path) -> Path:
    if isinstance(source, Path):
        target.symlink_to((source / name).absolute())
        return target
    if source.getinfo(name).file_size > MAX_BYTES + MAX_METAIMAGE_HEADER_BYTES:
        raise Unusable(f"too large: the limit is {MAX_BYTES // 2**30} GiB a file")
    with source.open(name) as packed, target.open("wb") as copy:
        shutil.copyfileobj(packed, copy, 2**20)
    return target
