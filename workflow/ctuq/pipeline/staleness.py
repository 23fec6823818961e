"""Which jobs are due, and why: each one's spec set against its receipt, and against those before it."""

import json
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

from ctuq.io.storage import is_unchanged
from ctuq.pipeline.listing import Listing
from ctuq.study.receipts import BEGUN, JobSpec, Receipt, differing, read_receipt, read_receipts

# The steps that make the training slices.
_SLICE_STEPS = {"index", "split", "extract", "simulate"}
DATA_STEPS = {"download", "generate", "export", *_SLICE_STEPS}


@dataclass
class Review:
    """What a run has to do.

    Attributes:
        reasons: Why each due job runs. It is "" for one that never finished, or that only follows others.
        stale: The due jobs that would run whatever the jobs before them write.
        amended: Receipts to write anew, of jobs whose results stay.
    """

    reasons: dict[str, str]
    stale: set[str]
    amended: dict[str, Receipt]


def review(
    listing: Listing, study: Path, forced: Collection[str], absent_archives: Collection[str]
) -> Review:
    """`forced` names jobs that run in any case. `absent_archives` names the downloads whose file is gone."""
    jobs, stale, amended = listing.jobs, dict.fromkeys(forced, ""), {}
    finished = {name: receipt for name in jobs if (receipt := read_receipt(study, name))}
    made = {path: digest for receipt in finished.values() for path, digest in receipt.outputs.items()}
    receipts = dict(finished)
    for name in jobs.keys() - finished.keys():
        stale[name] = "receipts/ has no record of it" if is_trained(jobs[name], study) else ""
        if has_checkpoint(jobs[name], study) and (begun := read_receipt(study, BEGUN + name)):
            receipts[name] = replace(begun, outputs={})
    for name, receipt in receipts.items():
        if reason := _changed_terms(jobs[name], receipt) or _changed_files(jobs[name], receipt, made, study):
            stale[name] = reason

    # Slices that must be made again in part are read and measured by today's code throughout.
    redone = _SLICE_STEPS & {jobs[name].step for name in stale}
    waivable = {"train", *(DATA_STEPS if any(study.glob("models/*/*/*.pt")) else ())}
    for name, receipt in receipts.items():
        job, code = jobs[name], differing(jobs[name].code, receipt.code)
        afresh = redone and job.step in _SLICE_STEPS
        if stale.get(name) or not (code or (afresh and receipt.accepted)):
            continue
        if afresh or not (job.accept_models and job.step in waivable):
            stale[name] = f"the code in {_few(code or receipt.accepted)} changed"
        elif name in finished:
            receipt.accept(job.code)
            amended[name] = receipt
    if amended and "describe" in jobs:  # study.json must come to list them
        stale.setdefault("describe", "")

    # A training whose files have changed is kept if they hold the same slices, however these are cut.
    due = _with_consequences(listing, study, stale, absent_archives)
    pending = {path for name in due for path in jobs[name].output_files}
    digest = cache(partial(_slices_digest, study))
    for name, receipt in receipts.items():
        job = jobs[name]
        if job.step != "train" or pending & {*job.input_files}:
            continue
        if not (reason := _changed_inputs(job, receipt, made)):
            continue
        if receipt.slices != digest(*job.inputs["train"], *job.inputs["validation"]):
            stale[name] = stale.get(name) or reason
        elif name in finished:
            amended[name] = replace(receipt, inputs={path: made[path] for path in job.input_files})
    due = _with_consequences(listing, study, stale, absent_archives)
    return Review({name: stale.get(name, "") for name in sorted(due)}, set(stale), amended)


def with_slices_digests(study: Path) -> dict[str, Receipt]:
    """The trainings' receipts of format 1, with the digest of their slices, while those are still on disk."""
    amended, digest = {}, cache(partial(_slices_digest, study))
    made = {
        path: known
        for one in read_receipts(study, "simulate").values()
        for path, known in one.outputs.items()
    }
    for name, receipt in (read_receipts(study, "train") | read_receipts(study, BEGUN)).items():
        files = {path: known for path, known in receipt.inputs.items() if path.endswith(".npy")}
        if not receipt.slices and files.items() <= made.items():
            amended[name] = replace(receipt, slices=digest(*files) or "")
    return amended


def is_trained(job: JobSpec, study: Path) -> bool:
    """Whether `job` is a training that has left its weights."""
    return job.step == "train" and (study / job.outputs["weights"][0]).exists()


def has_checkpoint(job: JobSpec, study: Path) -> bool:
    return job.checkpoint is not None and (study / job.checkpoint).exists()


def _slices_digest(study: Path, *files: str) -> str | None:
    from ctuq.io.records import records_digest  # numpy, which most runs do without

    paths = [study / name for name in files]
    return records_digest(paths) if all(path.exists() for path in paths) else None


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
            if job.step in ("index", "extract", "annotate"):
                waiting += [name for name in absent_archives if name in listing.jobs]
    return due


def _few(names: list[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more files" if names[3:] else "")


def _shown(settings: Mapping[str, object], key: str) -> str:
    return json.dumps(settings[key]) if key in settings else "its default"


def _changed_terms(job: JobSpec, receipt: Receipt) -> str | None:
    if keys := job.changed_settings(receipt):
        old, new = receipt.settings, job.result_settings
        changes = [f"{key} changed from {_shown(old, key)} to {_shown(new, key)}" for key in keys]
        return "; ".join(changes[:3]) + (f"; and {len(keys) - 3} more settings" if keys[3:] else "")
    if job.content != receipt.content:
        if job.step == "annotate":
            return "the table of nodules changed"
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


def _changed_files(job: JobSpec, receipt: Receipt, made: Mapping[str, str], study: Path) -> str | None:
    if job.step != "train" and (reason := _changed_inputs(job, receipt, made)):
        return reason
    for path in job.output_files if receipt.outputs else ():
        if path not in receipt.outputs:
            return "its list of files changed"
        if (study / path).is_file() and not is_unchanged(study / path, receipt.outputs[path]):
            return f"{path} was cut short or edited"
    return None
