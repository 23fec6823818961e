"""What a study's networks have seen, and so which of a site's patients must not calibrate it.

It is a set of texts, which a pack or a recalibrated study lists in data/seen.json:

    DIGEST       of the pixels of a training or validation slice
    id:DIGEST    of an id that only that patient has, or of the UID of one of their series
    name:DIGEST  of an id that anyone might have, such as 001 or the name of a file
"""

import hashlib
import re
from collections.abc import Collection
from pathlib import Path

import pandas as pd

from ctuq.data.download import luna16
from ctuq.data.index.table import read_index
from ctuq.data.patients.of_scans import is_generic
from ctuq.data.scans.volumes.files import VOLUME_SUFFIX
from ctuq.errors import InputError
from ctuq.io.storage import is_unchanged, read_json, write_json
from ctuq.io.text import first_few
from ctuq.study.receipts import read_receipt
from ctuq.study.stored import StoredStudy

SLICES, _SEEN = "data/slices.csv", "data/seen.json"
_SPLITS = ["train", "validation"]
# The UID that a series' name starts with. Shorter ones are made up, and recur.
_UID = re.compile(r"[12]\.[\d.]{18,}(?=$|[#/])")
# The name of a series whose DICOM files have no id at all, so that their folder names the patient.
_SERIES_OF_FOLDER = re.compile(r":[0-9a-f]{6}($|[#/])")


def read_seen(study: StoredStudy) -> frozenset[str]:
    """Return what the networks of `study` were trained or validated on."""
    # data/slices.csv is used only if the splits' own tables were not copied, since users edit it.
    tables = [f"data/splits/{split}.csv" for split in _SPLITS]
    split = read_receipt(study.folder, "split")
    if not all((study.folder / name).exists() for name in tables) and (not split or SLICES in split.outputs):
        tables = [SLICES]
    path = study.folder / (_SEEN if study.derived else tables[0])
    try:
        if study.derived:
            listed = read_json(path)
            if not (isinstance(listed, list) and all(isinstance(entry, str) for entry in listed)):
                raise ValueError("no list of texts")
            return frozenset(listed)
        if split and not all(is_unchanged(study.folder / name, split.outputs[name]) for name in tables):
            raise ValueError("edited")
        slices = pd.concat(read_index(study.folder / name) for name in tables)
        return seen_in(slices[slices["split"].isin(_SPLITS)])
    except (OSError, ValueError, KeyError) as error:
        raise InputError(
            f"{path} is missing or damaged, and tells what the networks were trained on. "
            "Copy it from the study."
        ) from error


def write_seen(seen: Collection[str], folder: Path) -> None:
    write_json(folder / _SEEN, sorted(seen))


def seen_in(slices: pd.DataFrame) -> frozenset[str]:
    """Return what a network has seen that was trained on these rows of an index."""
    seen = {*slices["digest"], *(_hashed("id", uid) for uid in _ids_of_series(slices)["id"])}
    for patient, series, file in slices[["patient", "series", "file"]].drop_duplicates().to_numpy():
        from_path = VOLUME_SUFFIX.search(file) or _SERIES_OF_FOLDER.search(series)
        seen.add(_hashed("name" if from_path or is_generic(patient) else "id", patient))
    return frozenset(seen)


def leaked_patients(scans: pd.DataFrame, seen: Collection[str], subject: str = "patient") -> dict[str, str]:
    """Return the patients who would make the guarantee false, each with the reason.

    `scans` has a row for each slice, with its `patient`, `series` and `digest`. Those whom the networks have
    `seen` are known by a slice's pixels, their id or a series' UID, and copies of another by their pixels.
    """
    ids = [(patient, name) for patient in scans["patient"].unique() for name in _names_within(patient)]
    ids += _ids_of_series(scans).itertuples(index=False, name=None)
    known = {patient for patient, name in ids if _hashed("id", name) in seen}
    trained = f"the networks were trained or validated on this {subject}"
    leaked = dict.fromkeys(sorted(known), f"{trained}, going by an id or a series UID")
    leaked |= dict.fromkeys(scans.loc[scans["digest"].isin(seen), "patient"], trained)
    # A leaked patient comes first, so that their copy under another id is not the one that stays.
    ordered = scans.sort_values("patient", key=lambda patients: ~patients.isin(leaked), kind="stable")
    owners = ordered.groupby("digest")["patient"].transform("first")
    for patient, owner in zip(ordered["patient"], owners, strict=True):
        if patient != owner:
            leaked.setdefault(patient, f"a copy of the {subject} {owner}")
    return leaked


def describe_namesakes(scans: pd.DataFrame, seen: Collection[str], subject: str = "patient") -> list[str]:
    """Return a sentence on the patients of `scans` who share a common id with a training patient, if any."""
    namesakes = [patient for patient in scans["patient"].unique() if _hashed("name", patient) in seen]
    if not namesakes:
        return []
    return [
        f"{subject.capitalize()}s with the id of a training {subject}: {len(namesakes):,} "
        f"({first_few(namesakes)}). Such an id is common, so they count. If they are the same {subject}s, "
        "remove them and calibrate again."
    ]


def _ids_of_series(slices: pd.DataFrame) -> pd.DataFrame:
    """Return rows of `patient` and `id`: each series' UID, and its LIDC-IDRI id if LUNA16 has the series."""
    pairs = slices[["patient", "series"]].drop_duplicates().to_numpy()
    uids = {(patient, uid[0]) for patient, series in pairs if (uid := _UID.match(series))}
    listed = [(patient, luna16.series()[uid].patient) for patient, uid in uids if uid in luna16.series()]
    # A UID that several patients have is an anonymiser's placeholder.
    own = pd.DataFrame(sorted(uids), columns=["patient", "id"]).drop_duplicates("id", keep=False)
    return pd.concat([own, pd.DataFrame(listed, columns=["patient", "id"])])


def _names_within(patient: str) -> set[str]:
    """Return the ids that a converted scan's path may hold: scans/A-01_ct holds A-01."""
    parts = (patient, *patient.split("/"))
    return {part[: end.start()] for part in parts for end in re.finditer(r"[_ ]|\.zip$|$", part)}


def _hashed(kind: str, name: str) -> str:
    return f"{kind}:{hashlib.sha256(ascii(name.strip().upper()).encode()).hexdigest()[:16]}"
