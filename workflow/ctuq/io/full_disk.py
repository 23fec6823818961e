"""Say which disk is full. The error of a failed write names no file, so the code that writes adds one."""

import errno
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ctuq.errors import InputError

NO_ROOM = (errno.ENOSPC, errno.EDQUOT)


class DiskFull(OSError):
    """Raised as `DiskFull(errno, strerror, folder)`, for a disk or a quota that has no room left."""

    def __str__(self) -> str:
        folder, disk = Path(self.filename), _mount_point(Path(self.filename))
        cause = f"The disk {disk} is full"
        if self.errno == errno.EDQUOT:
            cause = f"Your quota on the disk {disk} is used up"
        other = "set TMPDIR to" if folder == Path(tempfile.gettempdir()).resolve() else "choose"
        return (
            f"{cause}, so nothing more can be written to {folder}. "
            f"Free some space there, or {other} a folder on another disk."
        )


@contextmanager
def writing_to(folder: Path) -> Iterator[None]:
    """Turn a lack of room into a DiskFull that names `folder`, unless it is known to be about another."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        cause = _lack_of_room(error)
        # numpy and shutil report a failed write without its errno.
        if cause is None and isinstance(error, OSError) and error.errno is None:
            cause = _try_writing(folder)
        if cause is None:
            raise
        raise _disk_full(cause.errno, cause.filename2 or cause.filename, folder) from error


def reported_in(output: str, folder: Path) -> DiskFull | None:
    """Return the lack of room, if any, that is in the `output` of a program that writes to `folder`."""
    for number in NO_ROOM:
        if found := re.search(rf"{re.escape(os.strerror(number))}(?:: '(/[^']*)')?", output):
            return _disk_full(number, found[1], folder)
    return None


def _disk_full(number: int | None, named: object, folder: Path) -> DiskFull:
    """Return the error for the path `named`, or for `folder` if that holds it: it may be temporary."""
    folder = folder.resolve()
    if isinstance(named, str | Path):
        path = Path(named).resolve()
        if not path.is_relative_to(folder) or _mount_point(path) != _mount_point(folder):
            folder = path
    return DiskFull(number, os.strerror(number or errno.ENOSPC), str(folder))


def _lack_of_room(error: BaseException | None) -> OSError | None:
    """Find a full disk among the causes of `error`, since torch and pydicom wrap it in their own errors."""
    causes = []
    while error:
        if isinstance(error, OSError) and error.errno in NO_ROOM:
            causes.append(error)
        error = error.__cause__ or error.__context__
    return max(causes, key=lambda cause: isinstance(cause, DiskFull), default=None)


def _try_writing(folder: Path) -> OSError | None:
    try:
        with tempfile.TemporaryFile(dir=folder) as file:
            file.write(bytes(2**16))
    except OSError as error:
        return _lack_of_room(error)
    return None


def _mount_point(path: Path) -> Path:
    return next((place for place in (path, *path.parents) if os.path.ismount(place)), path)
