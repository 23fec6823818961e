"""`ctuq run`: decide what is due, start Snakemake for it, and turn its ending into one message."""

import io
import json
import os
import re
import shutil
import signal
import subprocess
import sys
from collections import deque
from collections.abc import Sequence
from contextlib import redirect_stderr
from pathlib import Path
from typing import Any

import psutil

from ctuq.errors import PREFIX, InputError
from ctuq.io.full_disk import reported_in
from ctuq.layout import ROOT
from ctuq.pipeline.listing import SNAKEMAKE
from ctuq.pipeline.orphans import as_parent, interrupt, stop_with_parent
from ctuq.pipeline.request import VARIABLE, Request
from ctuq.pipeline.schedule import Run

_PROGRESS = re.compile(r"\d+ of \d+ steps \(.*\) done")
_CARRY_ON = "The run stopped before its end. The same command carries on from where it was."


def launch(request: Request, targets: Sequence[str], dry_run: bool, flags: Sequence[str]) -> bool:
    """Run `targets`, and return False if it was only a dry run.

    `flags` go to Snakemake. With any of them, or a dry run, or a cluster, all of its output is shown.
    """
    options = _parse(flags) if flags else {}
    dry_run = dry_run or options.get("dryrun", False)
    if request.slurm and not dry_run and shutil.which("sbatch") is None:
        raise InputError("--slurm needs the command sbatch. Run this on a cluster's login node.")
    with Run(request, [*targets, *sorted(options.get("targets") or ())], dry_run, options) as run:
        if not (dry_run or flags or request.locked):
            raise run.folder.in_use()
        found = run.review()
        if not dry_run and (data := run.data_first(found)):
            print("The data come first, so that models whose slices turn out unchanged are kept.", flush=True)
            run.hand_over(data)
            _snakemake(run, [job.output_files[0] for job in run.due(data)], flags)
            found = run.review()
        if found.due or flags:
            run.hand_over(found)
            _snakemake(run, targets, flags)
        if found.due and not (dry_run or flags):
            run.check_done()
        if dry_run or not (found.due or flags):
            print("\n" if found.due else "", "\n".join(run.summary(found)), sep="")
    return not dry_run


def _parse(flags: Sequence[str]) -> dict[str, Any]:
    from snakemake.cli import parse_args  # slow to import

    with redirect_stderr(io.StringIO()) as said:
        try:
            return vars(parse_args(["--workflow-profile", "none", *flags])[1])
        except SystemExit as stop:
            if not stop.code:  # --help
                raise
    raise InputError(
        f"Snakemake does not take the flags after --: {said.getvalue().rpartition('error:')[2].strip()}"
    )


def _placement(run: Run) -> list[str]:
    """Return the flags that say where jobs run, and how many at once."""
    if run.request.slurm:
        # Snakemake would cut a job's threads down to the login node's cores.
        return ["--profile", str(ROOT / "workflow" / "profiles" / "slurm"), "--cores", "1024"]
    # Snakemake counts only cores by itself. A job that asks for more memory than there is runs alone.
    asked = [need.mem_mb for _, need in run.request.settings.compute.resources]
    limits = {
        "gpu": len(run.request.gpus or ()),
        "mem_mb": max(psutil.virtual_memory().total // 10**6, *asked),
    }
    resources = ["--resources", *(f"{name}={limit}" for name, limit in limits.items() if limit)]
    return [*(resources if run.local else ()), "--cores", "all"]


def _snakemake(run: Run, targets: Sequence[str], flags: Sequence[str]) -> None:
    """Run Snakemake, pass on its progress, and raise the first error of a job as an InputError."""
    request = run.request
    command = [*SNAKEMAKE, "--workflow-profile", str(ROOT / "profiles" / "default" / "config.yaml")]
    if run.dry_run:
        command.append("--dry-run")
    command += [*_placement(run), "--scheduler", "greedy", *targets, *flags]
    verbose = bool(run.dry_run or flags or request.slurm)
    errors, stops, tail, full = [], [], deque[str](maxlen=30), None

    def stop(number: int, _: object) -> None:
        # Ctrl-C reaches Snakemake and its jobs by itself, and they need a moment to save their checkpoints.
        stops.append(number)
        if number == signal.SIGTERM:
            interrupt(process.pid)

    # First, or Snakemake would inherit a background script's deafness to SIGINT.
    signal.signal(signal.SIGINT, stop)
    with subprocess.Popen(
        command,
        # Snakemake keeps its own log where it starts. Flags may hold paths from the current folder.
        cwd=Path() if flags else request.study,
        env=os.environ | request.environment() | as_parent(),
        pass_fds=[] if run.lock is None else [run.lock],  # held until the jobs have stopped
        stderr=subprocess.PIPE,
        text=True,
        errors="replace",
    ) as process:
        assert process.stderr
        signal.signal(signal.SIGTERM, stop)
        for line in process.stderr:
            tail.append(line)
            full = full or reported_in(line, request.study)
            if line.startswith(PREFIX):
                errors.append(line.removeprefix(PREFIX).strip())
            elif verbose or _PROGRESS.match(line):
                print(line, end="", flush=True)
            elif line.startswith("Error in rule") and len(errors) == 1 and not stops:
                print("A job has failed. The run ends, and says why, once no other is at work.", flush=True)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    if stops:
        raise InputError(_CARRY_ON)
    if process.returncode:
        if errors:
            raise InputError(errors[0])
        if full:  # Snakemake's own files, or a job's log
            raise full
        if not verbose:
            print("".join(tail), end="", file=sys.stderr)
        raise InputError(_CARRY_ON)


if __name__ == "__main__":  # one study of a sweep
    stop_with_parent()
    try:
        launch(Request.model_validate_json(os.environ[VARIABLE]), dry_run=False, **json.loads(sys.argv[1]))
    except (InputError, OSError) as error:
        sys.exit(PREFIX + str(error))
