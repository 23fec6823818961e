"""`python -m tests.workflow.store_study` writes stored/format-N, a study that every later version must open.

Run it when the format is raised. The folders of formats that have been released stay as they are.
"""

import shutil
import tempfile
from pathlib import Path

import numpy as np

import ctuq
from ctuq.provenance import FORMAT
from ctuq.records import Records
from tests.workflow.bench import Bench

STORED = Path(__file__).with_name("stored")
# Every method, narrow, and trained until its weights matter.
SETTINGS = [
    "ensemble={seeds: [0, 1], samples: 10}",
    "shift.kinds=[metal]",
    "scan.views=6",
    "data.patients.test=2",
    "methods.fbpconvnet={widths: [4, 4], steps: 40}",
    "methods.dps={widths: [4, 4], critic_widths: [4, 4], warm_steps: 40}",
    "methods.crps={enabled: true, widths: [4, 4], crop: 16}",
]
# What figures and `ctuq reconstruct` read.
KEPT = [
    "study.json",
    "tables/*.csv",
    "summary/*",
    "models/*/*/weights.pt",
    "measurements/scanner-all.npz",
    "scores/*/*.json",
    *(f"receipts/{step}/*.json" for step in ("infer", "calibrate", "detect")),
]


def main() -> None:
    target = STORED / f"format-{FORMAT}"
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(Path(scratch))
        bench.run("tables", *(f"--set={pair}" for pair in SETTINGS))
        shutil.rmtree(target, ignore_errors=True)
        for path in (path for pattern in KEPT for path in bench.study.glob(pattern)):
            copy = target / "study" / path.relative_to(bench.study)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, copy)
        sinogram = Records([bench.study / "measurements" / "test-0.npy"])[0]["sinogram"]
    study = ctuq.load_study(target / "study")
    maps = {
        f"{method}-{name}": hu
        for method in study.methods
        for name, hu in study.reconstruct(sinogram, method=method).maps.items()
    }
    np.savez_compressed(target / "reconstructed.npz", sinogram=sinogram, **maps)


if __name__ == "__main__":
    main()
