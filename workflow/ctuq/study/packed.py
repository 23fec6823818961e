"""A study as one file: a zip of what `ctuq reconstruct` needs, with a list of the members' digests.

It is read into memory, where its members have paths as those of a study folder do. So nothing of it is ever
left in a temporary folder.
"""

import errno
import json
import os
import re
import tempfile
import weakref
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from functools import lru_cache
from pathlib import Path, PosixPath
from typing import Any, ClassVar, Self

from ctuq.errors import InputError
from ctuq.io.storage import content_digest, file_digest
from ctuq.layout import SHIPPED

_MANIFEST, _KIND = "pack.json", "a packed ctuq study"
MOST_BYTES = 2**32
# Each part starts with a letter, so no member can leave the folder.
_MEMBER = re.compile(r"([a-z][\w-]*/){0,3}[a-z][\w-]*\.(json|csv|npz|pt)")


class _PackPath(PosixPath):
    """A path such as chest.ctuq/study.json, which any library can read.

    pathlib passes on a path's class and nothing else, so each pack has a subclass with its `members`' bytes.
    """

    members: ClassVar[Mapping[str, bytes]]

    def __fspath__(self) -> str:
        """Name a copy of the member in a file that no folder lists, and that lasts as long as this path."""
        if self.is_dir():
            return str(self)
        if (content := self.members.get(str(self))) is None:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(self))
        in_memory = hasattr(os, "memfd_create")
        copy = os.fdopen(os.memfd_create(self.name), "w+b") if in_memory else tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, copy.close)
        copy.write(content)
        copy.seek(0)
        return f"/dev/fd/{copy.fileno()}"

    def exists(self, **_: Any) -> bool:
        return self.is_file() or self.is_dir()

    def is_file(self, **_: Any) -> bool:
        return str(self) in self.members

    def is_dir(self, **_: Any) -> bool:
        return any(name.startswith(f"{self}/") for name in self.members)

    def glob(self, pattern: str, **_: Any) -> Iterator[Self]:  # type: ignore[override]
        """Yield the files that match a `pattern` without **."""
        inside = (path for path in map(type(self), self.members) if path.is_relative_to(self))
        depth = len(self.parts) + len(Path(pattern).parts)
        return (path for path in inside if len(path.parts) == depth and path.match(pattern))


def shipped(name: Path) -> Path | None:
    """Return the pack of this bare `name` that comes with ctuq."""
    return next((pack for pack in SHIPPED.glob("*.ctuq") if pack.stem == str(name)), None)


def located(path: Path) -> Path:
    """Return the user's folder or pack at `path` if there is one, and else the shipped study of that name."""
    return path if path.is_dir() or is_pack(path) else shipped(path) or path


def is_pack(path: Path) -> bool:
    """Tell whether the file starts as a pack does. It may still be damaged."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(30 + len(_MANIFEST))
    return start.startswith(b"PK") and start.endswith(_MANIFEST.encode())


def write_pack(folder: Path, path: Path) -> None:
    """Pack the files of `folder`. The same files give the same bytes."""
    files = {
        file.relative_to(folder).as_posix(): file for file in sorted(folder.rglob("*")) if file.is_file()
    }
    if (size := sum(file.stat().st_size for file in files.values())) > MOST_BYTES:
        raise InputError(
            f"The study takes {size / 2**30:.1f} GiB, and a pack at most {MOST_BYTES // 2**30}. "
            "Choose fewer methods with --method."
        )
    manifest = {"kind": _KIND, "digests": {name: file_digest(file) for name, file in files.items()}}
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_MANIFEST), json.dumps(manifest, indent=1), zipfile.ZIP_DEFLATED)
        for name, file in files.items():
            archive.writestr(zipfile.ZipInfo(name), file.read_bytes(), zipfile.ZIP_DEFLATED)


def unpacked(path: Path) -> Path:
    """Return the pack `path` as a folder to read. Raise an InputError unless every byte is as it was."""
    if not is_pack(path):
        raise InputError(
            f"{path} is neither a study folder nor a file from `ctuq pack`, or it is damaged. "
            "Name the study first, and then the input."
        )
    try:
        return _as_folder(path.resolve(), path.stat().st_size, path.stat().st_mtime_ns)
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, KeyError, TypeError, RuntimeError) as error:
        raise InputError(f"{path} is damaged: {str(error)[:200]}. Copy it or pack it again.") from error


@lru_cache(maxsize=2)
def _as_folder(path: Path, *_size_and_time: int) -> Path:
    members = {str(path / name): content for name, content in _read(path)}
    return type("PackPath", (_PackPath,), {"members": members})(path)


def _read(path: Path) -> Iterator[tuple[str, bytes]]:
    with zipfile.ZipFile(path) as archive:
        members = archive.infolist()
        if sum(member.file_size for member in members) > MOST_BYTES + 2**20:
            raise ValueError(f"it would unpack to more than {MOST_BYTES // 2**30} GiB")
        if any(one.compress_type != zipfile.ZIP_DEFLATED or one.header_offset < 0 for one in members):
            raise ValueError("its list of members is wrong")
        digests = json.loads(archive.read(_MANIFEST))["digests"]
        if sorted(archive.namelist()) != sorted([_MANIFEST, *digests]):
            raise ValueError("its members are not those that it lists")
        for name in digests:
            if not _MEMBER.fullmatch(name):
                raise ValueError(f"{name!r} is no file of a study")
            if content_digest(content := archive.read(name)) != digests[name]:
                raise ValueError(f"{name} has changed")
            yield name, content
