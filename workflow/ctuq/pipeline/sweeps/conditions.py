"""Run a study for each condition. Two that have work in common never run at once, so it is done once."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

from ctuq.errors import PREFIX, InputError
from ctuq.pipeline.orphans import as_parent
from ctuq.pipeline.request import Request
from ctuq.pipeline.schedule import Run
from ctuq.pipeline.sweeps.sharing import job_keys, take_over

# So many studies run at once, at most. Each of them runs its own jobs side by side as well.
_ON_A_CLUSTER, _ON_ONE_MACHINE = 8, 2


@dataclass
class Condition:
    """The study of `request`, which is that of the user's command line with the settings `changes`."""

    title: str
    changes: Mapping[str, Any]
    request: Request
    # The keys of all the jobs of the present targets, and of those among them that it runs itself.
    keys: dict[str, str] = field(default_factory=dict)
    running: set[str] = field(default_factory=set)


def announce(conditions: Sequence[Condition], targets: Sequence[str]) -> None:
    """Print how many of each condition's jobs are neither done nor shared with an earlier condition."""
    seen: set[str] = set()
    for one in conditions:
        with Run(one.request, targets, dry_run=True) as run:
            keys = job_keys(run.listing)
            due = [name for name in run.review().due if keys[name] not in seen]
        seen |= {*keys.values()}
        print(f"{one.title}: at most {_work(due)} to run, of {len(keys):,} jobs.")


def _work(due: Collection[str]) -> str:
    trainings = sum(name.startswith("train/") for name in due)
    counts = {"training": trainings, "other job": len(due) - trainings}
    return " and ".join(f"{count:,} {what}{'' if count == 1 else 's'}" for what, count in counts.items())


def run_conditions(
    conditions: Sequence[Condition],
    command: Sequence[str],
    targets: Sequence[str],
    flags: Sequence[str],
    main: Path,
) -> None:
    """Run `ctuq run COMMAND` for each condition. The study in `main` shares its work with them too."""
    request = conditions[0].request
    cores = len(os.sched_getaffinity(0)) // request.settings.compute.threads
    at_once = _ON_A_CLUSTER if request.slurm else max(min(cores, _ON_ONE_MACHINE), 1)
    # All share the first jobs, so without a round for the data each would wait for the whole of the first.
    if at_once > 1 and not request.redraw and targets != ["data"]:
        _Round(conditions, command, ["data"], flags, main).run(at_once)
    _Round(conditions, command, targets, flags, main).run(at_once)


class _Round(ExitStack):
    """Brings every condition to `targets`, each in a process of its own."""

    def __init__(
        self,
        conditions: Sequence[Condition],
        command: Sequence[str],
        targets: Sequence[str],
        flags: Sequence[str],
        main: Path,
    ) -> None:
        super().__init__()
        self._waiting, self._command, self._targets, self._flags = [*conditions], command, targets, flags
        self._main, self._total = main, len(conditions)
        self._running: list[tuple[Condition, subprocess.Popen[bytes], IO[bytes]]] = []
        for one in conditions:
            one.keys = {}

    def run(self, at_once: int) -> None:
        with self:
            earlier_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
            self.callback(signal.signal, signal.SIGTERM, earlier_handler)
            self.callback(self._stop)
            while self._waiting or self._running:
                busy = set[str]().union(*(one.running for one, *_ in self._running))
                free = (one for one in self._waiting if busy.isdisjoint(one.keys.values()))
                if len(self._running) < at_once and (one := next(free, None)):
                    self._start(one, busy)
                else:
                    self._collect()

    def _start(self, one: Condition, busy: set[str]) -> None:
        """Start a condition, unless it shares a job with a running one, or has nothing to do."""
        study = one.request.study
        with Run(one.request, self._targets, dry_run=False) as run:
            one.keys = job_keys(run.listing)
            if not one.request.locked:
                raise run.folder.in_use()
            if not busy.isdisjoint(one.keys.values()):
                return
            others = [self._main, *(path for path in sorted(study.parent.iterdir()) if path != study)]
            due = take_over(run, [] if one.request.redraw else others)
        one.running = {one.keys[name] for name in due}
        self._waiting.remove(one)
        place = f"{' '.join(self._targets)}, {self._total - len(self._waiting)} of {self._total}"
        print(f"{one.title} ({place}): {_work(due)} to run, in {study}", flush=True)
        if one.running:
            changes = [f"--set={key}={json.dumps(value)}" for key, value in one.changes.items()]
            words = [*self._command, *self._targets, *changes, f"--out={study}", "--", *self._flags]
            said = self.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            environment = os.environ | {"PYTHONPATH": one.request.environment()["PYTHONPATH"]}
            command = [sys.executable, "-P", "-m", "ctuq", "run", *words]
            process = subprocess.Popen(command, stdout=said, stderr=said, env=environment | as_parent())
            self._running.append((one, process, said))

    def _collect(self) -> None:
        time.sleep(0.1)
        for entry in [entry for entry in self._running if entry[1].poll() is not None]:
            self._running.remove(entry)
            one, process, said = entry
            if process.returncode:
                said.seek(0)
                cause = said.read().decode(errors="replace").strip().rpartition(PREFIX)[2][-2000:]
                raise InputError(f"{one.title}: {cause}")

    def _stop(self) -> None:
        """Stop the running studies. They save their checkpoints, so that the same command carries on."""
        for _, process, _ in self._running:
            process.terminate()
        for _, process, _ in self._running:
            process.wait()
