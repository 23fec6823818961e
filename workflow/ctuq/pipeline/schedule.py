"""One run of a study, from its list of jobs to the file that tells Snakemake which of them are due."""

import os
import uuid
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import asdict
from typing import Any

from ctuq.errors import InputError
from ctuq.io.storage import write_json
from ctuq.pipeline import preflight
from ctuq.pipeline.listing import list_jobs
from ctuq.pipeline.ownership import StudyFolder
from ctuq.pipeline.request import Request
from ctuq.pipeline.staleness import DATA_STEPS, Review, is_trained, review
from ctuq.study.migrations.files import record_training_slices
from ctuq.study.receipts import JobSpec, benchmark_path, receipt_path, write_receipt


class Run(ExitStack):
    """A context manager that holds the study folder, unless this is a dry run.

    Args:
        request: What was asked for. It is told whether the folder is held, and where the due jobs are named.
        targets: Names of rules, or files in the study.
        dry_run: Whether no job is going to run.
        options: The user's flags for Snakemake, by the names that its parser gives them.
    """

    def __init__(
        self, request: Request, targets: Sequence[str], dry_run: bool, options: Mapping[str, Any] = {}
    ) -> None:
        super().__init__()
        self.request, self.dry_run = request, dry_run
        self.lock: int | None = None
        if options.get("directory"):
            raise InputError("Name the study folder with --out or --config out=DIR, not --directory.")
        self.local = not request.slurm and options.get("executor") in (None, "local", "dryrun")
        self.folder = StudyFolder(request.study, request.user_files())
        until, omit_from, forced = (set(options.get(key) or ()) for key in ("until", "omit_from", "forcerun"))
        self.listing = list_jobs(request, targets, until, omit_from, self.folder.check_jobs)
        if options.get("force"):
            forced.update(self.listing.wanted)
        self._forced = self.listing.reach(forced, self.listing.children)
        if request.redraw or options.get("forceall"):
            self._forced = set(self.listing.jobs)
        if not dry_run:
            # If the folder is in use, the refusal waits until a job would start: --dag or --report need none.
            with suppress(InputError):
                self.lock = self.enter_context(self.folder.locked())
                self.callback(self.folder.release_unwritten)
        request.locked = self.lock is not None
        if request.locked and not request.redraw:
            record_training_slices(request.study)

    def review(self) -> Review:
        """Decide which jobs are due, as the study is now."""
        study, absent = self.request.study, [] if self.request.redraw else self.request.scans.missing
        downloads = [f"download/{archive.file.removesuffix('.zip')}" for archive in absent]
        found = review(self.listing, study, self._forced, downloads)
        if self.request.locked:
            for name, receipt in found.amended.items():
                if receipt.accepted:  # even if this run's targets stop short of study.json
                    receipt_path(study, "describe").unlink(missing_ok=True)
                write_receipt(study, name, receipt)
        return found

    def data_first(self, found: Review) -> Review | None:
        """Return the due data jobs alone, if finished trainings wait to see whether those change a slice."""
        jobs = self.listing.jobs
        data = {name: why for name, why in found.due.items() if jobs[name].step in DATA_STEPS}
        waiting = found.due.keys() - found.stale
        if data and any(is_trained(jobs[name], self.request.study) for name in waiting):
            self._forced -= data.keys()
            return Review(data, found.stale, {})
        return None

    def check_done(self) -> None:
        """Raise an InputError if a job is still due, so that no stale number passes for a result."""
        self._forced = set()
        if left := self.review().due:
            name, reason = max(left.items(), key=lambda item: item[1] is not None)
            raise InputError(
                f"The run has ended, but {name} is not up to date: "
                f"{reason.text if reason else 'it did not finish'}. Give the same command again."
            )

    def due(self, found: Review) -> list[JobSpec]:
        return [self.listing.jobs[name] for name in found.due]

    def summary(self, found: Review) -> list[str]:
        """Return the lines that say what the run is about to do, and why."""
        if not found.due:
            return ["Nothing to be done: the study is up to date."]
        if self.request.redraw:
            return [f"Redrawing {self.request.study}."]
        due = self.due(found)
        if self.local and self.request.gpus is None and any(job.gpu for job in due):
            preflight.try_gpus(self.request)
        return preflight.explain(self.request, due, found) + preflight.announce(self.request, due, self.local)

    def hand_over(self, found: Review) -> None:
        """Write the file by which `Plan.inputs` marks the due jobs, and `begin` starts them."""
        self.request.due_file = path = self.request.cache / f"due-{uuid.uuid4().hex[:8]}.json"
        for earlier in path.parent.glob("due-*.json") if self.request.locked else ():
            earlier.unlink()
        jobs = {job.name: asdict(job) for job in self.due(found)}
        write_json(path, {"jobs": jobs, "summary": self.summary(found), "local": self.local})
        self.callback(path.unlink, missing_ok=True)
        # Snakemake would keep an output from the future, or of time 0, as a copy or an archive can leave it.
        now = path.stat().st_mtime
        names = [name for job in self.due(found) for name in (*job.output_files, benchmark_path(job.name))]
        for output in (self.request.study / name for name in names):
            for file in (output, output / ".snakemake_timestamp"):
                if file.exists() and not 0 < file.stat().st_mtime < now:
                    os.utime(file, (now - 2, now - 2))
