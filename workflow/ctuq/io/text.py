"""Make names that come from users' files safe for tables, terminals and spreadsheets."""

import re
import sys
from collections.abc import Iterable
from itertools import islice

# How a formula starts. The apostrophe is here so that the guard can be undone.
_FORMULA = r"(?=[=+\-@\t\r'])"
_MOST_LISTED = 8


def as_text(name: str) -> str:
    """Escape the bytes of a file name that are not valid UTF-8, so that a table or page can hold it."""
    return name.encode("utf-8", "surrogateescape").decode("utf-8", "backslashreplace")


def printable(text: str) -> str:
    """Escape control codes, and letters that the terminal cannot show."""
    shown = "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
    encoding = sys.stdout.encoding or "utf-8"
    return shown.encode(encoding, "backslashreplace").decode(encoding)


def first_few(names: Iterable[object]) -> str:
    """List the first few `names` for a message, quoted, with "..." for the rest."""
    shown = [repr(name) for name in islice(names, _MOST_LISTED + 1)]
    if len(shown) > _MOST_LISTED:
        shown[-1] = "..."
    return ", ".join(shown)


def guard_formula(cell: object) -> object:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return re.sub(f"^{_FORMULA}", "'", cell) if isinstance(cell, str) else cell


def remove_guard(cell: str) -> str:
    """Undo `guard_formula`."""
    return re.sub(f"^'{_FORMULA}", "", cell)
