"""How `run`, `score`, `reconstruct` and `calibrate` own the folder that they write to.

One command at a time holds the folder's lock. A manifest, COMMAND.json, lists the files that the command
wrote, and only those are ever replaced or removed. One that was edited since is moved to kept/ instead.
"""

import os
import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path, PurePosixPath
from typing import Any

from filelock import lock_descriptor

from ctuq.errors import InputError
from ctuq.io.full_disk import writing_to
from ctuq.io.storage import file_digest, is_unchanged, read_json, write_json


class OutputFolder:
    """The folder `path` as `ctuq COMMAND` sees it. `inputs` are the user's files, which must survive."""

    def __init__(self, path: Path, command: str, inputs: Iterable[Path] = ()) -> None:
        if path.exists() and not path.is_dir():
            raise InputError(f"{path} is a file. Give a folder for --out.")
        self.path, self._command = path.resolve(), f"ctuq {command}"
        self.inputs = {file.resolve() for file in inputs}
        self._manifest = self.path / f"{command}.json"
        self._work = self.path / f".ctuq-{command}"
        self.stage, self.scratch = self._work / "stage", self._work / "scratch"

    def manifest(self) -> dict[str, Any]:
        """Return the manifest, whose `files` lie in the folder, or {} if the command has not been here."""
        with suppress(OSError, ValueError, KeyError, TypeError):
            manifest = read_json(self._manifest)
            if manifest["command"] == self._command:
                names = map(PurePosixPath, manifest["files"])
                inside = [str(name) for name in names if not name.is_absolute() and ".." not in name.parts]
                return manifest | {"files": inside}
        return {}

    def earlier(self) -> set[Path]:
        """Return the files of the last run, with its manifest."""
        manifest = self.manifest()
        return {self._manifest, *(self.path / name for name in manifest["files"])} if manifest else set()

    def check(self, names: Iterable[str], own: Iterable[str] = ()) -> None:
        """Refuse to write `names` if one is an input, or exists and is neither in the manifest nor `own`."""
        ours = self.earlier() | {self.path / name for name in own}
        ours |= {folder for file in ours for folder in file.parents}
        paths = [self._manifest, *(self.path / name for name in names)]
        self._protect_inputs(paths)
        folders = {folder for path in paths for folder in path.parents if folder.is_relative_to(self.path)}
        for path in [*paths, *(folder for folder in folders if not folder.is_dir())]:
            if os.path.lexists(path) and path not in ours:
                raise InputError(
                    f"{path} is in the way, and `{self._command}` did not write it. "
                    "Move it, or give another --out."
                )

    def _protect_inputs(self, doomed: Iterable[Path]) -> None:
        holding_inputs = self.inputs.union(*(file.parents for file in self.inputs))
        for path in doomed:
            if holding_inputs and path.exists() and path.resolve() in holding_inputs:
                raise InputError(
                    f"{path} is, or holds, an input, and `{self._command}` would replace it. "
                    "Copy the input elsewhere, or give another --out."
                )

    @contextmanager
    def locked(self) -> Iterator[int]:
        """Hold the folder, and yield the lock's descriptor. The kernel frees it however the process ends."""
        new, path = not self.path.exists(), self.path / ".ctuq.lock"
        with writing_to(self.path):
            self.path.mkdir(parents=True, exist_ok=True)
        with writing_to(self.path), path.open("a") as lock:
            locked = lock_descriptor(lock.fileno(), blocking=False)
            # A holder removes the file as it leaves, and a lock on a removed file keeps nobody out.
            if not (locked and _still_names(path, lock.fileno())):
                raise self.in_use()
            try:
                yield lock.fileno()
            finally:
                path.unlink(missing_ok=True)
                if new and not any(self.path.iterdir()):
                    self.path.rmdir()

    def in_use(self) -> InputError:
        return InputError(f"Another run is at work in {self.path}. Wait for it, or give another --out.")

    def record(self, names: Iterable[str], **facts: Any) -> None:
        """Write the manifest. A file is listed before it is written, so that a killed run knows its own."""
        write_json(self._manifest, {"command": self._command, **facts, "files": list(names)})

    def keep_edited(self, names: Iterable[str], digests: Mapping[str, str]) -> None:
        """Move to kept/N/ each of `names` that no longer has its digest. Those without one stay."""
        for name in names:
            path = self.path / name
            if name in digests and path.exists() and not is_unchanged(path, digests[name]):
                places = (self.path / "kept" / str(number) / name for number in count(1))
                kept = next(place for place in places if not os.path.lexists(place))
                kept.parent.mkdir(parents=True, exist_ok=True)
                path.rename(kept)
                print(f"{path} may hold changes of yours, so it is kept as {kept}.", flush=True)

    @contextmanager
    def staging(self, resumable: bool) -> Iterator[None]:
        """Hold the folder while results go to `stage`. If `resumable`, `scratch` outlives a failure."""
        with self.locked():
            shutil.rmtree(self.stage if resumable else self._work, ignore_errors=True)
            for partial in self.path.glob(f".partial-*-{self._manifest.name}"):  # left by a killed run
                partial.unlink()
            self.stage.mkdir(parents=True)
            self.scratch.mkdir(exist_ok=True)
            try:
                with writing_to(self.path):  # before the stage is removed, while the disk is still full
                    yield
                resumable = False
            finally:
                shutil.rmtree(self.stage if resumable else self._work, ignore_errors=True)

    def publish(self, facts: Mapping[str, Any], marker: str) -> None:
        """Put the stage in the place of the last run's files.

        The file `marker` is deleted first and written last, so a folder that holds it is complete.
        """
        staged = (path.relative_to(self.stage).as_posix() for path in self.stage.rglob("*") if path.is_file())
        names, last_run = sorted(staged, key=lambda name: (name == marker, name)), self.manifest()
        old = sorted(last_run.get("files", []), key=lambda name: name != marker)
        self.check(names)
        self._protect_inputs(self.path / name for name in old)
        self.keep_edited(old, last_run.get("digests", {}))
        self.record([*old, *names], complete=False)
        self._remove(old)
        digests = {name: file_digest(self.stage / name) for name in names}
        for name in names:
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.stage / name).replace(self.path / name)
        self.record(names, complete=True, **facts, digests=digests)

    def _remove(self, names: Collection[str]) -> None:
        for name in names:
            (self.path / name).unlink(missing_ok=True)
        for folder in sorted({up for name in names for up in PurePosixPath(name).parents[:-1]}, reverse=True):
            with suppress(OSError):  # it holds the user's own files
                (self.path / folder).rmdir()


def _still_names(path: Path, descriptor: int) -> bool:
    try:
        return os.path.samestat(os.fstat(descriptor), path.stat())
    except FileNotFoundError:
        return False
