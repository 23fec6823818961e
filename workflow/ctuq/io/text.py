"""Names that come from users' files, made safe for tables, terminals and spreadsheets."""

import re
import sys
from collections.abc import Iterable
from itertools import islice

# How a formula starts. The apostrophe is here so that the guard can be undone.
_FORMULA = r"(?=[=+\-@\t\r'])"
_MOST_LISTED = 8


def as_text(name: str) -> str:
    """File names need not be valid UTF-8, but tables and pages must be."""
    return name.encode("utf-8", "surrogateescape").decode("utf-8", "backslashreplace")


def printable(text: str) -> str:
    """With control codes, and letters that the terminal lacks, written as escapes."""
    shown = "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
    encoding = sys.stdout.encoding or "utf-8"
    return shown.encode(encoding, "backslashreplace").decode(encoding)


def first_few(names: Iterable[object]) -> str:
    """For a message: text is quoted, and "..." stands for the rest of a long list."""
    shown = [repr(name) for name in islice(names, _MOST_LISTED + 1)]
    return ", ".join(shown[:_MOST_LISTED] + ["..."] * (len(shown) > _MOST_LISTED))


def guard_formula(cell: object) -> object:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    return re.sub(f"^{_FORMULA}", "'", cell) if isinstance(cell, str) else cell


def remove_guard(cell: str) -> str:
    return re.sub(f"^'{_FORMULA}", "", cell)
