"""`ctuq reconstruct chest` of one generated scan, beside the same command of the last release."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import nibabel
import numpy as np

from ctuq.data.phantoms import write_phantoms
from ctuq.domains.chest.chest import CHEST
from ctuq.layout import ROOT
from tests.benchmarks.comparison import Comparison, last_release, run_python, timed

SLICES = 100


def comparisons() -> list[Comparison]:
    """The difference is the RMS in HU, of the map that differs most."""
    with tempfile.TemporaryDirectory() as folder, last_release() as release:
        write_phantoms(
            scans := Path(folder, "scans"), CHEST, patients=1, slices=lambda _: SLICES, size=512, seed=1
        )

        def reconstruct(checkout: Path) -> tuple[float, dict[Path, np.ndarray]]:
            out = Path(tempfile.mkdtemp(dir=folder))
            seconds, _ = timed(
                lambda: run_python(checkout, "-m", "ctuq", "reconstruct", "chest", scans, "--out", out), 1
            )
            return seconds, {
                file.relative_to(out): nibabel.load(file).get_fdata() for file in out.rglob("*.nii.gz")
            }

        (peer_seconds, theirs), (seconds, idle) = reconstruct(release), reconstruct(ROOT)
        with _a_core_held():
            busy_seconds, busy = reconstruct(ROOT)
    work = f"`ctuq reconstruct chest` of {SLICES} slices"
    return [
        Comparison(work, "0.2.0", seconds, peer_seconds, _gap(idle, theirs), 1.5, 1),
        Comparison(
            "the same while another process holds a core",
            "itself, idle",
            busy_seconds,
            seconds,
            _gap(busy, idle),
            0.4,
        ),
    ]


def _gap(ours: dict[Path, np.ndarray], theirs: dict[Path, np.ndarray]) -> float:
    return max(np.sqrt(np.square(ours[name] - theirs[name]).mean()) for name in theirs)


@contextmanager
def _a_core_held() -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as process:
        try:
            yield
        finally:
            process.kill()
