"""Start Snakemake for a request, and turn its ending into one message."""

import re
import shutil
import signal
import subprocess
import sys
from collections import deque
from collections.abc import Sequence

from ctuq.errors import PREFIX, InputError
from ctuq.launch.request import DATA_FIRST, Request
from ctuq.layout import ROOT

_PROGRESS = re.compile(r"\d+ of \d+ steps \(.*\) done|Nothing to be done")


def launch(request: Request, targets: Sequence[str], dry_run: bool, flags: Sequence[str]) -> None:
    """`flags` go to Snakemake. With any of them, or a dry run, or a cluster, all of its output is shown."""
    if not request.redraw:
        request.check()
    command = [sys.executable, "-P", "-m", "snakemake", "--snakefile", str(ROOT / "Snakefile")]
    command += ["--cores", "all", "--scheduler", "greedy"]
    if request.slurm:
        if not dry_run and shutil.which("sbatch") is None:
            raise InputError("--slurm needs the command sbatch. Run this on a cluster's login node.")
        command += ["--profile", str(ROOT / "workflow" / "profiles" / "slurm"), "--cores", "1024"]
    command += ["--dry-run"] * dry_run
    verbose = bool(dry_run or flags or request.slurm)

    def run(these: Sequence[str], staged: bool) -> int:
        request.model_copy(update={"staged": staged}).export()
        return _snakemake([*command, *these, *flags], verbose)

    if run(targets, staged=True) == DATA_FIRST:
        print("The data come first, so that models whose slices turn out unchanged are kept.", flush=True)
        run(["data"], staged=False)
        run(targets, staged=False)


def _snakemake(command: list[str], verbose: bool) -> int:
    errors, tail = [], deque[str](maxlen=30)
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, errors="replace") as process:
        assert process.stderr
        # Ctrl-C reaches Snakemake and its jobs by itself, and they need a moment to save their checkpoints.
        signal.signal(signal.SIGINT, lambda *_: None)
        signal.signal(signal.SIGTERM, lambda *_: process.send_signal(signal.SIGINT))
        for line in process.stderr:
            tail.append(line)
            if line.startswith(PREFIX):
                errors.append(line.removeprefix(PREFIX).strip())
            elif verbose or _PROGRESS.match(line):
                print(line, end="", flush=True)
    if process.returncode in (0, DATA_FIRST):
        return process.returncode
    if errors:
        raise InputError(errors[0])
    print(*() if verbose else tail, sep="", end="", file=sys.stderr)
    raise InputError("The run stopped before its end. The same command carries on from where it was.")
