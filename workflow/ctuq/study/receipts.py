"""What a job is asked to do, and the receipt that it leaves. A job runs again when the two differ."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from ctuq.io.storage import read_json, write_json
from ctuq.layout import CHECKPOINT
from ctuq.study.migrations.files import migrate_receipt

# The folders in receipts/ that describe each training's current checkpoint, and those that were set aside.
BEGUN, SET_ASIDE = "begun/", "set-aside/"


@dataclass
class Receipt:
    """What a job's results were made from.

    Attributes:
        settings: Those that decide the results, by dotted key.
        code: The version of its step and of its method, and a digest of each of a plug-in's own files.
        content: A digest of what it read outside the study: scans, a splits file, a plug-in's tracked files.
        inputs: The digest of each file that it read in the study.
        outputs: The digest of each file that it wrote.
        accepted: The parts of `code` that changed afterwards, and that --accept-models has waived.
        slices: For a training, a digest of its slices, however they were cut into files.
        simulation: For a training, a digest of what those slices were simulated from.
        checkpoint: For a training, the key that its checkpoint carries.
    """

    settings: dict[str, Any]
    code: dict[str, str]
    content: str | None
    inputs: dict[str, str]
    outputs: dict[str, str]
    accepted: list[str] = field(default_factory=list)
    slices: str = ""
    simulation: str = ""
    checkpoint: str = ""

    def trained_on(self, slices: str, simulation: str) -> bool:
        """Tell whether the slices with these digests are this training's, to within rounding."""
        return slices == self.slices or simulation == self.simulation != ""

    def accept(self, code: Mapping[str, str]) -> None:
        """Let the results count as made by `code`, and note what had changed."""
        self.accepted = sorted({*self.accepted, *differing(code, self.code)})
        self.code = dict(code)


@dataclass(frozen=True)
class JobSpec:
    """The job `name`, such as train/dps-0, runs the module of the step `step`.

    Attributes:
        inputs: Paths in the study, by the names that the rule gives them. So are `outputs`.
        result_settings: Those that decide the results. With `code` and `content`, they go into the `Receipt`.
        runtime_settings: Those that only say where things are or how fast to go.
        accept_models: Whether data and checkpoints that other code has written may be kept.
    """

    name: str
    step: str
    wildcards: dict[str, str]
    inputs: dict[str, list[str]]
    outputs: dict[str, list[str]]
    result_settings: dict[str, Any]
    runtime_settings: dict[str, Any]
    code: dict[str, str]
    content: str | None
    gpu: bool
    accept_models: bool

    @property
    def input_files(self) -> list[str]:
        return [path for paths in self.inputs.values() for path in paths]

    @property
    def output_files(self) -> list[str]:
        return [path for paths in self.outputs.values() for path in paths]

    @property
    def checkpoint(self) -> str | None:
        """Where a training keeps its checkpoint. It is no output, since Snakemake deletes those."""
        return str(Path(self.outputs["weights"][0]).with_name(CHECKPOINT)) if self.step == "train" else None

    @property
    def side_files(self) -> list[str]:
        """The files that the job writes besides its outputs."""
        files = [*log_files(self.name).values(), f"receipts/{self.name}.json"]
        return files + ([self.checkpoint, f"receipts/{BEGUN}{self.name}.json"] if self.checkpoint else [])


def differing(new: Mapping[str, object], old: Mapping[str, object]) -> list[str]:
    """Return the keys whose values differ. A key that is absent differs from one that is None."""
    return [key for key in {**new, **old} if new.get(key, ...) != old.get(key, ...)]


def log_files(name: str) -> dict[str, str]:
    """Return the paths of the `log` and the `benchmark` of the job `name`, which may hold wildcards."""
    return {"log": f"logs/{name}.log", "benchmark": benchmark_path(name)}


def benchmark_path(name: str) -> str:
    return f"benchmarks/{name}.tsv" if "/" in name else f"benchmarks/{name}/{name}.tsv"


def receipt_path(study: Path, name: str) -> Path:
    return study / "receipts" / f"{name}.json"


def read_receipt(study: Path, name: str) -> Receipt | None:
    """Return the receipt of the job `name`, or None if it is missing or damaged."""
    try:
        return Receipt(**migrate_receipt(name, read_json(receipt_path(study, name))))
    except (OSError, ValueError, TypeError, KeyError, AttributeError):
        return None


def read_receipts(study: Path, under: str = "") -> dict[str, Receipt]:
    """Return the receipts in the folder `under`, or by default those of all finished jobs."""
    paths = (study / "receipts" / under).rglob("[!.]*.json")
    names = sorted(path.relative_to(study / "receipts").with_suffix("").as_posix() for path in paths)
    wanted = [name for name in names if under or not name.startswith((BEGUN, SET_ASIDE))]
    return {name: receipt for name in wanted if (receipt := read_receipt(study, name))}


def write_receipt(study: Path, name: str, receipt: Receipt) -> None:
    write_json(receipt_path(study, name), asdict(receipt))
