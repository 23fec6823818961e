"""Why a job must run again: its order set against its receipt, and against those of the jobs before it."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ctuq.receipts import Order, Receipt, read_receipt, receipt_path, write_receipt


@dataclass
class Review:
    """`reasons` by job name, with "" for a job that never finished. `accepted` are the waived trainings."""

    reasons: dict[str, str] = field(default_factory=dict)
    accepted: dict[str, Receipt] = field(default_factory=dict)

    def record_accepted(self, study: Path) -> None:
        if self.accepted:
            receipt_path(study, "describe").unlink(missing_ok=True)  # study.json must come to list them
        for name, receipt in self.accepted.items():
            write_receipt(study, name, receipt)


def review(orders: Sequence[Order], study: Path, accept_models: bool) -> Review:
    receipts = {order.name: read_receipt(study, order.name) for order in orders}
    made = {
        path: digest for receipt in receipts.values() if receipt for path, digest in receipt.outputs.items()
    }
    found = Review()
    for order in orders:
        name, receipt = order.name, receipts[order.name]
        if receipt is None:
            found.reasons[order.name] = "receipts/ has no record of it" if is_trained(order, study) else ""
            name, receipt = order.begun, read_receipt(study, order.begun)
            if receipt is None or not order.has_checkpoint(study):
                continue
        wanted = order.terms()
        reason = _changed_terms(wanted, receipt) or _changed_files(receipt, made, study)
        if not reason and (code := _differing(wanted.code, receipt.code)):
            if accept_models and order.step == "train":
                receipt.first_key = receipt.first_key or receipt.key
                receipt.code, receipt.accepted = wanted.code, sorted({*receipt.accepted, *code})
                found.accepted[name] = receipt
            else:
                reason = f"the code in {', '.join(code)} changed"
        if reason:
            found.reasons[order.name] = reason
    if found.accepted:
        found.reasons.setdefault("describe", "")
    return found


def is_trained(order: Order, study: Path) -> bool:
    """Whether `order` is a training that has left its weights."""
    return order.step == "train" and (study / order.outputs["weights"][0]).exists()


def _differing(new: Mapping[str, object], old: Mapping[str, object]) -> list[str]:
    return [key for key in {**new, **old} if new.get(key) != old.get(key)]


def _changed_terms(wanted: Receipt, receipt: Receipt) -> str | None:
    if keys := _differing(wanted.reads, receipt.reads):
        changes = [
            f"{key} changed from {json.dumps(receipt.reads.get(key))} to {json.dumps(wanted.reads.get(key))}"
            for key in keys
        ]
        return "; ".join(changes[:3]) + (f"; and {len(keys) - 3} more settings" if keys[3:] else "")
    if wanted.content != receipt.content:
        return "the scans or the splits file changed"
    if list(wanted.inputs) != list(receipt.inputs) or not wanted.outputs.keys() <= receipt.outputs.keys():
        return "its list of files changed"
    return None


def _changed_files(receipt: Receipt, made: Mapping[str, str], study: Path) -> str | None:
    for path, digest in receipt.inputs.items():
        if made.get(path, digest) != digest:
            return f"{path} changed"
    for path, digest in receipt.outputs.items():
        size = digest.partition(":")[0]
        if size and (study / path).is_file() and (study / path).stat().st_size != int(size):
            return f"{path} was cut short or edited"
    return None
