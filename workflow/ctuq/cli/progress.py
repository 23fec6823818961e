"""Progress and messages of the commands that work through slices."""

import sys
import time
from datetime import timedelta

from ctuq.io.text import printable

_SECONDS_BETWEEN_LINES = 30
_FEWEST_TIMED = 16


class Progress:
    """Shows progress in one line that a terminal overwrites. A log gets a line now and then, and the last."""

    def __init__(self) -> None:
        self._shown, self._start = 0.0, time.monotonic()

    def __call__(self, done: int, total: int) -> None:
        live, now = sys.stderr.isatty(), time.monotonic()
        if not (live or done in (1, total) or now - self._shown > _SECONDS_BETWEEN_LINES):
            return
        self._shown, line, end = now, f"Slice {done:,} of {total:,}", "\n"
        if _FEWEST_TIMED <= done < total:  # slices come in batches, so the first few say little of the pace
            line += f", about {timedelta(seconds=round((now - self._start) / done * (total - done)))} left"
        if live:
            end = "\033[K\r" if done < total else "\033[K\n"  # the code clears the rest of the line
        print(line, end=end, file=sys.stderr, flush=True)


def say(*lines: str) -> None:
    """Print `lines`, with control codes escaped."""
    print(*map(printable, lines), sep="\n")
