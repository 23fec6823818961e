"""Infer which ids are one patient, where the files have no PatientID or give one volume several.

The guarantee counts patients, and one person who counts twice makes it false. So the rules here only ever
join the ids that the files gave. They see the whole index, and so do not depend on how it was shared out.
"""

import hashlib
import posixpath
import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from ctuq.data.download import luna16
from ctuq.data.index.table import SAME_POSITION_MM
from ctuq.data.patients.folders import BIDS_SUBJECT, ScanFile, person_folders, without_suffix

# The values of the column `patient_from`.
PATIENT_ID, SUBJECT, FILE_NAME = "PatientID", "subject in file name", "file name"
UID, FOLDER, HEADER, STACK = "UID", "folder", "shared header", "stack"

# Neighbouring slices of one volume are at most this far apart.
MAX_STEP_MM = 25.0
_CLOSE_MM = 5.0
# So many slices of different people are not alike by chance, however they are spaced.
_MANY = 8
# Positions are often rounded to 0.1 mm.
_EVEN_MM = 0.11
_PLACEHOLDER = re.compile(r"ANON[A-Z]*|UNKNOWN|NONE|N/?A|NULL|REMOVED|TEST|PATIENT|ID|[\W_0X]")
# The letters of an id that any site might give out, such as P07, CT-Case-12 or sub-01.
_COMMON_LETTERS = re.compile(
    r"(ANON[A-Z]*|UNKNOWN|PATIENT|PAT|CASE|SUBJECT|SUBJ|SUB|PARTICIPANT|PERSON|VOLUNTEER|STUDY|SCAN|SAMPLE"
    r"|TEST|TRAIN|PHANTOM|CHEST|THORAX|LUNG|MRN|CT|ID)*[A-Z]{0,2}"
)
_SOURCES = {
    STACK: "slices that stack into one volume, although their ids or file names differ. "
    "Each such volume counts as one {person}",
    HEADER: "studies that share a FrameOfReferenceUID, or a name and birth date, since PatientID is empty",
    FOLDER: "the folders, since the files name no {subject}. Each such folder counts as one {person}. If "
    "one holds several, give each a folder at the top, a PatientID, or volumes whose names start with "
    "sub-ID_",
    UID: "the study or series UID, since PatientID is empty. A {person}'s other study would count again",
    FILE_NAME: "the names of volume files. A {person}'s other volume would count again, unless both lie in "
    "that {person}'s own folder or their names start with the same sub-ID_",
    SUBJECT: "the sub-ID_ or LUNA16 UID in the names of volume files",
}


def identify_volume(file: str) -> tuple[str, str, str]:
    """Return the patient, the series and `patient_from` of a volume file, whose header names neither."""
    path = without_suffix(file)
    name = posixpath.basename(path)
    if known := luna16.series().get(name.partition("#")[0]):  # a zip may hold it twice
        return known.patient, known.uid, SUBJECT
    if (subject := BIDS_SUBJECT.match(name)) and name.startswith(f"{subject[1]}_"):
        return subject[1], file, SUBJECT
    return path, file, FILE_NAME  # the whole path, since a name such as ct.nii is often shared


def is_placeholder(text: str) -> bool:
    """Tell whether `text` is empty, or what an anonymiser writes for everyone."""
    return not _PLACEHOLDER.sub("", text.upper())


def is_generic(patient: str) -> bool:
    """Tell whether unrelated people may well have this id, since it is a placeholder, a word or a count.

    A record number of six digits or more is not generic, nor is an id that names its collection.
    """
    letters, digits = re.sub(r"[\W\d_]", "", patient.upper()), re.sub(r"\D", "", patient)
    count = len(digits) < 6 or len(digits.lstrip("0")) < 4 or "1234567890".startswith(digits)
    word = not digits and len(letters) < 10
    return is_placeholder(patient) or word or (count and bool(_COMMON_LETTERS.fullmatch(letters)))


def person_digest(name: str, born: str) -> str:
    """Hash a name and birth date, into so few digits that very many other people give the same."""
    if is_placeholder(name):
        return ""
    return hashlib.sha256(ascii([name.upper(), born]).encode()).hexdigest()[:6]


def infer_patients(scans: pd.DataFrame, alike_within: float) -> pd.DataFrame:
    """Return the usable rows of an index, with `patient`, `series` and `patient_from` settled.

    Two slices are alike if their means differ by less than `alike_within`.
    """
    if scans["patient"].nunique() == scans["series"].nunique() == 1:
        return scans
    from scipy.cluster.hierarchy import DisjointSet  # slow to load, and indexing jobs do without

    people = DisjointSet(scans["patient"].unique())
    sources: dict[str, str] = {}
    series = scans["series"].copy()

    def join(rows: pd.DataFrame, source: str) -> None:
        first, *others = rows["patient"].unique()
        for other in others:
            if people.merge(first, other):
                sources.setdefault(other, source)

    unnamed = scans["patient_from"].isin([UID, FOLDER])
    for rows in _stacks(scans, alike_within):
        join(rows, STACK)
        unnamed[rows.index] |= rows["patient"].nunique() > 1  # ids that change within a volume say nothing
        # If positions repeat, the stack holds several volumes, and one series would drop slices.
        volumes = [own for _, own in rows.groupby("acquisition")] if _repeats_position(rows) else [rows]
        for volume in volumes:
            if not _repeats_position(volume):
                series[volume.index] = volume["series"].min()
    for rows in _continued_volumes(scans):
        join(rows, STACK)
    for rows in _sharing_a_header(scans, scans[unnamed]):
        join(rows, HEADER)
    for rows in _sharing_a_folder(scans, unnamed):
        join(rows, FOLDER)

    # A PatientID names its group, if there is one, or else a subject's id.
    given = scans.drop_duplicates("patient").set_index("patient")["patient_from"].to_dict()
    names: dict[str, str] = {}
    origins = {}
    for group in people.subsets():
        name = min(
            group, key=lambda patient: (given[patient] != PATIENT_ID, given[patient] != SUBJECT, patient)
        )
        reasons = {sources[patient] for patient in group if patient in sources}
        names |= dict.fromkeys(group, name)
        origins[name] = min(reasons, key=list(_SOURCES).index, default=given[name])
    patient = scans["patient"].map(names)
    return scans.assign(patient=patient, series=series, patient_from=patient.map(origins))


def describe_patients(scans: pd.DataFrame, subject: str = "patient") -> list[str]:
    """Return a sentence for each way in which the patients of these usable rows were inferred."""
    counts = scans.groupby("patient_from")["patient"].nunique()
    nouns = {"subject": subject, "person": "person" if subject == "patient" else subject}
    notes = [
        f"{counts[source]:,} {subject}{' is' if counts[source] == 1 else 's are'} inferred from "
        f"{words.format_map(nouns)}."
        for source, words in _SOURCES.items()
        if source in counts
    ]
    series_counts = scans[scans["patient_from"] == PATIENT_ID].groupby("patient")["series"].nunique()
    for patient, count in series_counts.items():
        if count > 1 and is_placeholder(str(patient)):
            notes.append(
                f"The PatientID {patient} looks like a placeholder, and its {count:,} series count as one "
                f"{subject}. If they are of several, give each their own PatientID."
            )
    return notes


def _repeats_position(rows: pd.DataFrame) -> bool:
    return bool((np.diff(np.sort(rows["z"])) < SAME_POSITION_MM).any())


def _stacks(scans: pd.DataFrame, alike_within: float) -> Iterator[pd.DataFrame]:
    """Yield the groups of slices that each have an id of their own, but are one volume."""
    alone = ~scans.duplicated("patient", keep=False)
    unnamed = scans["patient_from"].isin([UID, FOLDER])
    lone = scans[alone | (unnamed & ~scans.duplicated("series", keep=False))]
    lone = lone.assign(folder=lone["file"].map(posixpath.dirname))
    # Folder by folder first, since people in a folder each may well share a grid.
    for keys in (["series"], ["grid", "folder"], ["grid"]):
        groups = lone[lone.duplicated(keys, keep=False)].groupby(keys)
        stacks = [rows for _, rows in groups if _is_stack(rows, alike_within)]
        yield from stacks
        lone = lone.drop([row for rows in stacks for row in rows.index])


def _is_stack(rows: pd.DataFrame, alike_within: float) -> bool:
    """Tell whether slices are one volume. A PatientID takes more evidence to overrule than a UID or name."""
    sources, one_folder = set(rows["patient_from"]), rows["folder"].nunique() == 1
    positions, by_name = rows["z"].nunique(), sources == {FILE_NAME}
    alike = rows.sort_values(["z", "file"])["mean_hu"].diff().abs().median() < alike_within
    if positions == 1:
        # Converters often give each slice's file the same position. Then only the pixels can tell.
        return by_name and one_folder and alike
    if not sources & {PATIENT_ID, SUBJECT}:
        # Scanners have a few favourite grids, so a pair in two folders is often chance.
        close = alike and np.median(np.diff(np.unique(rows["z"]))) <= _CLOSE_MM
        if one_folder or close or positions >= _MANY:
            return True
    one_study = rows["study_uid"].iloc[0] != "" and rows["study_uid"].nunique() == 1
    if one_study or rows["series"].nunique() == 1 or (one_folder and alike and positions >= _MANY):
        return True
    # People in a folder each who share a grid are alike too, so among them only even steps tell.
    return _share_between_neighbours(rows, alike_within) >= 1 / 3


def _share_between_neighbours(rows: pd.DataFrame, alike_within: float) -> float:
    """Return the share of positions that lie midway between two others whose slices are like theirs."""
    means = rows.groupby("z")["mean_hu"].median()
    z = means.index.to_series()
    # The slices of other people may lie in between, so look past the nearest.
    reach = range(1, min(len(z), 9))
    steps = {
        lag: z.diff(lag).abs().where(means.diff(lag).abs() < alike_within).to_numpy()
        for lag in (*reach, *(-lag for lag in reach))
    }
    midway = [
        (abs(steps[a] - steps[-b]) < _EVEN_MM) & (steps[a] <= MAX_STEP_MM) for a in reach for b in reach
    ]
    return float(np.any(midway, axis=0).mean())


def _continued_volumes(scans: pd.DataFrame) -> Iterator[pd.DataFrame]:
    """Yield volumes without a PatientID of which one starts a step after another ends."""
    unnamed = scans[scans["patient_from"].isin([UID, FOLDER, FILE_NAME])].sort_values(["z", "file"])
    pieces = unnamed.groupby(["grid", "patient", "series"])["z"].agg(["min", "max", "size"]).reset_index()
    for _, rows in pieces[pieces.duplicated("grid", keep=False)].groupby("grid"):
        low, high, size = rows[["min", "max", "size"]].to_numpy(float).T
        for piece in np.flatnonzero((size > 1) & (high > low)):
            step_mm = (high[piece] - low[piece]) / (size[piece] - 1)
            gaps_mm = np.maximum(low - high[piece], low[piece] - high)
            if len(adjacent := np.flatnonzero(abs(gaps_mm - step_mm) < _EVEN_MM)):
                yield rows.iloc[[piece, *adjacent]]


def _sharing_a_header(scans: pd.DataFrame, unnamed: pd.DataFrame) -> Iterator[pd.DataFrame]:
    """Yield the groups of `unnamed` rows that share a study, a frame of reference, or name and birth date."""
    if unnamed.empty:
        return
    named = scans[scans["patient_from"] == PATIENT_ID].drop(unnamed.index, errors="ignore")
    for column in ("study_uid", "reference_uid", "person"):
        # Files that lost their PatientID join one patient who has it. Two PatientIDs are never joined.
        known = named[named[column].isin(unnamed[column])].drop_duplicates(column)
        for value, rows in pd.concat([known, unnamed]).groupby(column):
            if value:
                yield rows


def _sharing_a_folder(scans: pd.DataFrame, unnamed: pd.Series) -> Iterator[pd.DataFrame]:
    """Yield the rows of each person's folder. Those that name no patient join the one that others name."""
    volume = (scans["patient_from"] == FILE_NAME) & ~unnamed
    if not (unnamed | volume).any():
        return
    files = scans.assign(stated=scans["patient"].mask(unnamed | volume, ""), volume=volume)
    files = files.drop_duplicates("file")
    folders = person_folders([*map(ScanFile, files["file"], files["stated"], files["volume"])])
    for _, rows in scans.groupby(scans["file"].map(folders)):
        if rows.loc[~(unnamed | volume), "patient"].nunique() <= 1:
            yield rows
