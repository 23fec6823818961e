"""One piece of work, timed beside the tool that people use for it now."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from ctuq.layout import ROOT

RELEASE = "324ecc8"
Result = TypeVar("Result")


@dataclass(frozen=True)
class Comparison:
    """`difference` is the largest between the two answers, and may be `tolerance` at most.

    It is None where the peer is a rate or a limit, and gives no answer.
    `target` is how many times faster than the peer we mean to be.
    """

    work: str
    peer: str
    seconds: float
    peer_seconds: float
    difference: float | None
    target: float
    tolerance: float = 1e-5
    unit: str = "s"

    @property
    def speedup(self) -> float:
        return self.peer_seconds / self.seconds

    @property
    def agrees(self) -> bool:
        return self.difference is None or self.difference <= self.tolerance

    @property
    def met(self) -> bool:
        return self.agrees and self.speedup >= self.target


def markdown(rows: list[Comparison]) -> str:
    lines = [["work", "peer", "ours", "peer's", "speed", "target", "difference", "met"], ["---"] * 8]
    for row in rows:
        times = [f"{float(f'{seconds:.3g}'):g} {row.unit}" for seconds in (row.seconds, row.peer_seconds)]
        difference = "" if row.difference is None else f"{row.difference:.1e}"
        speeds = [f"{row.speedup:.3g}×", f"{row.target:g}×"]
        lines.append([row.work, row.peer, *times, *speeds, difference, "yes" if row.met else "no"])
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def timed(work: Callable[[], Result], repeats: int = 3) -> tuple[float, Result]:
    """The least wall-clock seconds of `repeats` runs, and the last result.

    Other processes and cold caches only ever add time, so the least is the steadiest figure.
    """
    best = float("inf")
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        best = min(best, time.perf_counter() - start)
    return best, result


@contextmanager
def last_release() -> Iterator[Path]:
    """A checkout of it, from this repository's history."""
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, check=True, capture_output=True)
        subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
        yield Path(folder)


def run_python(checkout: Path, *words: str | Path) -> None:
    """With the ctuq of `checkout`."""
    path = os.pathsep.join(filter(None, [str(checkout / "workflow"), os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"PYTHONPATH": path}
    run = subprocess.run([sys.executable, "-P", *words], env=environment, capture_output=True, text=True)
    if run.returncode:
        sys.exit(run.stdout + run.stderr)
