"""LUNA16's catalogue: its archives on Zenodo, and the patient of each scan.

The Snakefile imports this module, so it uses the standard library only.
"""

import csv
import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

from ctuq.errors import InputError

ZENODO = "https://zenodo.org"
CATALOGUE = Path(__file__).parent / "catalogue"


class Archive(NamedTuple):
    file: str
    record: str
    bytes: int
    md5: str
    scans: int


class Series(NamedTuple):
    uid: str
    patient: str
    subset: int
    slices: int


def archives() -> list[Archive]:
    """The ten zips of LUNA16."""
    return read_catalogue(CATALOGUE / "archives.csv")


def read_catalogue(path: Path) -> list[Archive]:
    """The archives in a CSV file with the columns file, record, bytes, md5 and scans."""
    try:
        with path.open(encoding="utf-8-sig", newline="") as stream:
            rows = list(csv.DictReader(stream, restval=""))
    except (OSError, UnicodeDecodeError, csv.Error) as error:
        raise InputError(f"The catalogue {path} cannot be read as UTF-8 CSV: {error}") from error
    if not rows or not set(Archive._fields) <= set(rows[0]):
        raise InputError(
            f"The catalogue {path} needs the header {','.join(Archive._fields)} and a row a zip."
        )
    return [_archive(row, f"{path}, row {number}") for number, row in enumerate(rows, start=2)]


def _archive(row: dict[str, str], place: str) -> Archive:
    forms = {
        "file": (r"\w[\w.-]*\.zip", "a file name that ends in .zip"),
        "record": (r"[\w.-]+", "a record number"),
        "bytes": (r"\d+", "a whole number"),
        "md5": (r"[0-9a-fA-F]{32}", "32 hexadecimal digits"),
        "scans": (r"\d+", "a whole number"),
    }
    cells = {column: row[column].strip() for column in forms}
    for column, (pattern, meaning) in forms.items():
        if not re.fullmatch(pattern, cells[column]):
            raise InputError(f"{place}: {column} is {cells[column]!r}, but must be {meaning}.")
    return Archive(
        cells["file"], cells["record"], int(cells["bytes"]), cells["md5"].lower(), int(cells["scans"])
    )


def archive_url(base_url: str | None, archive: Archive) -> str:
    """Where to fetch `archive`: on Zenodo if `base_url` is None, else on a mirror with the same paths."""
    return f"{(base_url or ZENODO).rstrip('/')}/records/{archive.record}/files/{archive.file}?download=1"


@cache
def series() -> dict[str, Series]:
    """The 888 scans by series UID, which is also a scan's file name."""
    with (CATALOGUE / "series.csv").open(encoding="utf-8", newline="") as stream:
        return {
            row["series_uid"]: Series(
                row["series_uid"], row["patient"], int(row["subset"]), int(row["slices"])
            )
            for row in csv.DictReader(stream)
        }
