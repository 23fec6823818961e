"""Ask Snakemake which jobs some targets need. While it plans them, each rule notes its job in a file."""

import csv
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ctuq.errors import PREFIX, InputError
from ctuq.io.full_disk import reported_in, writing_to
from ctuq.io.storage import temporary_folder
from ctuq.layout import ROOT, TARGETS
from ctuq.pipeline.orphans import as_parent
from ctuq.pipeline.request import Request
from ctuq.study.receipts import JobSpec

# As `python -m snakemake`, whose start and end take twice as long while Python searches them for garbage.
_START = "import atexit, gc, runpy; gc.set_threshold(10**6); atexit.register(gc.freeze); "
_START += "from ctuq.pipeline import orphans; orphans.stop_with_parent(orphans.interrupt); "
_START += "runpy.run_module('snakemake', run_name='__main__', alter_sys=True)"
SNAKEMAKE = [sys.executable, "-P", "-c", _START, "--snakefile", str(ROOT / "Snakefile")]
SNAKEMAKE += ["--workflow-profile", str(ROOT / "profiles" / "default" / "config.yaml")]


@dataclass(frozen=True)
class Listing:
    """Every job that the targets could need, by name, and the files that the targets ask for."""

    jobs: dict[str, JobSpec]
    wanted: list[str]

    @cached_property
    def makers(self) -> dict[str, str]:
        """The job that writes each file."""
        return {path: name for name, job in self.jobs.items() for path in job.output_files}

    @cached_property
    def parents(self) -> dict[str, list[str]]:
        """For each job, those that write its inputs."""
        return {
            name: sorted({self.makers[path] for path in job.input_files if path in self.makers})
            for name, job in self.jobs.items()
        }


def list_jobs(
    request: Request, targets: Sequence[str], flags: Sequence[str], check: Callable[[Listing], None]
) -> Listing:
    """List the jobs that Snakemake's `flags` leave in. The study is untouched until `check` passes."""
    with temporary_folder() as scratch:
        notes, cache = scratch / "jobs.jsonl", request.cache if request.cache.is_dir() else scratch / "cache"
        notes.touch()
        asked = request.model_copy(update={"listing": notes, "cache": cache, "due_file": None})
        planned = _planned_files(asked, [*targets, *flags], scratch)
        entries = [json.loads(line) for line in notes.read_text().splitlines()]
        jobs = [JobSpec(**entry["job"]) for entry in entries if "job" in entry]
        listing = Listing(
            {job.name: job for job in jobs if job.output_files[0] in planned},
            [path for entry in entries for path in entry.get("wanted", ())] + [*set(targets) - set(TARGETS)],
        )
        check(listing)
        if cache != request.cache and cache.is_dir():
            with writing_to(request.study):
                shutil.copytree(cache, request.cache, dirs_exist_ok=True)
    return listing


def _planned_files(request: Request, arguments: Sequence[str], scratch: Path) -> set[str]:
    """Return the files that a forced run would write, from the table of `snakemake --summary`."""
    command = [*SNAKEMAKE, "--profile", "none", "--forceall", "--cores", "1", "--summary", *arguments]
    environment = {name: value for name, value in os.environ.items() if name != "SNAKEMAKE_PROFILE"}
    environment |= request.environment() | as_parent()
    table, log = [], scratch / "log"
    with (
        log.open("w") as errors,
        subprocess.Popen(
            command, cwd=scratch, env=environment, stdout=subprocess.PIPE, stderr=errors, text=True
        ) as process,
    ):
        for line in process.stdout or ():
            if "\t" in line:
                table.append(line)
            else:  # ctuq's own notice, since a first read of many scans takes minutes
                print(line, end="", flush=True)
    if process.returncode:
        said = log.read_text(errors="replace")
        _, refused, cause = said.partition(PREFIX)
        failure = f"Snakemake cannot plan the run: {' '.join(said.splitlines()[-4:])}"
        raise reported_in(said, scratch) or InputError(cause.strip() if refused else failure)
    rows = csv.DictReader(table, delimiter="\t")
    return {row["output_file"] for row in rows if row["plan"] == "update pending"}
