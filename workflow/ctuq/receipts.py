"""What a job was asked to do, and the receipt that it leaves. A job runs again when the two differ."""

import hashlib
import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from ctuq.storage import read_json, write_json

BEGUN = "begun/"
CHECKPOINT = "checkpoint.pt"


@dataclass(frozen=True)
class Order:
    """The job `name`, such as train/dps-0, runs the module ctuq.steps.`step`.

    `reads` (settings by dotted key), `code` (a digest for each source file) and `content` (of files outside
    the study) decide its results. `uses` are settings that only say where things are or how fast to go.
    """

    name: str
    step: str
    wildcards: dict[str, str]
    inputs: dict[str, list[str]]
    outputs: dict[str, list[str]]
    reads: dict[str, Any]
    uses: dict[str, Any]
    code: dict[str, str]
    content: str | None
    gpu: bool

    def to_json(self) -> str:
        return json.dumps(asdict(self), separators=(",", ":"))

    @property
    def begun(self) -> str:
        """The name of the receipt that a training writes as it starts."""
        return BEGUN + self.name

    def has_checkpoint(self, study: Path) -> bool:
        return self.step == "train" and (study / self.outputs["weights"][0]).with_name(CHECKPOINT).exists()

    def terms(self) -> "Receipt":
        """The receipt that this order would get, before the files' digests are filled in."""
        inputs, outputs = (
            {path: "" for paths in files.values() for path in paths} for files in (self.inputs, self.outputs)
        )
        return Receipt(self.reads, self.code, self.content, inputs, outputs)


@dataclass
class Receipt:
    """`inputs` and `outputs` map paths to digests.

    `accepted` lists changed code that the user has waived, and `first_key` is the key from before that.
    """

    reads: dict[str, Any]
    code: dict[str, str]
    content: str | None
    inputs: dict[str, str]
    outputs: dict[str, str]
    accepted: list[str] = field(default_factory=list)
    first_key: str = ""

    @property
    def key(self) -> str:
        """One digest of all that the job's results depend on."""
        terms = [self.reads, self.code, self.content, self.inputs]
        return hashlib.sha256(json.dumps(terms, sort_keys=True).encode()).hexdigest()


def receipt_path(study: Path, name: str) -> Path:
    return study / "receipts" / f"{name}.json"


def read_receipt(study: Path, name: str) -> Receipt | None:
    try:
        return Receipt(**read_json(receipt_path(study, name)))
    except (OSError, ValueError, TypeError):
        return None


def write_receipt(study: Path, name: str, receipt: Receipt) -> None:
    write_json(receipt_path(study, name), asdict(receipt))
