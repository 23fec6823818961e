"""Ask Snakemake which jobs some targets need, by a dry run in which each rule notes its job."""

import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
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


def list_jobs(
    request: Request, targets: Sequence[str], flags: Sequence[str], check: Callable[[Listing], None]
) -> Listing:
    """`flags` are those of Snakemake that leave jobs out. The study is left alone until `check` passes."""
    with temporary_folder() as scratch:
        file, cache = (
            Path(scratch, "jobs.jsonl"),
            request.cache if request.cache.is_dir() else Path(scratch, "cache"),
        )
        asked = request.model_copy(update={"listing": file, "cache": cache, "due_file": None})
        command = [
            *SNAKEMAKE,
            "--profile",
            "none",
            "--dry-run",
            "--forceall",
            "--cores",
            "1",
            *targets,
            *flags,
        ]
        environment = {name: value for name, value in os.environ.items() if name != "SNAKEMAKE_PROFILE"}
        with subprocess.Popen(
            command,
            cwd=scratch,
            env=environment | asked.environment() | as_parent(),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        ) as process:
            said = []
            for line in process.stdout or ():
                said.append(line.strip())
                if line.startswith("Reading "):  # a first read of many scans takes minutes
                    print(line, end="", flush=True)
        if process.returncode:
            if full := reported_in("\n".join(said), scratch):
                raise full
            causes = [line.removeprefix(PREFIX) for line in said if "InputError: " in line or PREFIX in line]
            cause = causes[0].rpartition("InputError: ")[2] if causes else None
            raise InputError(cause or f"Snakemake cannot plan the run: {' '.join(said[-4:])}")
        entries = [json.loads(line) for line in file.read_text().splitlines()] if file.exists() else []
        jobs = [JobSpec(**entry["job"]) for entry in entries if "job" in entry]
        # A job that `flags` leave out is noted too, but the dry run does not show it.
        shown = set(re.findall(r"logs/(\S+)\.log", "\n".join(said)))
        listing = Listing(
            {job.name: job for job in jobs if job.name in shown or not flags},
            [path for entry in entries for path in entry.get("wanted", ())] + [*set(targets) - set(TARGETS)],
        )
        check(listing)
        if cache != request.cache and cache.is_dir():
            with writing_to(request.study):
                shutil.copytree(cache, request.cache, dirs_exist_ok=True)
    return listing
