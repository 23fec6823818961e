"""A user's own division of patients: a CSV file with the columns patient and split."""

from pathlib import Path

from ctuq.errors import InputError
from ctuq.io.text import remove_guard
from ctuq.io.user_csv import read_rows
from ctuq.layout import SPLITS

_SHORT_NAMES = {"training": "train", "val": "validation", "valid": "validation", "cal": "calibration"}
_SHORT_NAMES |= {"calib": "calibration", "testing": "test"}


def read_splits(path: Path) -> dict[str, str]:
    """Return the split of each patient. Ids are text, kept exactly but for the spaces around them."""
    splits: dict[str, str] = {}
    for line, row in read_rows(path, "The splits file", ("patient", "split"), {"patientid": "patient"}):
        # data/slices.csv is a splits file too, and guards some ids with an apostrophe.
        patient, word = remove_guard(row["patient"]), row["split"]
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
