"""Which jobs are due, and why: each one's spec set against its receipt, and against those before it."""

import json
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from ctuq.io.storage import is_unchanged
from ctuq.pipeline.listing import Listing
from ctuq.study.receipts import BEGUN, JobSpec, Receipt, differing, read_receipt

# The steps that make the training slices.
DATA_STEPS = {"download", "generate", "index", "split", "extract", "export", "simulate"}


@dataclass
class Review:
    """What a run has to do.

    Attributes:
        reasons: Why each due job runs. It is "" for one that never finished, or that only follows others.
        stale: The due jobs that would run whatever the jobs before them write.
        amended: Receipts to write anew, of jobs whose results stay.
    """

    reasons: dict[str, str] = field(default_factory=dict)
    stale: set[str] = field(default_factory=set)
    amended: dict[str, Receipt] = field(default_factory=dict)


def review(
    listing: Listing, study: Path, forced: Collection[str], absent_archives: Collection[str]
) -> Review:
    """`forced` names jobs that run in any case. `absent_archives` names the downloads whose file is gone."""
    jobs, found = listing.jobs, Review()
    receipts = {name: receipt for name in jobs if (receipt := read_receipt(study, name))}
    made = {path: digest for receipt in receipts.values() for path, digest in receipt.outputs.items()}
    stale = {name: "" for name in forced if name in jobs}
    recut, other_code = {}, {}
    for name, job in jobs.items():
        receipt = receipts.get(name) or (
            read_receipt(study, BEGUN + name) if has_checkpoint(job, study) else None
        )
        if name not in receipts:
            stale[name] = "receipts/ has no record of it" if is_trained(job, study) else ""
        if receipt is None:
            continue
        other_inputs = _changed_inputs(job, receipt, made)
        if other_inputs and job.step == "train":
            recut[name], other_inputs = receipt, None
        if reason := _changed_terms(job, receipt) or other_inputs or _changed_outputs(job, receipt, study):
            stale[name] = reason
        elif differing(job.code, receipt.code):
            other_code[name] = receipt
    # Data that must be made again in part are made by today's code throughout.
    keep_data = any(study.glob("models/*/*/*.pt")) and not any(
        jobs[name].step in DATA_STEPS for name in stale
    )
    for name, receipt in other_code.items():
        job = jobs[name]
        if not (job.accept_models and (job.step == "train" or (keep_data and job.step in DATA_STEPS))):
            stale[name] = f"the code in {_few(differing(job.code, receipt.code))} changed"
        elif name in receipts:
            receipt.accept(job.code)
            found.amended[name] = receipt
    if found.amended and "describe" in jobs:  # study.json must come to list them
        stale.setdefault("describe", "")

    due = _with_consequences(listing, study, stale, absent_archives)
    data_due = any(jobs[name].step in DATA_STEPS for name in due)
    for name, receipt in recut.items():
        if data_due:
            # Format 1 has no digest of the slices, and the files that it names are about to be replaced.
            old = tuple(path for path in receipt.inputs if path.endswith(".npy"))
            intact = all((study / p).exists() and is_unchanged(study / p, receipt.inputs[p]) for p in old)
            if not receipt.slices and intact:
                receipt.slices = _slices_digest(study, old, _stamps(study, old))
                found.amended[name if name in receipts else BEGUN + name] = receipt
        elif receipt.slices != slices_digest(jobs[name], study):
            stale[name] = stale.get(name) or _changed_inputs(jobs[name], receipt, made) or ""
        elif name in receipts:
            receipt.inputs = {path: made[path] for path in jobs[name].input_files}
            found.amended[name] = receipt
    due = _with_consequences(listing, study, stale, absent_archives)
    found.reasons, found.stale = {name: stale.get(name, "") for name in sorted(due)}, set(stale)
    return found


def is_trained(job: JobSpec, study: Path) -> bool:
    """Whether `job` is a training that has left its weights."""
    return job.step == "train" and (study / job.outputs["weights"][0]).exists()


def has_checkpoint(job: JobSpec, study: Path) -> bool:
    return job.checkpoint is not None and (study / job.checkpoint).exists()


def slices_digest(job: JobSpec, study: Path) -> str:
    """Of a training's slices as they are on disk."""
    files = (*job.inputs["train"], *job.inputs["validation"])
    present = all((study / path).exists() for path in files)
    return _slices_digest(study, files, _stamps(study, files)) if present else "missing"


def _stamps(study: Path, files: tuple[str, ...]) -> tuple[int, ...]:
    return tuple((study / path).stat().st_mtime_ns for path in files)


@cache
def _slices_digest(study: Path, files: tuple[str, ...], _: tuple[int, ...]) -> str:
    from ctuq.io.records import records_digest  # numpy, which most runs do without

    return records_digest(study / path for path in files)


def _with_consequences(
    listing: Listing, study: Path, stale: Collection[str], absent_archives: Collection[str]
) -> set[str]:
    """`stale`, the jobs that follow them, and those whose output is needed and missing."""
    makers = {path: name for name, job in listing.jobs.items() for path in job.output_files}
    readers = defaultdict(set)
    for name, job in listing.jobs.items():
        for path in job.input_files:
            readers[makers.get(path)].add(name)
    missing = {path for path in makers if not (study / path).exists()}
    due, waiting = set[str](), [*stale, *(makers[path] for path in listing.wanted if path in missing)]
    while waiting:
        if (name := waiting.pop()) not in due:
            due.add(name)
            job = listing.jobs[name]
            waiting += [*readers[name], *(makers[path] for path in job.input_files if path in missing)]
            if job.step in ("index", "extract"):
                waiting += [name for name in absent_archives if name in listing.jobs]
    return due


def _few(names: list[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more files" if names[3:] else "")


def _changed_terms(job: JobSpec, receipt: Receipt) -> str | None:
    if keys := job.changed_settings(receipt):
        old, new = receipt.settings, job.result_settings
        changes = [
            f"{key} changed from {json.dumps(old.get(key))} to {json.dumps(new.get(key))}" for key in keys
        ]
        return "; ".join(changes[:3]) + (f"; and {len(keys) - 3} more settings" if keys[3:] else "")
    if job.content != receipt.content:
        return (
            "its tracked files changed"
            if "method" in job.wildcards
            else "the scans or the splits file changed"
        )
    return None


def _changed_inputs(job: JobSpec, receipt: Receipt, made: Mapping[str, str]) -> str | None:
    if list(dict.fromkeys(job.input_files)) != list(receipt.inputs):
        return "its list of files changed"
    return next(
        (f"{path} changed" for path, digest in receipt.inputs.items() if made.get(path, digest) != digest),
        None,
    )


def _changed_outputs(job: JobSpec, receipt: Receipt, study: Path) -> str | None:
    for path in job.output_files:
        if path not in receipt.outputs:
            return "its list of files changed"
        if (study / path).is_file() and not is_unchanged(study / path, receipt.outputs[path]):
            return f"{path} was cut short or edited"
    return None
