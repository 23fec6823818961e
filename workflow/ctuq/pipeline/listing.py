"""Ask Snakemake which jobs some targets need. While it plans them, each rule notes its job in a file."""

import csv
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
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


@dataclass(frozen=True)
class Listing:
    """Every job that the targets could need, by name, the files that they ask for, and each file's rule."""

    jobs: dict[str, JobSpec]
    wanted: list[str]
    rules: dict[str, str]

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

    @cached_property
    def children(self) -> dict[str, list[str]]:
        """For each job, those that read its outputs."""
        found: dict[str, list[str]] = {name: [] for name in self.jobs}
        for name, parents in self.parents.items():
            for parent in parents:
                found[parent].append(name)
        return found

    def reach(self, rules_or_files: Collection[str], links: Mapping[str, list[str]]) -> set[str]:
        """Return the jobs of these rules or files, with all that `parents` or `children` lead to."""
        waiting = [job for path, job in self.makers.items() if {path, self.rules[path]} & {*rules_or_files}]
        found = set[str]()
        while waiting:
            if (name := waiting.pop()) not in found:
                found.add(name)
                waiting += links[name]
        return found


def list_jobs(
    request: Request,
    targets: Sequence[str],
    until: Collection[str],
    omit_from: Collection[str],
    check: Callable[[Listing], None],
) -> Listing:
    """List the jobs, under Snakemake's --until and --omit-from. Write nothing before `check` passes."""
    # A target in --until takes the place of the others. The summary table does not heed that flag itself.
    if until and set(until) <= set(TARGETS):
        targets, until = sorted(until), ()
    limits = {"--until": until, "--omit-from": omit_from}
    flags = [word for flag, words in limits.items() if words for word in (flag, *words)]
    with temporary_folder() as scratch:
        notes, cache = scratch / "jobs.jsonl", request.cache if request.cache.is_dir() else scratch / "cache"
        notes.touch()
        asked = request.model_copy(update={"listing": notes, "cache": cache, "due_file": None})
        rules = _rules_by_file(asked, [*targets, *flags], scratch)
        entries = [json.loads(line) for line in notes.read_text().splitlines()]
        jobs = [JobSpec(**entry["job"]) for entry in entries if "job" in entry]
        wanted = [path for entry in entries for path in entry.get("wanted", ())]
        wanted += set(targets) - set(TARGETS)
        listing = Listing({job.name: job for job in jobs if job.output_files[0] in rules}, wanted, rules)
        if until and set(until).isdisjoint(TARGETS):
            needed = listing.reach(until, listing.parents)
            listing = Listing({name: listing.jobs[name] for name in sorted(needed)}, wanted, rules)
        check(listing)
        if cache != request.cache and cache.is_dir():
            with writing_to(request.study):
                shutil.copytree(cache, request.cache, dirs_exist_ok=True)
    return listing


def _rules_by_file(request: Request, arguments: Sequence[str], scratch: Path) -> dict[str, str]:
    """Return each file that a forced run would write with its rule, from `snakemake --summary`'s table."""
    command = [*SNAKEMAKE, "--profile", "none", "--workflow-profile", "none", "--nolock", "--cores", "1"]
    command += ["--forceall", "--summary", *arguments]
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
    return {row["output_file"]: row["rule"] for row in csv.DictReader(table, delimiter="\t")}
