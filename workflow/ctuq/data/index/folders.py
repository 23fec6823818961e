"""List the files of a data folder, divide them among jobs, and hash their content.

The Snakefile imports this module, so it uses the standard library only.
"""

import hashlib
import json
import os
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from ctuq.data.scans.volumes.files import data_file
from ctuq.errors import InputError
from ctuq.io.storage import read_json, write_json

_LUNA16_ARCHIVE = re.compile(r"(?:^|/)subset(\d+)\.zip$")
# A header and its data file go to one job.
_PAIR_SUFFIX = re.compile(r"\.(mhd|nhdr|hdr|raw|zraw|img)(\.gz|\.bz2|\.zst)?$", re.IGNORECASE)
_LONG_READ_BYTES = 2e9


def list_files(root: Path) -> list[str]:
    """Return the sorted relative paths of the files under `root`, following links, without hidden ones."""
    if not root.exists():
        raise InputError(f"The data folder {root} does not exist. Check the path.")
    if not root.is_dir():
        raise InputError(f"{root} is a file. Give the folder that holds the scans.")
    if not os.access(root, os.R_OK | os.X_OK):
        raise InputError(f"The data folder {root} cannot be read. Check its permissions.")
    files = sorted(path.relative_to(root).as_posix() for path in _walk(root, set()))
    if not files:
        raise InputError(f"The data folder {root} holds no files. Give the folder that holds the scans.")
    return files


def _walk(folder: Path, visited: set[Path]) -> Iterator[Path]:
    if folder.resolve() in visited:
        return
    visited.add(folder.resolve())
    try:
        # File browsers, snapshots and unfinished downloads use hidden names, and must not restart a study.
        entries = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
        folders = {path for path in entries if path.is_dir()}
    except OSError:
        yield folder  # so that the index reports it
        return
    for path in entries:
        yield from _walk(path, visited) if path in folders else [path]


def shard_files(files: Sequence[str], shard: int, shards: int) -> list[str]:
    """Return the files of job `shard` out of `shards`. Adding a file never moves another to a new job."""
    return [file for file in files if _shard_key(file) % shards == shard]


def _shard_key(file: str) -> int:
    # LUNA16's ten large archives go by number: by hash, one job would often get three and another none.
    if archive := _LUNA16_ARCHIVE.search(file):
        return int(archive[1])
    return int.from_bytes(hashlib.sha256(os.fsencode(_PAIR_SUFFIX.sub("", file))).digest()[:8])


def fingerprint(root: Path, files: Sequence[str], cache: Path) -> str:
    """Hash the names and content of `files`, regardless of where `root` is and when they were written.

    `cache` remembers each file's digest by its size, times and inode. Several calls may share one.
    """
    known: dict[str, list[str]] = {}
    with suppress(OSError, ValueError):
        known = read_json(cache)
    before = dict(known)
    names = sorted({*files, *_data_files(root, files)})
    _announce_long_read(root / name for name in names if str((root / name).absolute()) not in known)
    digests = [(name, _cached_digest(root / name, known)) for name in names]
    if known != before:
        with suppress(OSError):  # a read-only study is slower to check, but still usable
            write_json(cache, known)
    return hashlib.sha256(json.dumps(digests).encode()).hexdigest()[:32]


def _announce_long_read(paths: Iterable[Path]) -> None:
    size = 0
    for path in paths:
        with suppress(OSError, ValueError):
            if path.suffix.lower() != ".zip":
                size += path.stat().st_size
    if size > _LONG_READ_BYTES:
        print(f"Reading {size / 1e9:.1f} GB of scans once, to notice later changes.", flush=True)


def _data_files(root: Path, files: Sequence[str]) -> Iterator[str]:
    """Yield the data files that headers name, which count even if they are not among `files`."""
    for file in files:
        with suppress(OSError):
            if name := data_file(root, file):
                yield name


def _cached_digest(path: Path, known: dict[str, list[str]]) -> str:
    try:
        if not path.is_file():
            return "unreadable"
        stat = path.stat()
        stamp = f"{stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns} {stat.st_ino}"
        key = str(path.absolute())
        if known.get(key, [""])[0] != stamp:
            known[key] = [stamp, _digest(path)]
        return known[key][1]
    except (OSError, ValueError):
        return "unreadable"


def _digest(path: Path) -> str:
    if path.suffix.lower() == ".zip":
        with suppress(zipfile.BadZipFile, NotImplementedError, zlib.error), zipfile.ZipFile(path) as archive:
            members = sorted((info.filename, info.file_size, info.CRC) for info in archive.infolist())
            return hashlib.sha256(json.dumps(members).encode()).hexdigest()
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
