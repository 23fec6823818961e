"""One checked file in a download folder that several studies may share."""

from pathlib import Path

from filelock import AcquireReturnProxy, FileLock, Timeout

from ctuq.data.download.transfer import Transfer, file_md5, say
from ctuq.errors import InputError


def download(url: str, target: Path, *, size: int, md5: str, attempts: int = 8) -> None:
    """Leave at `target` a file of `size` bytes with this MD5, or raise InputError.

    Gives up after `attempts` tries in a row that get no further. What has arrived stays in a hidden file
    beside `target`, and the next call carries on from there. Processes may share a target.
    """
    try:
        if _is_finished(target, size, md5):  # before the lock, so that a read-only folder will do
            return
        target.parent.mkdir(parents=True, exist_ok=True)
        with _lock(target):
            if not _is_finished(target, size, md5):
                Transfer(url, target, size, md5, attempts).run()
    except OSError as error:
        raise InputError(
            f"{target} cannot be written or read: {error.strerror or error}. "
            "Put that right, or set download.folder to another folder."
        ) from error


def _is_finished(target: Path, size: int, md5: str) -> bool:
    if not target.exists():
        return False
    if target.stat().st_size != size or file_md5(target) != md5.lower():
        raise InputError(
            f"{target} exists, but is not the catalogue's file of {size} bytes with MD5 {md5}. "
            "Remove it to download it again, or set download.folder to another folder."
        )
    say(target, "already downloaded")
    return True


def _lock(target: Path) -> AcquireReturnProxy:
    lock = FileLock(target.with_name(f".{target.name}.lock"))
    try:
        return lock.acquire(blocking=False)
    except Timeout:
        say(target, "waiting for another run that is downloading it")
        return lock.acquire()
