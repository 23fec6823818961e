"""Run each part in a process of its own: after an error of CUDA, a process cannot use the GPU again."""

import fcntl
import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from ctuq.methods.devices import choose_device
from tests.benchmarks.gpu import checks
from tests.benchmarks.gpu.cases import FULL_SIZE, Case
from tests.benchmarks.gpu.timings import timings

GEOMETRIES = "geometries"
PARTS = [GEOMETRIES, *FULL_SIZE]


def run_part(part: str, small: bool, modes: Sequence[str], folder: Path, deadline: float) -> list[dict]:
    """Its rows. If it fails, or lasts past the `time.monotonic` of `deadline`, the last one says so."""
    if (left := deadline - time.monotonic()) <= 0:
        return [{"part": part, "error": "not started: out of time"}]
    rows, log = folder / f"{part}.jsonl", folder / f"{part}.log"
    rows.touch()
    with log.open("wb") as said:
        command = [sys.executable, "-m", __name__, json.dumps([part, small, modes, str(rows)])]
        process = subprocess.Popen(command, stdout=said, stderr=said, start_new_session=True)
    try:
        status = process.wait(left)
        last = log.read_text(errors="replace").strip().splitlines()
        error = status and " ".join(
            [line for line in last if not line.startswith(" ")][-4:] or [f"status {status}"]
        )
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, signal.SIGKILL)  # with its compilers
        process.wait()
        error = "stopped: out of time"
    found = [*map(json.loads, rows.read_text().splitlines()), *([{"error": error[-600:]}] if error else [])]
    return [{"part": part} | row for row in found]


@contextmanager
def _alone(folder: Path) -> Iterator[None]:
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def part_rows(part: str, small: bool, modes: list[str], folder: Path) -> Iterator[dict]:
    device = choose_device()
    if part == GEOMETRIES:
        yield from checks.against_cpu(checks.physics, device)
    else:
        yield from checks.against_cpu(partial(checks.method, Case(part, small=True)), device)
        yield from timings(Case(part, small), device, modes, partial(_alone, folder))


if __name__ == "__main__":
    *asked, path = json.loads(sys.argv[1])
    with Path(path).open("w") as file:
        for row in part_rows(*asked, Path(path).parent):
            print(json.dumps(row), file=file, flush=True)
