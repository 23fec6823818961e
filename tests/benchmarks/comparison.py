"""One piece of work, timed beside the tool that people use for it now."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

Result = TypeVar("Result")


@dataclass(frozen=True)
class Comparison:
    """`difference` is the largest between the two answers, and may be `tolerance` at most.

    `target` is how many times faster than the peer we mean to be.
    """

    work: str
    peer: str
    seconds: float
    peer_seconds: float
    difference: float
    target: float
    tolerance: float = 1e-5

    @property
    def speedup(self) -> float:
        return self.peer_seconds / self.seconds

    @property
    def agrees(self) -> bool:
        return self.difference <= self.tolerance

    @property
    def met(self) -> bool:
        return self.agrees and self.speedup >= self.target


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
