"""A user's own division of patients: a CSV file with the columns patient and split."""

import csv
import io
import re
from collections.abc import Iterator
from pathlib import Path

from ctuq.errors import InputError
from ctuq.layout import SPLITS

_SHORT_NAMES = {"training": "train", "val": "validation", "valid": "validation", "cal": "calibration"}
_SHORT_NAMES |= {"calib": "calibration", "testing": "test"}
_COLUMNS = {"patient": "patient", "patientid": "patient", "split": "split"}


def read_splits(path: Path) -> dict[str, str]:
    """The split of each patient. Ids are text, kept exactly but for the spaces around them."""
    splits: dict[str, str] = {}
    for line, patient, word in _entries(path):
        split = _SHORT_NAMES.get(word.lower(), word.lower())
        if not patient:
            raise InputError(f"{path}, line {line}: the patient is empty. Fill it in or remove the line.")
        if split not in SPLITS:
            raise InputError(
                f"{path}, line {line}: the split of patient {patient} is {word!r}. "
                f"Use one of {', '.join(SPLITS)}, or remove the line to leave the patient out."
            )
        if splits.setdefault(patient, split) != split:
            raise InputError(
                f"{path}, line {line}: patient {patient} is in both {splits[patient]} and {split}. "
                "Keep each patient in one split."
            )
    if empty := [split for split in SPLITS if split not in splits.values()]:
        raise InputError(f"{path} has no patient in {' or '.join(empty)}. Each of the four splits needs one.")
    return splits


def _entries(path: Path) -> Iterator[tuple[int, str, str]]:
    """Line number, patient and split of each row under the header."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        tables = [_rows(text, delimiter) for delimiter in ",;\t|"]
    except OSError as error:
        raise InputError(
            f"The splits file {path} cannot be read: {error.strerror}. Check the path."
        ) from error
    except (UnicodeDecodeError, csv.Error) as error:
        raise InputError(f"The splits file {path} is not UTF-8 CSV. Save it as CSV UTF-8.") from error
    for rows in tables:
        for position, (_, header) in enumerate(rows):
            if columns := _find_columns(path, header):
                for line, cells in rows[position + 1 :]:
                    if cells != header:  # tables that were joined repeat it
                        patient, split = (cells[column] if column < len(cells) else "" for column in columns)
                        # data/slices.csv is a splits file too, and guards some ids with an apostrophe.
                        yield line, re.sub(r"^'(?=[=+\-@'])", "", patient), split
                return
    raise InputError(f"The splits file {path} has no header with the columns patient and split. Add one.")


def _rows(text: str, delimiter: str) -> list[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    rows = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    return [(line, cells) for line, cells in rows if any(cells) and not re.match(r"#(\s|$)", cells[0])]


def _find_columns(path: Path, header: list[str]) -> tuple[int, int] | None:
    names = [_COLUMNS.get(re.sub(r"[\s_-]", "", cell.lower())) for cell in header]
    if "patient" not in names or "split" not in names:
        return None
    if names.count("patient") > 1 or names.count("split") > 1:
        raise InputError(f"The splits file {path} has two columns for the patient or the split. Remove one.")
    return names.index("patient"), names.index("split")
