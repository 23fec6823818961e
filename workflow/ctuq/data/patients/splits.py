"""Divide the patients among the splits, and choose which of their slices are used."""

import difflib
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from ctuq.data.index.table import OK
from ctuq.data.patients.splits_file import read_splits
from ctuq.errors import InputError
from ctuq.io.text import printable
from ctuq.layout import SPLITS
from ctuq.seeds import derive_seed

# Test comes first, so that its patients stay the same when the other counts change.
HELD_OUT = ("test", "calibration", "validation")


def choose_slices(
    index: pd.DataFrame,
    *,
    seed: int,
    patients: Mapping[str, int],
    slices_per_patient: int | None,
    train_slices: int | None,
    splits_file: Path | None,
) -> pd.DataFrame:
    """Return the rows of `index` that a study uses, with their `split`, in order of split and position.

    `patients` counts the held-out patients of each split, unless `splits_file` names them.
    `slices_per_patient` caps each held-out patient, and `train_slices` the training total; None means all.
    """
    usable = index[index["status"] == OK].sort_values(["patient", "series", "z"], ignore_index=True)
    if usable.empty:
        raise InputError(
            "None of the files is a usable axial CT slice. `ctuq inspect FOLDER` gives the reasons."
        )
    positions = usable.groupby("patient").indices
    ranked = sorted(positions, key=lambda patient: (derive_seed(seed, "split", patient), patient))
    splits = _draw_splits(ranked, patients) if splits_file is None else _listed_splits(index, splits_file)
    usable["split"] = usable["patient"].map(splits)
    _check_no_copies(usable.dropna(subset="split"))

    training = {patient: len(positions[patient]) for patient in ranked if splits.get(patient) == "train"}
    caps = dict.fromkeys(splits, slices_per_patient) | _equal_shares(train_slices, training)
    order = sorted(splits, key=lambda patient: (SPLITS.index(splits[patient]), patient))
    return spread_slices(usable, {name: caps[name] for name in order}, seed).reset_index(drop=True)


def spread_slices(scans: pd.DataFrame, caps: Mapping[str, int | None], seed: int) -> pd.DataFrame:
    """Return the rows of each patient of `caps`, in that order, thinned evenly to the patient's cap."""
    positions = scans.groupby("patient").indices
    chosen = [spread(positions[name], cap, derive_seed(seed, "slices", name)) for name, cap in caps.items()]
    return scans.iloc[np.concatenate(chosen)]


def left_out_patients(index: pd.DataFrame, splits_file: Path | None) -> dict[str, list[str]]:
    """Return the patients that the splits file omits (`unlisted`), or lists in vain (`unusable`)."""
    usable = _usable_patients(index)
    listed = set(read_splits(splits_file)) if splits_file else usable
    return {"unlisted": sorted(usable - listed), "unusable": sorted(listed - usable)}


def _usable_patients(index: pd.DataFrame) -> set[str]:
    return set(index.loc[index["status"] == OK, "patient"])


def _draw_splits(ranked: Sequence[str], counts: Mapping[str, int]) -> dict[str, str]:
    for split in HELD_OUT:
        if counts[split] < 1:
            raise InputError(f"The {split} split would be empty. Set data.patients.{split} to 1 or more.")
    held_out = [split for split in HELD_OUT for _ in range(min(counts[split], len(ranked)))]
    if len(held_out) >= len(ranked):
        asked = ", ".join(f"data.patients.{split}={counts[split]}" for split in reversed(HELD_OUT))
        raise InputError(
            f"Too few patients: the data hold {len(ranked)}, but {asked} and one to train on need "
            f"{sum(counts[split] for split in HELD_OUT) + 1}. "
            "Lower those settings with --set, give a splits file with --splits, or add scans."
        )
    return dict.fromkeys(ranked, "train") | dict(zip(ranked, held_out, strict=False))


def _listed_splits(index: pd.DataFrame, splits_file: Path) -> dict[str, str]:
    listed = read_splits(splits_file)
    scanned = set(index["patient"])
    if unknown := [patient for patient in listed if patient not in scanned]:
        raise InputError(
            f"{splits_file} lists patients that match no scan: "
            f"{_describe(unknown, scanned - listed.keys())}. "
            "Correct or remove them; `ctuq inspect FOLDER` shows the ids in the scans."
        )
    usable = _usable_patients(index)
    splits = {patient: split for patient, split in listed.items() if patient in usable}
    if empty := [split for split in SPLITS if split not in splits.values()]:
        raise InputError(
            f"No patient that {splits_file} puts in {' or '.join(empty)} has a usable slice. "
            "`ctuq inspect FOLDER` gives the reasons."
        )
    return splits


def _describe(unknown: Sequence[str], candidates: Collection[str]) -> str:
    named = []
    for patient in unknown[:10]:
        near = difflib.get_close_matches(patient, sorted(candidates), n=1)
        shown = printable(patient)
        named.append(f"{shown} (the scans have {near[0]})" if near else shown)
    return ", ".join(named) + (f" and {len(unknown) - 10} more" if len(unknown) > 10 else "")


def _check_no_copies(rows: pd.DataFrame) -> None:
    """Refuse a scan that has two ids, if it would be in two splits or count twice in calibration."""
    counted = rows["patient"].where(rows["split"] == "calibration", "")
    distinct = rows.assign(counted=counted).drop_duplicates(["digest", "split", "counted"])
    copies = distinct[distinct.duplicated("digest", keep=False)].sort_values(["digest", "file"])
    if not copies.empty:
        first, second = (
            f"{row.file} (patient {row.patient}, {row.split})" for row in copies[:2].itertuples()
        )
        raise InputError(
            f"{first} and {second} hold the same image, so one scan would be in two splits, or count twice "
            "in calibration. Remove one copy, or put both patients in train with --splits."
        )


def _equal_shares(total: int | None, available: Mapping[str, int]) -> dict[str, int]:
    """Share `total` slices equally, as far as each patient has them. Others make up for short scans."""
    left = sum(available.values()) if total is None else total
    shares = {}
    for done, patient in enumerate(sorted(available, key=available.__getitem__)):
        shares[patient] = min(available[patient], left // (len(available) - done))
        left -= shares[patient]
    return shares


def spread(positions: np.ndarray, count: int | None, seed: int) -> np.ndarray:
    """Choose `count` evenly spaced positions from a random start, so that every level is as likely."""
    if count is None or count >= len(positions):
        return positions[:count]
    return positions[(seed % len(positions) + np.arange(count) * len(positions)) // max(count, 1)]
