"""LUNA16's catalogue: its archives on Zenodo, and the patient of each scan.

The Snakefile imports this module, so it uses the standard library only.
"""

import csv
import re
from collections.abc import Iterator
from functools import cache
from itertools import zip_longest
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
    found: dict[str, Archive] = {}
    for number, row in _rows(path):
        archive = _archive(row, f"{path}, row {number}")
        if found.setdefault(archive.file, archive) is not archive:
            raise InputError(f"{path}, row {number}: {archive.file} is listed twice. Keep one of its rows.")
    if not found:
        raise InputError(
            f"The catalogue {path} needs the header {','.join(Archive._fields)} and a row a zip."
        )
    return list(found.values())


def _rows(path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    """The number and the cells of each row under the header, but for empty rows."""
    try:
        lines = path.read_text(encoding="utf-8-sig").split("\n")
        tables = [list(csv.reader(lines, delimiter=mark, skipinitialspace=True)) for mark in ",;\t"]
    except (OSError, UnicodeDecodeError, csv.Error) as error:
        raise InputError(f"The catalogue {path} cannot be read as UTF-8 CSV: {error}") from error
    for table in tables:
        header: list[str] = []
        for number, cells in enumerate(table, start=1):
            names = [cell.strip().lower() for cell in cells]
            if set(Archive._fields) <= set(names):
                header = names
            elif header and any(names):
                yield number, dict(zip_longest(header, cells, fillvalue=""))


def _archive(row: dict[str, str], place: str) -> Archive:
    forms = {
        "file": (r"\w[\w.-]*\.zip", "a file name that ends in .zip"),
        "record": (r"[A-Za-z0-9_.-]+", "a record number"),
        "bytes": (r"0*[1-9]\d{0,18}", "a whole number above 0"),
        "md5": (r"[0-9a-fA-F]{32}", "32 hexadecimal digits"),
        "scans": (r"\d{1,9}", "a whole number"),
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
