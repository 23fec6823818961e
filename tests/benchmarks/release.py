"""Whole commands beside the same of the first release, which is taken from this repository's history.

For `ctuq reconstruct`, each side has a `cpu` study of generated chests. Their trainings are cut short, since
the time of sampling does not depend on the weights. The row for training needs the real scans.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

from ctuq.data.phantoms import write_phantoms
from ctuq.domains.chest.chest import CHEST
from ctuq.layout import ROOT
from tests.benchmarks.comparison import Comparison, timed

RELEASE, SLICES = "882fc48", 20
_ALONE = {f"methods.{name}.enabled": False for name in ("fbpconvnet", "dps", "crps_shared")} | {
    "shift.kinds": []
}
_TOKEN = _ALONE | {
    "data.source": "phantoms",
    "data.phantoms": {"patients": 30, "slices": 1, "size": 256},
    "data.patients": {"validation": 1, "calibration": 12, "test": 1},
    "rcps.epsilon": 0.3,
    "rcps.procedures": ["additive"],
    "compute.validations": 1,
}
# The settings that the release lacks.
_SINCE = {"methods.tv.enabled": False, "nodules.enabled": False}
# Of `cpu`'s schedule, about as much as reaches the release's score.
_SHORTER = {"stage_steps": [350, 150, 150, 150, 150, 400], "pool_slices": 192, "pool_steps": 2000}


def ctuq(checkout: Path, *words: str | Path, settings: dict | None = None) -> None:
    changes = [f"--set={key}={json.dumps(value)}" for key, value in (settings or {}).items()]
    environment = os.environ | {"PYTHONPATH": str(checkout / "workflow")}
    command = [sys.executable, "-P", "-m", "ctuq", *words, *changes]
    if (run := subprocess.run(command, env=environment, capture_output=True, text=True)).returncode:
        sys.exit(run.stdout + run.stderr)


def comparisons() -> list[Comparison]:
    with tempfile.TemporaryDirectory() as name:
        (release := Path(name, "release")).mkdir()
        archive = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, check=True, capture_output=True)
        subprocess.run(["tar", "-x", "-C", release], input=archive.stdout, check=True)
        rows = reconstruction(release, Path(name))
        if data := os.environ.get("CTUQ_TEST_DATA"):
            return [*rows, training(release, Path(name), Path(data).resolve() / "chest-ct")]
    print("CTUQ_TEST_DATA is not set, so the row for training is left out.", file=sys.stderr)
    return rows


def reconstruction(release: Path, folder: Path) -> list[Comparison]:
    old, new, scans = (folder / name for name in ("old", "new", "scans"))
    for checkout, study, stages, more in [(release, old, 4, {}), (ROOT, new, 6, _SINCE)]:
        settings = _TOKEN | more | {"methods.crps.stage_steps": [30] * stages}
        ctuq(checkout, "run", "cpu", "scores", "--out", study, settings=settings)
    write_phantoms(scans, CHEST, patients=1, slices=lambda _: SLICES, size=512, seed=1)

    def reconstruct(checkout: Path, study: Path) -> tuple[float, pd.DataFrame]:
        out = Path(tempfile.mkdtemp(dir=folder))
        seconds, _ = timed(lambda: ctuq(checkout, "reconstruct", study, scans, "--out", out), 1)
        return seconds, pd.read_csv(out / "summary.csv")[["ssim", "rmse_hu", "mean_width_hu"]]

    def gap(ours: pd.DataFrame, theirs: pd.DataFrame) -> float:
        return float((ours / theirs - 1).abs().to_numpy().max())

    peer_seconds, theirs = reconstruct(release, old)
    (stored_seconds, stored), (seconds, idle) = reconstruct(ROOT, old), reconstruct(ROOT, new)
    with _a_core_held():
        busy_seconds, busy = reconstruct(ROOT, new)
    work = f"`ctuq reconstruct` of {SLICES} slices with `crps`"
    return [
        Comparison(
            f"{work}, from a study of the release",
            "release",
            stored_seconds,
            peer_seconds,
            gap(stored, theirs),
            4,
            0.005,
        ),
        Comparison(
            f"{work}, from a new study", "release, with its smaller cascade", seconds, peer_seconds, None, 4
        ),
        Comparison(
            "the same while another process holds a core",
            "itself, idle",
            busy_seconds,
            seconds,
            gap(busy, idle),
            0.4,
        ),
    ]


def training(release: Path, folder: Path, scans: Path) -> Comparison:
    """The difference is by how much our member's validation SSIM falls short of the release's.

    The two train at once, on a core each, as a study's members do.
    """
    data = ["--data", scans / "scans", "--splits", scans / "splits.csv"]
    one = _ALONE | {"ensemble.seeds": [0], "ensemble.samples": 20, "compute.validations": 1}

    def train(checkout: Path, more: dict) -> pd.Series:
        study = Path(tempfile.mkdtemp(dir=folder))
        ctuq(checkout, "run", "cpu", "train", *data, "--out", study, settings=one | more)
        return pd.read_csv(study / "models/crps/seed-0/history.csv").iloc[-1]

    with ThreadPoolExecutor() as pool:
        # The release simulates on the reconstruction's own grid.
        ours, theirs = pool.map(
            train, (ROOT, release), (_SINCE | {"methods.crps": _SHORTER} | {"scan.oversample": 1}, {})
        )
    work = f"training a `crps` member of `cpu` to a validation SSIM of {theirs['validation_ssim']:.4f}"
    short = max(theirs["validation_ssim"] - ours["validation_ssim"], 0)
    return Comparison(work, "release", ours["seconds"], theirs["seconds"], short, 2, 0)


@contextmanager
def _a_core_held() -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as process:
        try:
            yield
        finally:
            process.kill()
