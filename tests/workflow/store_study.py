"""`python -m tests.workflow.store_study [CHECKOUT]` writes stored/format-N.tar.xz for later versions.

Run it at a release that raises the format. CHECKOUT is that release's, by default this one. The archives of
released formats stay as they are. Each holds:

    study/              a whole study with every method and the example plug-in, made by COMMAND
    diffusion.py, settings.yaml     the plug-in and the settings that COMMAND reads
    site/, calibrated/  other patients, and the folder that `ctuq calibrate` made of them
    maps/               what `ctuq reconstruct` made of a test slice, with each method of both folders
"""

import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

STORED = Path(__file__).with_name("stored")
COMMAND = ["run", "smoke", "--configfile", "settings.yaml", "--out", "study"]

# Every method, narrow, and trained until its weights matter. The plug-in is named as a module: no path.
_SETTINGS = """
data:
  size: 16
  patients: {validation: 1, calibration: 33, test: 2}
  phantoms: {patients: 42, slices: 1, size: 16}
scan: {views: 6}
methods:
  tv: {enabled: true, weight: 0.001, iterations: 50}
  fbpconvnet: {widths: [4, 4], crop: 16}
  dps: {widths: [4, 4], critic_widths: [4, 4], crop: 16}
  crps: {widths: [4, 4], crop: 16, temperature: 0.9}
  crps_shared: {widths: [4, 4], crop: 16}
  mc_dropout: &baseline {enabled: true, widths: [4, 4], patch: 2, steps: 40, batch_size: 4, crop: 16}
  deep_ensemble: *baseline
  quantile: *baseline
  diffusion: {sampler: "diffusion:Diffusion", width: 4, steps: 40, batch_size: 2, learning_rate: 1.0e-2,
              levels: 3, scale: 0.015}
shift: {kinds: [metal, views]}
"""
_RECONSTRUCT = """
import ctuq, numpy as np
sinogram = np.load("study/measurements/test-0.npy")["sinogram"][0]
for folder in ("study", "calibrated"):
    study = ctuq.load_study(folder)
    for method in study.methods:
        np.savez(f"maps/{folder}-{method}", **study.reconstruct(sinogram, method=method).maps)
"""


def _anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
    if {".snakemake", "__pycache__"} & set(Path(member.name).parts):
        return None
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


def main(checkout: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        environment = os.environ | {"PYTHONPATH": f"{checkout / 'workflow'}:{folder}"}

        def python(*words: str) -> None:
            subprocess.run([sys.executable, *words], cwd=folder, env=environment, check=True)

        shutil.copy(checkout / "docs" / "examples" / "diffusion.py", folder)
        (folder / "settings.yaml").write_text(_SETTINGS.lstrip())
        python("-m", "ctuq", *COMMAND)
        python("-m", "ctuq", *COMMAND[:-1], "other", "data", "--set", "seed=1")
        (folder / "other" / "data" / "phantoms").rename(folder / "site")
        shutil.rmtree(folder / "other")
        python("-m", "ctuq", "calibrate", "study", "--data", "site", "--out", "calibrated")
        (folder / "maps").mkdir()
        python("-c", _RECONSTRUCT)
        version = json.loads((folder / "study" / "study.json").read_text())["format"]
        with tarfile.open(STORED / f"format-{version}.tar.xz", "w:xz") as archive:
            for path in sorted(folder.iterdir()):
                archive.add(path, path.name, filter=_anonymous)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve() if sys.argv[1:] else Path(__file__).resolve().parents[2])
