"""The index: a row for each usable slice, and for each skipped file or slice with its reason."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ctuq.data.frames import Scan, Unusable
from ctuq.data.scans import as_unusable, open_scan, read_frame
from ctuq.data.staging import VOLUME_SUFFIX
from ctuq.data.volumes import pixel_file
from ctuq.data.zips import list_members
from ctuq.storage import atomic

OK = "ok"
PUBLIC_COLUMNS = ["patient", "series", "file", "z", "rows", "cols", "pixel_mm", "mean_hu", "status"]
COLUMNS = [*PUBLIC_COLUMNS, "frame", "digest", "data_file"]
SAME_POSITION_MM = 0.005

_NUMBERS = {"z": "float64", "rows": "Int64", "cols": "Int64", "pixel_mm": "float64", "mean_hu": "float64"}
_TEXTS = ["patient", "series", "file", "status", "digest", "data_file", "split"]
_TYPES = {**_NUMBERS, "frame": "int64", **dict.fromkeys(_TEXTS, "str")}
_EMPTY_ROW = {"patient": "", "series": "", "frame": 0, "digest": "", "data_file": ""}

Row = dict[str, Any]


def index_files(root: Path, files: Iterable[str]) -> pd.DataFrame:
    """Decode every slice of `files`. Pass the result through `merge_indexes`, even if it is the only one.

    `z` is the position along the slice normal in mm, rising toward the head. `rows`, `cols`, `mean_hu` and
    `digest` describe the slice once it is clipped and upright. `data_file` holds the pixels of a .mhd.
    """
    rows = [_EMPTY_ROW | row for file in files for row in _index_path(root, file)]
    index = pd.DataFrame(rows, columns=COLUMNS).astype({column: _TYPES[column] for column in COLUMNS})
    return _tidy(index)


def _index_path(root: Path, file: str) -> list[Row]:
    if not file.lower().endswith(".zip"):
        return _index_file(root, file)
    try:
        with as_unusable():
            members = list_members(root / file) if (root / file).is_file() else []
        if not any(VOLUME_SUFFIX.search(member) for member in members):
            raise Unusable("not a scan: a zip without MetaImage or NIfTI; unpack it if it holds DICOM")
    except Unusable as reason:
        return [{"file": file, "status": f"skipped: {reason}"}]
    return [row for member in members for row in _index_file(root, f"{file}/{member}")]


def _index_file(root: Path, file: str) -> list[Row]:
    source = {"file": file}
    with suppress(Unusable), as_unusable():  # opening the scan gives the reason
        source["data_file"] = pixel_file(root, file)
    try:
        scan = open_scan(root, file)
    except Unusable as reason:
        return [source | {"patient": reason.patient, "series": reason.series, "status": f"skipped: {reason}"}]
    source |= {"patient": scan.patient, "series": scan.series}
    rows = [source | _index_frame(scan, frame) for frame in range(scan.frames)]
    if any(row["status"] == OK for row in rows):
        return rows
    # A mask is one skipped file, not hundreds of skipped slices. Its middle says most about it.
    return [rows[len(rows) // 2] | {"frame": 0}]


def _index_frame(scan: Scan, number: int) -> Row:
    try:
        frame = read_frame(scan, number)
    except Unusable as reason:
        return {"frame": number, "status": f"skipped: {reason}"}
    return {
        "z": round(frame.z, 4) + 0.0,
        "rows": frame.hu.shape[0],
        "cols": frame.hu.shape[1],
        "pixel_mm": round(float(frame.spacing_mm.max()), 6),
        "mean_hu": round(float(frame.hu.mean(dtype=np.float64)), 4),
        "status": OK,
        "frame": number,
        "digest": frame.digest,
    }


def _tidy(index: pd.DataFrame) -> pd.DataFrame:
    """Sort, and drop the rows of data files, which are part of their header's scan."""
    index = index[(index["status"] == OK) | ~index["file"].isin(index["data_file"])]
    return index.sort_values(["patient", "series", "z", "file", "frame"], ignore_index=True)


def merge_indexes(frames: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """One index in order of patient, series and position. Of slices at one position, the first is kept."""
    index = _tidy(pd.concat(list(frames), ignore_index=True))
    usable = index[index["status"] == OK]
    repeated = usable.groupby(["patient", "series"])["z"].diff() < SAME_POSITION_MM
    kept = usable["file"].mask(repeated).ffill()[repeated]
    index.loc[kept.index, "status"] = "skipped: duplicate: at the same position as " + kept
    return index


def as_csv(index: pd.DataFrame) -> str:
    """Text that a spreadsheet would run gets a leading apostrophe, which `read_index` removes."""
    texts = index.columns.intersection(_TEXTS)
    escaped = {
        name: index[name].astype("str").str.replace(r"^(?=[=+\-@\t\r'])", "'", regex=True) for name in texts
    }
    return index.assign(**escaped).to_csv(index=False, lineterminator="\n")


def write_index(frame: pd.DataFrame, path: Path) -> None:
    with atomic(path) as partial:
        # File names need not be valid UTF-8.
        partial.write_bytes(as_csv(frame).encode("utf-8", "surrogateescape"))


def read_index(path: Path) -> pd.DataFrame:
    index = pd.read_csv(
        path,
        dtype=_TYPES,
        keep_default_na=False,
        na_values={column: [""] for column in _NUMBERS},
        encoding_errors="surrogateescape",
    )
    return index.assign(
        **{name: index[name].str.removeprefix("'") for name in index.columns.intersection(_TEXTS)}
    )
