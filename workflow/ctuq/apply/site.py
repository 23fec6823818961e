"""Which of a site's patients and slices may calibrate a study."""

from collections.abc import Collection

import pandas as pd

from ctuq.datasets.index import read_index
from ctuq.datasets.splits import spread_slices
from ctuq.errors import InputError
from ctuq.io.storage import is_unchanged, read_json
from ctuq.study.receipts import read_receipt
from ctuq.study.stored import StoredStudy

SLICES = "data/slices.csv"
# In a folder made by `ctuq calibrate`: the digests of the slices that the networks have seen.
SEEN = "data/seen.json"


def seen_slices(study: StoredStudy) -> list[str]:
    """The digests of the training and validation slices."""
    # A copy may have only the table of all splits. That one the user may have edited.
    tables = [study.folder / "data" / "splits" / f"{split}.csv" for split in ("train", "validation")]
    split = read_receipt(study.folder, "split")
    if not all(path.exists() for path in tables) and (split is None or SLICES in split.outputs):
        tables = [study.folder / SLICES]
    path = study.folder / SEEN if study.recalibrated else tables[0]
    try:
        if study.recalibrated:
            return read_json(path)
        if split and not all(
            is_unchanged(t, split.outputs[t.relative_to(study.folder).as_posix()]) for t in tables
        ):
            raise ValueError("edited")
        slices = pd.concat(map(read_index, tables))
        return sorted(slices.loc[slices["split"].isin(["train", "validation"]), "digest"])
    except (OSError, ValueError, KeyError) as error:
        raise InputError(
            f"{path} is missing or damaged, and tells which patients the networks were trained on. "
            "Copy it from the study."
        ) from error


def unfit_patients(scans: pd.DataFrame, seen: Collection[str]) -> dict[str, str]:
    """The patients who would make the guarantee false, and why. Pixels tell, since ids may not."""
    trained = scans.loc[scans["digest"].isin(seen), "patient"]
    unfit = dict.fromkeys(trained, "the networks were trained or validated on this patient")
    owners = scans.groupby("digest")["patient"].transform("first")
    for patient, owner in zip(scans["patient"], owners, strict=True):
        if patient != owner:
            unfit.setdefault(patient, f"a copy of the patient {owner}")
    return unfit


def choose_slices(scans: pd.DataFrame, most: int | None, seed: int) -> pd.DataFrame:
    """At most `most` slices of each patient, picked as a study picks those of its own calibration set."""
    return spread_slices(scans, dict.fromkeys(sorted(set(scans["patient"])), most), seed).assign(
        split="calibration"
    )
