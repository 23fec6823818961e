"""Files on disk: atomic writes, JSON, digests, and paths as users type them."""

import hashlib
import json
import os
import shutil
import subprocess
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ctuq.errors import InputError
from ctuq.io.full_disk import writing_to

# Larger files are arrays and weights, which nobody edits in place, and which are slow to read.
_EDITABLE_BYTES = 2**24
_NAME_BYTES = 255
# Waits for the end of its input, which comes however the process that holds the pipe ends. The second try is
# for a child of that process that was still writing.
_REMOVE_AFTERWARDS = 'trap "" HUP INT TERM; read -r _; rm -rf -- "$1" || { sleep 2; rm -rf -- "$1"; }'


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a temporary name with the same suffixes, and move it to `path` once the block succeeds."""
    partial = path.with_name(f".partial-{uuid.uuid4().hex[:8]}-{path.name}")
    with writing_to(path.parent):
        path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with writing_to(path.parent):
            yield partial
            with partial.open("rb") as written:
                os.fsync(written.fileno())
            partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def temporary_folder() -> Iterator[Path]:
    """Yield a new folder in the system's temporary one. It is removed even if this process is killed."""
    folder = Path(tempfile.gettempdir(), f"ctuq-{uuid.uuid4().hex}").resolve()
    command = ["/bin/sh", "-c", _REMOVE_AFTERWARDS, "sh", str(folder)]
    quiet: dict[str, Any] = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, env={"PATH": os.defpath}, start_new_session=True, **quiet
    ) as guard:
        try:
            with writing_to(folder.parent):
                folder.mkdir(mode=0o700)
                yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)
            guard.kill()  # a forked copy of this process would keep the pipe open


def write_text(path: Path, text: str) -> None:
    with atomic(path) as partial:
        partial.write_text(text, encoding="utf-8")


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=1) + "\n")


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def file_digest(path: Path) -> str:
    """Return SIZE:HASH of a file, or :HASH of the visible files in a folder, following links."""
    if path.is_dir():
        found = (Path(folder, name) for folder, _, names in os.walk(path, followlinks=True) for name in names)
        files = sorted(file for file in found if file.name[0] != "." and file.is_file())
        listing = [(file.relative_to(path).as_posix(), file_digest(file)) for file in files]
        return ":" + hashlib.sha1(json.dumps(listing).encode()).hexdigest()
    with path.open("rb") as file:
        return f"{path.stat().st_size}:{hashlib.file_digest(file, 'sha1').hexdigest()}"


def content_digest(content: bytes) -> str:
    """Return the `file_digest` of a file with this `content`."""
    return f"{len(content)}:{hashlib.sha1(content).hexdigest()}"


def is_unchanged(path: Path, digest: str) -> bool:
    """Tell whether `path` still has this `file_digest`. A large file is judged by its size."""
    if path.is_file() and (size := path.stat().st_size) > _EDITABLE_BYTES:
        return digest.startswith(f"{size}:")
    return file_digest(path) == digest


def user_path(path: str | os.PathLike[str]) -> Path:
    """Return `path` with ~ expanded. Raises an InputError if no file can have that name."""
    try:
        expanded = Path(path).expanduser()
        expanded.resolve().exists()
        # Inside a folder that does not exist yet, the system does not look at a name's length.
        if any(len(os.fsencode(name)) > _NAME_BYTES for name in expanded.parts):
            raise ValueError("File name too long")
    except (RuntimeError, ValueError, OSError) as error:
        cause = str(getattr(error, "strerror", None) or error).rstrip(".")
        raise InputError(f"{os.fspath(path)[:200]!r} cannot be a path: {cause}. Correct it.") from error
    return expanded
