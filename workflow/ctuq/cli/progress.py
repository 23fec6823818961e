"""Progress and messages of the commands that work through slices."""

import sys
import time

from ctuq.io.text import printable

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


def say(*lines: str) -> None:
    print(*map(printable, lines), sep="\n")
