"""Progress and messages of the commands that work through slices."""

import sys
import time
from datetime import timedelta

from ctuq.io.text import printable

_SECONDS_BETWEEN_LINES = 30
_FEWEST_TIMED = 16


class Progress:
    """One line that a terminal overwrites. A log gets the first slice, the last, and a line now and then."""

    def __init__(self) -> None:
        self._shown, self._start = 0.0, time.monotonic()

    def __call__(self, done: int, total: int) -> None:
        live, now = sys.stderr.isatty(), time.monotonic()
        if live or done in (1, total) or now - self._shown > _SECONDS_BETWEEN_LINES:
            self._shown = now
            end = "\r" if live and done < total else "\n"
            left = timedelta(seconds=round((now - self._start) / done * (total - done)))
            # Slices come in batches, so the first few say little about the pace.
            line = f"Slice {done:,} of {total:,}" + f", about {left} left" * (_FEWEST_TIMED <= done < total)
            print(line + "\033[K" * live, end=end, file=sys.stderr, flush=True)


def say(*lines: str) -> None:
    print(*map(printable, lines), sep="\n")
