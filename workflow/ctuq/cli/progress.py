"""Progress and messages of the commands that work through slices."""

import sys
import time
from collections.abc import Iterable

_SECONDS_BETWEEN_LINES = 30


class Progress:
    """One line that a terminal overwrites. A log gets the first slice, the last, and a line now and then."""

    def __init__(self) -> None:
        self._shown = 0.0

    def __call__(self, done: int, total: int) -> None:
        live, now = sys.stderr.isatty(), time.monotonic()
        if live or done in (1, total) or now - self._shown > _SECONDS_BETWEEN_LINES:
            self._shown = now
            end = "\r" if live and done < total else "\n"
            print(f"Slice {done:,} of {total:,}", end=end, file=sys.stderr, flush=True)


def say(lines: Iterable[str]) -> None:
    """Names come from files, and may hold control codes or letters that the terminal lacks."""
    encoding = sys.stdout.encoding or "utf-8"
    for line in lines:
        shown = "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in line)
        print(shown.encode(encoding, "backslashreplace").decode(encoding))
