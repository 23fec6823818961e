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
from pathlib import Path
from typing import IO, NamedTuple

from ctuq.errors import PREFIX, InputError
from ctuq.pipeline.orphans import as_parent
from ctuq.pipeline.request import Request
from ctuq.pipeline.schedule import Run
from ctuq.pipeline.sweeps.sharing import job_keys, take_over

# So many studies run at once, at most. Each of them runs its own jobs side by side as well.
_ON_A_CLUSTER, _ON_ONE_MACHINE = 8, 2


class _Running(NamedTuple):
    """A study at work, with the keys of the jobs that it runs."""

    title: str
    keys: set[str]
    process: subprocess.Popen[bytes]
    output: IO[bytes]


def announce(conditions: Mapping[str, Request], targets: Sequence[str]) -> None:
    """Print how many of each condition's jobs are neither done nor shared with an earlier condition."""
    seen: set[str] = set()
    for title, request in conditions.items():
        with Run(request, targets, dry_run=True) as run:
            keys = job_keys(run.listing)
            due = [name for name in run.review().due if keys[name] not in seen]
        seen |= {*keys.values()}
        print(f"{title}: at most {_work(due)} to run, of {len(keys):,} jobs.")


def run_conditions(
    conditions: Mapping[str, Request], targets: Sequence[str], flags: Sequence[str], main: Path
) -> None:
    """Run the `conditions`, which are given by title. The study in `main` shares its work with them too."""
    first = next(iter(conditions.values()))
    cores = len(os.sched_getaffinity(0)) // first.settings.compute.threads
    at_once = _ON_A_CLUSTER if first.slurm else max(min(cores, _ON_ONE_MACHINE), 1)
    # All share the first jobs, so without a round for the data each would wait for the whole of the first.
    if at_once > 1 and targets != ["data"]:
        with_data = {title: request for title, request in conditions.items() if not request.redraw}
        _run_round(with_data, ["data"], flags, main, at_once)
    _run_round(conditions, targets, flags, main, at_once)


def _run_round(
    conditions: Mapping[str, Request], targets: Sequence[str], flags: Sequence[str], main: Path, at_once: int
) -> None:
    """Bring every condition to `targets`, each in a process of its own."""
    arguments = json.dumps({"targets": targets, "flags": flags})
    command = [sys.executable, "-P", "-m", "ctuq.pipeline.launcher", arguments]
    running: list[_Running] = []
    with ExitStack() as stack:
        earlier_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
        stack.callback(signal.signal, signal.SIGTERM, earlier_handler)
        stack.callback(_stop, running)
        waiting = {
            title: stack.enter_context(Run(request, targets, dry_run=False))
            for title, request in conditions.items()
        }
        keys = {title: job_keys(run.listing) for title, run in waiting.items()}
        while waiting or running:
            busy = {key for one in running for key in one.keys}
            title = next((title for title in waiting if busy.isdisjoint(keys[title].values())), None)
            if title is None or len(running) == at_once:
                _collect(running)
                continue
            with waiting.pop(title) as run:  # this frees the folder for the study's own process
                due = take_over(run, main)
            place = f"{' '.join(targets)}, {len(conditions) - len(waiting)} of {len(conditions)}"
            print(f"{title} ({place}): {_work(due)} to run, in {run.request.study}", flush=True)
            if due:
                output = stack.enter_context(tempfile.TemporaryFile())
                environment = os.environ | run.request.environment() | as_parent()
                process = subprocess.Popen(command, stdout=output, stderr=output, env=environment)
                running.append(_Running(title, {keys[title][name] for name in due}, process, output))


def _collect(running: list[_Running]) -> None:
    """Drop the studies that have ended from `running`, and raise the error of one that has failed."""
    time.sleep(0.1)
    for one in [one for one in running if one.process.poll() is not None]:
        running.remove(one)
        if one.process.returncode:
            one.output.seek(0)
            cause = one.output.read().decode(errors="replace").strip().rpartition(PREFIX)[2][-2000:]
            raise InputError(f"{one.title}: {cause}")


def _stop(running: list[_Running]) -> None:
    """Stop the running studies. They save their checkpoints, so that the same command carries on."""
    for one in running:
        one.process.terminate()
    for one in running:
        one.process.wait()


def _work(due: Collection[str]) -> str:
    trainings = sum(name.startswith("train/") for name in due)
    counts = {"training": trainings, "other job": len(due) - trainings}
    return " and ".join(f"{count:,} {what}{'' if count == 1 else 's'}" for what, count in counts.items())
