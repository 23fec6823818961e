"""Start Snakemake for a request, and turn its ending into one message."""

import re
import shutil
import signal
import subprocess
import sys
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from ctuq.errors import PREFIX, InputError
from ctuq.launch.request import DATA_FIRST, Request
from ctuq.layout import ROOT

_PROGRESS = re.compile(r"\d+ of \d+ steps \(.*\) done|Nothing to be done")
_CARRY_ON = "The run stopped before its end. The same command carries on from where it was."


def launch(request: Request, targets: Sequence[str], dry_run: bool, flags: Sequence[str]) -> None:
    """`flags` go to Snakemake. With any of them, or a dry run, or a cluster, all of its output is shown."""
    request.check()
    command = [sys.executable, "-P", "-m", "snakemake", "--snakefile", str(ROOT / "Snakefile")]
    command += ["--cores", "all", "--scheduler", "greedy"]
    if request.slurm:
        if not dry_run and shutil.which("sbatch") is None:
            raise InputError("--slurm needs the command sbatch. Run this on a cluster's login node.")
        # Snakemake would cut a job's threads down to the login node's cores.
        command += ["--profile", str(ROOT / "workflow" / "profiles" / "slurm"), "--cores", "1024"]
    command += ["--dry-run"] * dry_run
    verbose = bool(dry_run or flags or request.slurm)
    # Snakemake keeps its own log where it starts. Flags may hold paths from the current folder.
    request.study.mkdir(parents=True, exist_ok=True)
    folder = Path() if flags else request.study

    def run(these: Sequence[str], staged: bool) -> int:
        request.model_copy(update={"staged": staged}).export()
        return _snakemake([*command, *these, *flags], folder, verbose)

    if run(targets, staged=True) == DATA_FIRST:
        print("The data come first, so that models whose slices turn out unchanged are kept.", flush=True)
        run(["data"], staged=False)
        run(targets, staged=False)


def _snakemake(command: list[str], folder: Path, verbose: bool) -> int:
    errors, stops, tail = [], [], deque[str](maxlen=30)

    def stop(number: int, _: object) -> None:
        # Ctrl-C reaches Snakemake and its jobs by itself, and they need a moment to save their checkpoints.
        stops.append(number)
        if number == signal.SIGTERM:
            _interrupt(process.pid)

    # First, or Snakemake would inherit a background script's deafness to SIGINT.
    signal.signal(signal.SIGINT, stop)
    with subprocess.Popen(
        command, cwd=folder, stderr=subprocess.PIPE, text=True, errors="replace"
    ) as process:
        assert process.stderr
        signal.signal(signal.SIGTERM, stop)
        for line in process.stderr:
            tail.append(line)
            if line.startswith(PREFIX):
                errors.append(line.removeprefix(PREFIX).strip())
            elif verbose or _PROGRESS.match(line):
                print(line, end="", flush=True)
            elif line.startswith("Error in rule") and len(errors) == 1 and not stops:
                print("A job has failed. The run ends, and says why, once no other is at work.", flush=True)
    if stops:
        raise InputError(_CARRY_ON)
    if process.returncode in (0, DATA_FIRST):
        return process.returncode
    if errors:
        raise InputError(errors[0])
    print(*() if verbose else tail, sep="", end="", file=sys.stderr)
    raise InputError(_CARRY_ON)


def _interrupt(snakemake: int) -> None:
    """Snakemake cancels its jobs on a cluster, but would wait for the local ones to finish."""
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(snakemake)
        process.send_signal(signal.SIGINT)
        for job in process.children():
            with suppress(psutil.NoSuchProcess):
                job.terminate()
