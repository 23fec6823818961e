"""Put one volume, alone and under a plain name, where SimpleITK can read it.

SimpleITK cannot look into a zip, aborts the process on a path that is not UTF-8, and takes the pixels of
a.nii.gz from a.nii if both exist.
"""

import os
import re
import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from ctuq.data.frames import MAX_BYTES, Unusable
from ctuq.data.metaimage import MAX_HEADER_BYTES, data_file, read_header
from ctuq.data.zips import open_zip, split_member

VOLUME_SUFFIX = re.compile(r"\.(mhd|mha|nii|nii\.gz)$", re.IGNORECASE)


def is_metaimage(path: Path) -> bool:
    return path.suffix.lower() in (".mhd", ".mha")


@contextmanager
def staged(root: Path, file: str) -> Iterator[Path]:
    """A temporary path for `file`. Files on disk are linked, and those in a zip are unpacked."""
    archive, member = split_member(root, file)
    with ExitStack() as stack:
        source = stack.enter_context(open_zip(root / archive)) if archive else root
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="ctuq-")))
        yield _stage(source, member, folder)


def _stage(source: Path | zipfile.ZipFile, name: str, folder: Path) -> Path:
    # Names from a zip are never used as paths, so nothing lands outside the folder.
    target = folder / f"scan.{VOLUME_SUFFIX.findall(name)[0].lower()}"
    if not is_metaimage(target):
        return _place(source, name, target)
    with (source / name).open("rb") if isinstance(source, Path) else source.open(name) as stream:
        header = read_header(stream)
    if not (pixels := data_file(name, header)):
        return _place(source, name, target)
    if not ((source / pixels).is_file() if isinstance(source, Path) else pixels in source.namelist()):
        raise Unusable(f"missing data file: {header['ElementDataFile']}")
    header["ElementDataFile"] = _place(source, pixels, folder / "scan.raw").name
    target.write_bytes(os.fsencode("".join(f"{key} = {value}\n" for key, value in header.items() if key)))
    return target


def _place(source: Path | zipfile.ZipFile, name: str, target: Path) -> Path:
    if isinstance(source, Path):
        target.symlink_to((source / name).absolute())
        return target
    if source.getinfo(name).file_size > MAX_BYTES + MAX_HEADER_BYTES:
        raise Unusable(f"too large: the limit is {MAX_BYTES // 2**30} GiB a file")
    with source.open(name) as packed, target.open("wb") as copy:
        shutil.copyfileobj(packed, copy, 2**20)
    return target
