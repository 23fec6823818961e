"""Whether a method's weights, settings and calibration belong together, judged by the study's receipts.

A λ is valid only for the very networks that it was set with. Digests show that on a copy too, where
modification times mean nothing.
"""

import json
from dataclasses import dataclass
from pathlib import PurePosixPath

from ctuq.errors import InputError
from ctuq.io.storage import file_digest
from ctuq.layout import SCANNER, acquisitions_file, probe_file
from ctuq.study.receipts import Receipt, read_receipt
from ctuq.study.settings.layers import flatten
from ctuq.study.stored import StoredStudy

# It divides the work, and changes no result.
_WITHOUT_EFFECT = "compute.inference_jobs"


@dataclass(frozen=True)
class Verified:
    """`files` has the digest of each file that a method uses. `sampling` is the receipt of its sampling."""

    files: dict[str, str]
    sampling: Receipt


def site_receipt(method: str) -> str:
    """Return the name of the one receipt that `ctuq calibrate` leaves for a method."""
    return f"recalibrate/{method}"


def verify(study: StoredStudy, method: str) -> Verified:
    """Raise an InputError if the study is unfinished, or was rerun in part since `method` was calibrated."""
    used = [SCANNER, *study.weights(method), *study.calibration_files(method)]
    _require(study, used)
    receipts = _receipts(study, method)
    used += [path for path in receipts[-1].outputs if path in (probe_file(method), acquisitions_file(method))]
    _require(study, used)
    files = {path: file_digest(study.folder / path) for path in used}
    recorded: dict[str, str] = {}
    for receipt in receipts:
        _check_settings(study, receipt)
        for path, digest in (receipt.inputs | receipt.outputs).items():
            if files.get(path, digest) != digest:
                raise _refusal(study, f"{path} has changed since {method} was calibrated and scored")
            if recorded.setdefault(path, digest) != digest:
                raise _refusal(study, f"{method} has been run again since it was calibrated")
    if {path for path in recorded if path.startswith("models/")} != set(study.weights(method)):
        raise _refusal(study, f"{method} was calibrated with other members than ensemble.seeds lists")
    return Verified(files, receipts[0])


def _require(study: StoredStudy, paths: list[str]) -> None:
    for path in paths:
        if not (study.folder / path).is_file():
            raise _refusal(study, f"it lacks {path}")


def _receipts(study: StoredStudy, method: str) -> list[Receipt]:
    """Return the receipts of the jobs that lead from the weights to λ and the review threshold."""

    def read(name: str) -> Receipt:
        if (receipt := read_receipt(study.folder, name)) is None:
            raise _refusal(study, f"receipts/{name}.json is missing or damaged")
        return receipt

    if study.derived:
        return [read(site_receipt(method))]
    if not study.calibration_files(method):
        return [read(f"infer/{method}-0")]
    calibration = read(f"calibrate/{method}")
    predictions = [PurePosixPath(path) for path in calibration.inputs if path.startswith("predictions/")]
    parts = sorted({path.stem.rpartition("-")[2] for path in predictions})
    review = [read(f"detect/{method}")] if study.settings.specs[method].has_intervals else []
    return [*(read(f"infer/{method}-{part}") for part in parts), calibration, *review]


def _check_settings(study: StoredStudy, receipt: Receipt) -> None:
    stated = flatten(study.settings.model_dump(mode="json"))
    for key, value in receipt.settings.items():
        if key != _WITHOUT_EFFECT and stated.get(key, value) != value:
            raise _refusal(
                study,
                f"study.json has {key}={json.dumps(stated[key])}, "
                f"but the results were made with {json.dumps(value)}",
            )


def _refusal(study: StoredStudy, cause: str) -> InputError:
    if study.pack:
        return InputError(f"{study.pack} is damaged: {cause}. Copy it or pack it again.")
    command = "ctuq calibrate" if study.derived else "ctuq run"
    return InputError(
        f"{study.folder} is unfinished or only partly up to date: {cause}. "
        f"Run the `{command}` that made it to its end, or copy the whole study again."
    )
