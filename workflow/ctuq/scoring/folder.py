"""The folder of results: filled out of sight, and put in place only when it is complete."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ctuq.errors import InputError
from ctuq.storage import read_json, write_json

MANIFEST = "score.json"
_PARTS = ("tables", "summary", "figures", "maps")


@contextmanager
def staging(out: Path) -> Iterator[Path]:
    """A hidden folder inside `out`. A run that fails leaves `out` as it was."""
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file. Give a folder for --out.")
    if not _earlier_files(out):
        for name in (MANIFEST, "study.json", *_PARTS):
            if (out / name).exists():
                raise InputError(f"{out} holds {name}, which `ctuq score` did not write. Give another --out.")
    new = not out.exists()
    out.mkdir(parents=True, exist_ok=True)
    try:
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=out) as stage:
            yield Path(stage)
    finally:
        if new:
            with suppress(OSError):  # it holds the results
                out.rmdir()


def publish(stage: Path, out: Path, facts: Mapping[str, Any]) -> None:
    """Earlier results go first, so that the files of two runs never stand side by side."""
    earlier = _earlier_files(out)
    for name in _files(out):
        if name in earlier:
            (out / name).unlink()
    names = _files(stage)
    write_json(out / MANIFEST, {**facts, "files": names})
    for name in names:
        (out / name).parent.mkdir(exist_ok=True)
        (stage / name).replace(out / name)


def _files(folder: Path) -> list[str]:
    return [f"{part}/{path.name}" for part in _PARTS for path in sorted((folder / part).glob("*"))]


def _earlier_files(out: Path) -> set[str]:
    with suppress(OSError, ValueError, KeyError, TypeError):
        return set(read_json(out / MANIFEST)["files"])
    return set()
