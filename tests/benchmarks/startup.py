"""How long the command takes when there is nothing to do, beside a limit in seconds."""

import subprocess
import sys
import tempfile

from tests.benchmarks.comparison import Comparison, timed


def comparisons() -> list[Comparison]:
    with tempfile.TemporaryDirectory() as folder:

        def ctuq(*words: str) -> None:
            subprocess.run(
                [sys.executable, "-m", "ctuq", *words], cwd=folder, check=True, capture_output=True
            )

        first, _ = timed(lambda: ctuq("run", "smoke"), 1)
        again, _ = timed(lambda: ctuq("run", "smoke"), 5)
        helped, _ = timed(lambda: ctuq("--help"), 5)
    return [
        Comparison("`ctuq --help`", "a limit", helped, 0.3, None, target=1),
        Comparison("`ctuq run smoke` from nothing", "a limit", first, 90, None, target=1),
        Comparison("`ctuq run smoke` with nothing to do", "a limit", again, 3, None, target=1),
    ]
