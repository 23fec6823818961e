"""A study as one file: a zip of what `ctuq reconstruct` needs, with a list of the members' digests.

It is read by unpacking it into a temporary folder, which is then a study folder like any other.
"""

import atexit
import json
import re
import tempfile
import zipfile
import zlib
from pathlib import Path

from ctuq.errors import InputError
from ctuq.io.storage import file_digest
from ctuq.layout import SHIPPED

_MANIFEST, _KIND = "pack.json", "a packed ctuq study"
MOST_BYTES = 2**32
# Each part starts with a letter, so no member can leave the folder.
_MEMBER = re.compile(r"([a-z][\w-]*/){0,3}[a-z][\w-]*\.(json|csv|npz|pt)")
# By a file's size and time. Each folder is removed when Python exits.
_UNPACKED: dict[tuple[Path, int, int], tempfile.TemporaryDirectory[str]] = {}


def shipped(name: Path) -> Path | None:
    """The pack of this bare `name` that comes with ctuq."""
    return next((pack for pack in SHIPPED.glob("*.ctuq") if pack.stem == str(name)), None)


def located(path: Path) -> Path:
    """A folder or pack of the user's takes precedence over a shipped study of its name."""
    return path if path.is_dir() or is_pack(path) else shipped(path) or path


def is_pack(path: Path) -> bool:
    """Whether it starts as one does. It may still be damaged."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(30 + len(_MANIFEST))
    return start.startswith(b"PK") and start.endswith(_MANIFEST.encode())


def write_pack(folder: Path, path: Path) -> None:
    """The same files give the same bytes."""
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
    """A folder with the content of the pack `path`. Raises an InputError unless every byte is as it was."""
    if not is_pack(path):
        raise InputError(
            f"{path} is neither a study folder nor a file from `ctuq pack`, or it is damaged. "
            "Name the study first, and then the input."
        )
    key = path.resolve(), path.stat().st_size, path.stat().st_mtime_ns
    if key not in _UNPACKED:
        folder = tempfile.TemporaryDirectory(prefix="ctuq-study-")
        try:
            _unpack(path, Path(folder.name))
        except (
            zipfile.BadZipFile,
            zlib.error,
            EOFError,
            ValueError,
            KeyError,
            TypeError,
            RuntimeError,
        ) as error:
            folder.cleanup()
            raise InputError(f"{path} is damaged: {str(error)[:200]}. Copy it or pack it again.") from error
        atexit.register(folder.cleanup)
        _UNPACKED[key] = folder
    return Path(_UNPACKED[key].name)


def _unpack(path: Path, folder: Path) -> None:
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
            if file_digest(Path(archive.extract(name, folder))) != digests[name]:
                raise ValueError(f"{name} has changed")
