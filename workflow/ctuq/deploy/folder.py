"""The folder given as --out. Results are made out of sight and put in place when all are complete.

A manifest lists the files that a run wrote. Only those are ever replaced or removed.
"""

import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import Any

from filelock import FileLock, Timeout

from ctuq.errors import InputError
from ctuq.storage import read_json, write_json


class OutFolder:
    """While `working`, results go to `stage`. `slices` outlives an interruption, and holds finished work."""

    def __init__(self, path: Path, command: str) -> None:
        if path.exists() and not path.is_dir():
            raise InputError(f"{path} is a file. Give a folder for --out.")
        self.path, self._command = path.resolve(), f"ctuq {command}"
        self._manifest = self.path / f"{command}.json"
        self._work = self.path / f".ctuq-{command}"
        self.stage, self.slices = self._work / "stage", self._work / "slices"

    def earlier(self) -> set[Path]:
        """The files of the last run, with its manifest."""
        with suppress(OSError, ValueError, KeyError, TypeError):
            manifest = read_json(self._manifest)
            names = map(PurePosixPath, manifest["files"])
            inside = [name for name in names if not name.is_absolute() and ".." not in name.parts]
            if manifest["command"] == self._command:
                return {self._manifest, *(self.path / name for name in inside)}
        return set()

    def claim(self, names: Iterable[str]) -> None:
        """Refuse if a file or folder of these `names` is there and is not the last run's."""
        earlier = self.earlier()
        ours = earlier.union(*(file.parents for file in earlier))
        for path in [self._manifest, *(self.path / name for name in names)]:
            if os.path.lexists(path) and path not in ours:
                raise InputError(
                    f"{path} is in the way, and `{self._command}` did not write it. "
                    "Move it, or give another --out."
                )

    @contextmanager
    def working(self) -> Iterator[None]:
        self.slices.mkdir(parents=True, exist_ok=True)
        try:
            held = FileLock(self._work / "lock").acquire(blocking=False)
        except Timeout as error:
            raise InputError(
                f"Another run is at work in {self.path}. Wait for it, or give another --out."
            ) from error
        with held:
            shutil.rmtree(self.stage, ignore_errors=True)
            self.stage.mkdir()
            yield
            shutil.rmtree(self.stage)
            shutil.rmtree(self.slices)
        shutil.rmtree(self._work, ignore_errors=True)

    def publish(self, facts: Mapping[str, Any], last: str) -> None:
        """Move the stage into place. The file `last` goes first and comes last: it marks a whole result."""
        staged = (path.relative_to(self.stage).as_posix() for path in self.stage.rglob("*") if path.is_file())
        names = sorted(staged, key=lambda name: (name == last, name))
        self.claim(names)
        old = sorted(file.relative_to(self.path).as_posix() for file in self.earlier() - {self._manifest})
        # If this is cut short, the next run must know both sets of files as its own.
        write_json(self._manifest, {"command": self._command, "complete": False, "files": [*old, *names]})
        for name in sorted(old, key=lambda name: name != last):
            (self.path / name).unlink(missing_ok=True)
        for folder in sorted({up for name in old for up in PurePosixPath(name).parents[:-1]}, reverse=True):
            with suppress(OSError):  # it holds the user's own files
                (self.path / folder).rmdir()
        for name in names:
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.stage / name).replace(self.path / name)
        write_json(self._manifest, {"command": self._command, "complete": True, **facts, "files": names})
