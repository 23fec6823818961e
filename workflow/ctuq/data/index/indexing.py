"""The index: a row for each usable slice, and for each skipped file or slice with its reason."""

import hashlib
import posixpath
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ctuq.data.index.table import CLUES, NUMBERS, OK, PART_COLUMNS, SAME_POSITION_MM, TYPES
from ctuq.data.patients import of_scans
from ctuq.data.scans.frames import Frame, Scan
from ctuq.data.scans.reading import Opener, open_scan, standard_frame
from ctuq.data.scans.volumes.files import VOLUME_SUFFIX, data_file
from ctuq.data.scans.zips import list_members
from ctuq.domains.domain import Domain
from ctuq.io.unusable import Unusable, as_unusable

_ORDER = ["patient", "series", "z", "file", "frame"]
_EMPTY_ROW = {column: "" for column in PART_COLUMNS if column not in NUMBERS} | {"frame": 0}
_NOTICES_SHOWN = 5

Row = dict[str, Any]


def index_files(root: Path, files: Iterable[str], domain: Domain, opener: Opener = open_scan) -> pd.DataFrame:
    """Decode every slice of `files`. Pass the result through `merge_indexes`, even if it is the only one.

    `z` is the position along the slice normal in mm, rising toward the head. `rows`, `cols`, `mean_hu` and
    `digest` describe the slice once it is clipped and upright. `data_file` holds the pixels of a header.
    """
    rows = []
    for file in files:
        index = _index_zip if file.lower().endswith(".zip") else _index_file
        rows += [_EMPTY_ROW | row for row in index(root, file, domain, opener)]
    return _in_order(pd.DataFrame(rows, columns=PART_COLUMNS).astype(TYPES))


def _index_zip(root: Path, file: str, domain: Domain, opener: Opener) -> list[Row]:
    try:
        with as_unusable():
            members = list_members(root / file) if (root / file).is_file() else []
        rows = [row for member in members for row in _index_file(root, f"{file}/{member}", domain, opener)]
        if all(row["status"].startswith("skipped: not a scan: neither") for row in rows):
            raise Unusable("not a scan: a zip without DICOM, MetaImage, NIfTI or NRRD")
    except Unusable as reason:
        return [{"file": file, "status": f"skipped: {reason}"}]
    return rows


def _index_file(root: Path, file: str, domain: Domain, opener: Opener) -> list[Row]:
    source = {"file": file}
    with suppress(Unusable), as_unusable():  # if this fails, so does the opener, which gives the reason
        source["data_file"] = data_file(root, file)
    if VOLUME_SUFFIX.search(file):  # these outweigh the empty ids of its header
        source["patient"], source["series"], _ = of_scans.identify_volume(file)
    try:
        scan = opener(root, file, domain)
    except Unusable as reason:
        return [{"patient": reason.patient, "series": reason.series, "status": f"skipped: {reason}"} | source]
    source = {"patient": scan.patient, "series": scan.series, "notice": scan.notice} | source
    rows = [source | _index_frame(file, scan, frame, domain) for frame in range(scan.frames)]
    if any(row["status"] == OK for row in rows):
        return rows
    # A mask is one skipped file, not hundreds of skipped slices. Its middle slice gives the reason.
    return [rows[len(rows) // 2] | {"frame": 0}]


def _index_frame(file: str, scan: Scan, number: int, domain: Domain) -> Row:
    try:
        with as_unusable():
            frame = standard_frame(scan.read(number), domain)
            clues = _clues(file, scan, number, _grid(frame))
    except Unusable as reason:
        return {"frame": number, "status": f"skipped: {reason}"}
    return clues | {
        "z": round(frame.z, 4) + 0.0,
        "rows": frame.values.shape[0],
        "cols": frame.values.shape[1],
        "pixel_mm": round(float(frame.spacing_mm.max()), 6),
        "mean_hu": round(float(frame.values.mean(dtype=np.float64)), 4 + domain.decimals),
        "status": OK,
        "frame": number,
        "digest": frame.digest,
    }


def _clues(file: str, scan: Scan, number: int, grid: str) -> Row:
    """Return the columns from which `merge_indexes` infers a slice's patient and series."""
    if scan.clues is None:
        return {"grid": grid, "patient_from": of_scans.identify_volume(file)[2]}
    # With no id at all, a series is the files of one folder that have one grid.
    folder = posixpath.dirname(file) or "unnamed"
    header = scan.clues(number)
    named, acquisition = header["PatientID"], header["acquisition"]
    series = scan.series or f"{folder}:{grid[:6]}"
    if not header["SeriesInstanceUID"]:
        if header["SeriesNumber"]:
            series += f"/{header['SeriesNumber']}"
        # Numbers repeat between studies, or are removed too. A description is free text, so it is not kept.
        acquisition += " " + _digest([folder, grid, header["SeriesDescription"]])
    return {
        "grid": grid,
        "patient": scan.patient or folder,
        "series": series,
        "patient_from": of_scans.PATIENT_ID if named else of_scans.UID if scan.series else of_scans.FOLDER,
        "study_uid": scan.study_uid,
        "reference_uid": scan.frame_of_reference_uid,
        "person": "" if named else of_scans.person_digest(header["PatientName"], header["PatientBirthDate"]),
        "acquisition": acquisition,
        "moment": header["moment"],
    }


def _grid(frame: Frame) -> str:
    """Hash the shape, spacing, orientation and x and y of a slice, which those of one volume share."""
    # From one tilted slice to the next, x and y move in some scanners and not in others.
    corner_mm = frame.origin[:2] if frame.normal[2] > 0.9999 else np.zeros(2)
    numbers = np.r_[frame.values.shape, frame.col_step.round(3), frame.row_step.round(3), corner_mm.round()]
    return _digest((numbers + 0.0).tolist())


def _digest(values: list[Any]) -> str:
    return hashlib.sha256(ascii(values).encode()).hexdigest()[:12]


def _in_order(index: pd.DataFrame) -> pd.DataFrame:
    """Sort, and drop the rows of data files, which are part of their header's scan."""
    index = index[(index["status"] == OK) | ~index["file"].isin(index["data_file"])]
    return index.sort_values(_ORDER, ignore_index=True)


def merge_indexes(frames: Iterable[pd.DataFrame], domain: Domain) -> pd.DataFrame:
    """Join indexes in order of patient, series and position. Of slices at one position, keep the first.

    Patients and series are settled here, where all files are known. `patient_from` says from what.
    """
    index = _in_order(pd.concat(list(frames), ignore_index=True))
    if (ok := index["status"] == OK).any():
        scans = of_scans.infer_patients(index[ok], domain.alike_within)
        # Where ids were joined, skipped files get the new id too.
        names = dict(zip(index.loc[ok, "patient"], scans["patient"], strict=True))
        index["patient"] = index["patient"].map(names).fillna(index["patient"])
        index.loc[ok, "patient_from"] = scans["patient_from"]
        index.loc[ok, "series"] = _separate_acquisitions(scans.sort_values(_ORDER))
    index = _in_order(index.drop(columns=CLUES))
    usable = index[index["status"] == OK]
    repeated = usable.groupby(["patient", "series"])["z"].diff() < SAME_POSITION_MM
    kept = usable["file"].mask(repeated).ffill()[repeated]
    index.loc[kept.index, "status"] = "skipped: duplicate: at the same position as " + kept
    return index


def _separate_acquisitions(scans: pd.DataFrame) -> pd.Series:
    """Return the series of each row of `scans`, which are in order of position.

    A series with several passes over the same anatomy, such as contrast phases, becomes SERIES#1, SERIES#2.
    """
    series = scans["series"].copy()
    grouped = scans.groupby(["patient", "series"])
    mixed = grouped["acquisition"].transform("nunique") > 1
    mixed |= (grouped["z"].diff() < SAME_POSITION_MM).groupby(grouped.ngroup()).transform("any")
    for _, rows in scans[mixed].groupby(["patient", "series"]):
        passes = _by_acquisition(rows)
        if not passes.any():
            passes = _by_moment(rows)
        if passes.any():
            series[rows.index] = rows["series"] + "#" + (passes + 1).astype("str")
    return series


def _by_acquisition(rows: pd.DataFrame) -> pd.Series:
    """Number the passes by acquisition. Those that follow each other along the body share a number."""
    spans = rows.groupby("acquisition")["z"].agg(["min", "max"])
    low, high = spans.to_numpy().T
    passes = np.zeros(len(spans), int)
    for new in range(1, len(spans)):
        shared_mm = np.minimum(high[:new], high[new]) - np.maximum(low[:new], low[new])
        shorter_mm = np.minimum((high - low)[:new], high[new] - low[new])
        taken = set(passes[:new][shared_mm > shorter_mm / 2 - SAME_POSITION_MM])
        passes[new] = min(set(range(len(taken) + 1)) - taken)
    return rows["acquisition"].map(pd.Series(passes, spans.index))


def _by_moment(rows: pd.DataFrame) -> pd.Series:
    """Number the passes by time: if many positions are imaged again, the second images are a pass."""
    position = (rows["z"].diff() >= SAME_POSITION_MM).cumsum()
    # Where an anonymiser left two images no different moments, the names of their files decide.
    first_file = rows["file"].groupby([position, rows["digest"]]).transform("min")
    passes = (rows["moment"] + " " + first_file).groupby(position).rank(method="dense").astype(int) - 1
    repeated = (rows["digest"].groupby(position).nunique() > 1).sum()
    return passes if repeated >= max(2, position.nunique() / 2) else pd.Series(0, rows.index)


def describe_notices(scans: pd.DataFrame) -> list[str]:
    """Return what the user should know about the files of these usable rows."""
    noticed = scans[scans["notice"] != ""].drop_duplicates("file")
    lines = [f"Check {row.file}: {row.notice}." for row in noticed[:_NOTICES_SHOWN].itertuples()]
    if len(noticed) > _NOTICES_SHOWN:
        lines.append(f"Files with such a notice that are not listed: {len(noticed) - _NOTICES_SHOWN:,}.")
    return lines
