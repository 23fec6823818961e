"""Read a table of real nodules, like LUNA16's annotations.csv. The Snakefile imports this: no numpy."""

import math
from pathlib import Path
from typing import NamedTuple

from ctuq.errors import InputError
from ctuq.io.user_csv import read_rows

_COLUMNS = ("seriesuid", "coordx", "coordy", "coordz", "diameter_mm")
_ALIASES = dict.fromkeys(["series", "seriesinstanceuid"], "seriesuid")
_ALIASES |= dict.fromkeys(["diameter", "diametermm"], "diameter_mm")
_ALIASES |= {name: f"coord{axis}" for axis in "xyz" for name in (axis, f"{axis}mm")}
_LARGEST_MM = 200


class Annotation(NamedTuple):
    """A nodule. `centre_mm` is in patient coordinates: x to their left, y to the back, z to the head."""

    series: str
    centre_mm: tuple[float, ...]
    diameter_mm: float


def find_annotations(folder: Path) -> Path | None:
    """Return the folder's annotations.csv, or None if it has none that lists nodules."""
    for path in sorted(folder.glob("*.[cC][sS][vV]")):
        if path.name.lower() == "annotations.csv" and b"coordx" in path.read_bytes()[:4096].lower():
            return path
    return None


def read_annotations(path: Path) -> list[Annotation]:
    """Return the nodules in the file's order. A row that repeats counts once."""
    found = []
    for line, row in read_rows(path, "The table of nodules", _COLUMNS, _ALIASES):
        *centre_mm, diameter_mm = (_number(row, name, f"{path}, line {line}") for name in _COLUMNS[1:])
        if not row["seriesuid"]:
            raise InputError(f"{path}, line {line}: the series is empty. Fill it in or remove the line.")
        if not 0 < diameter_mm <= _LARGEST_MM:
            raise InputError(
                f"{path}, line {line}: the diameter is {diameter_mm:g} mm, and must be above 0 and at most "
                f"{_LARGEST_MM}. Correct it or remove the line."
            )
        found.append(Annotation(row["seriesuid"], tuple(centre_mm), diameter_mm))
    if not found:
        raise InputError(f"{path} lists no nodule. Add some, or leave the table out.")
    return list(dict.fromkeys(found))


def _number(row: dict[str, str], name: str, place: str) -> float:
    if row.get(""):  # as when a decimal comma has split a number in two
        raise InputError(f"{place} has more cells than the header. Write numbers with a decimal point.")
    try:
        # No coordinate in mm needs a separator of thousands, so a comma is a decimal one.
        value = float(row[name].replace(",", ".").replace("−", "-"))
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise InputError(f"{place}: {name} is {row[name][:40]!r}, which is not a number. Correct it.")
    return value
