"""Choose the checkpoint that a training resumes. One that no longer fits is set aside, never deleted."""

import hashlib
import json
from pathlib import Path

from ctuq.methods.training.checkpoints import Checkpoint
from ctuq.study.receipts import (
    BEGUN,
    SET_ASIDE,
    JobSpec,
    Receipt,
    read_receipt,
    read_receipts,
    write_receipt,
)
from ctuq.study.training_slices import slice_digests


def begin_training(job: JobSpec, receipt: Receipt, study: Path) -> None:
    """Give `receipt` the key of the checkpoint that fits it, or a new key, and record that."""
    receipt.slices, receipt.simulation = slice_digests(study, job.input_files)
    terms = json.dumps([receipt.settings, receipt.code, receipt.content, receipt.slices], sort_keys=True)
    receipt.checkpoint = hashlib.sha256(terms.encode()).hexdigest()
    present = read_receipt(study, job.name) or read_receipt(study, BEGUN + job.name)
    earlier = [*filter(None, [present]), *read_receipts(study, SET_ASIDE + job.name).values()]
    fitting = [
        one
        for one in earlier
        if one.settings == receipt.settings
        and one.content == receipt.content
        and (one.trained_on(receipt.slices, receipt.simulation) or one.inputs == receipt.inputs)
        and (one.code == receipt.code or job.accept_models)
        and Checkpoint(study / str(job.checkpoint), one.checkpoint).exists()
    ]
    # A finished training comes before one that has only begun, as when the option was forgotten at first.
    if kept := min(
        fitting, key=lambda one: (not any(one.outputs.values()), one.code != receipt.code), default=None
    ):
        kept.accept(receipt.code)
        receipt.checkpoint, receipt.accepted = kept.checkpoint, kept.accepted
    if present and present.checkpoint != receipt.checkpoint:
        write_receipt(study, f"{SET_ASIDE}{job.name}/{present.checkpoint[:12]}", present)
    write_receipt(study, BEGUN + job.name, receipt)
