"""One piece of work, timed beside the tool that people use for it now."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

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
        times = [f"{seconds:.3g} {row.unit}" for seconds in (row.seconds, row.peer_seconds)]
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
