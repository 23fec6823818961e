"""Work that studies have in common: knowing it beforehand, and taking it from one that has done it."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterator, Mapping
from functools import cache
from graphlib import TopologicalSorter
from pathlib import Path

from ctuq.io.storage import is_unchanged
from ctuq.pipeline.listing import Listing
from ctuq.pipeline.schedule import Run
from ctuq.pipeline.staleness import has_checkpoint
from ctuq.study.receipts import JobSpec, Receipt, read_receipt, receipt_path

# Files from this size on are shared as hard links. No job changes such a file in place.
_LINKED_FROM = 2**20


def job_keys(listing: Listing) -> dict[str, str]:
    """Return a key for each job, which two studies share if that job and all before it are the same."""
    keys: dict[str, str] = {}
    for job, parents in _in_order(listing):
        terms = [job.name, job.result_settings, job.code, job.content, [keys[name] for name in parents]]
        keys[job.name] = hashlib.sha1(json.dumps(terms, sort_keys=True).encode()).hexdigest()
    return keys


def take_over(run: Run, main: Path) -> set[str]:
    """Copy each due job's results from `main` or another condition, if one has them. Return the rest."""
    if not run.request.locked:
        raise run.folder.in_use()
    study, due, taken = run.request.study, set(run.review().due), {}
    if run.request.redraw:
        return due
    others = [main, *(path for path in sorted(study.parent.iterdir()) if path != study)]
    made: dict[str, str] = {}
    intact = cache(lambda path, digest: path.exists() and (path.is_dir() or is_unchanged(path, digest)))
    for job, parents in _in_order(run.listing):
        if job.name not in due:
            made |= own.outputs if (own := read_receipt(study, job.name)) else {}
        elif job.step != "describe" and due.isdisjoint(parents) and not has_checkpoint(job, study):
            for other in others:
                receipt = read_receipt(other, job.name)
                if (
                    receipt
                    and _fits(receipt, job, made)
                    and all(intact(other / path, digest) for path, digest in receipt.outputs.items())
                ):
                    taken[job.name], made = other, made | receipt.outputs
                    due.remove(job.name)
                    break
    if taken:
        run.folder.claim([run.listing.jobs[name] for name in taken])
    for name, other in taken.items():
        _copy_job(run.listing.jobs[name], other, study)
    return due


def _in_order(listing: Listing) -> Iterator[tuple[JobSpec, list[str]]]:
    for name in TopologicalSorter(listing.parents).static_order():
        yield listing.jobs[name], listing.parents[name]


def _fits(receipt: Receipt, job: JobSpec, made: Mapping[str, str]) -> bool:
    """Tell whether `job` would leave this `receipt`, given the digests of the files `made` before it."""
    asked = job.result_settings, job.code, job.content, {path: made.get(path) for path in job.input_files}
    done = receipt.settings, receipt.code, receipt.content, receipt.inputs
    return asked == done and not receipt.accepted and {*job.output_files} == {*receipt.outputs}


def _copy_job(job: JobSpec, other: Path, study: Path) -> None:
    """Copy a job's files, with its receipt last, so that a copy which is cut short counts as not done."""
    receipt = receipt_path(Path(), job.name)
    (study / receipt).unlink(missing_ok=True)
    for name in sorted(map(Path, (*job.output_files, *job.side_files)), key=lambda name: name == receipt):
        (study / name).parent.mkdir(parents=True, exist_ok=True)
        if (other / name).is_dir():
            shutil.rmtree(study / name, ignore_errors=True)
            shutil.copytree(other / name, study / name)
        elif (other / name).exists():
            _place(other / name, study / name)


def _place(source: Path, target: Path) -> None:
    target.unlink(missing_ok=True)
    large = source.stat().st_size >= _LINKED_FROM and source.suffix != ".log"
    if large and source.stat().st_dev == target.parent.stat().st_dev:
        os.link(source, target)
    else:
        shutil.copy2(source, target)
