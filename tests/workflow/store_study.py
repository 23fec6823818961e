"""`python -m tests.workflow.store_study` writes stored/format-N.tar.xz and format-N.ctuq for later versions.

Run it at a release that raises the format. Those of released formats stay as they are. The .ctuq is the pack
of the study, and from format 3 on it is calibrated for OTHER_VIEWS too. Each archive holds:

    study/              a whole study with every method and the example plug-in, made by COMMAND
    diffusion.py, settings.yaml     the plug-in and the settings that COMMAND reads
    site/, calibrated/  other patients, and the folder that `ctuq calibrate` made of them
    maps/               what `ctuq reconstruct` made of a test slice, with each method of both folders;
                        and what the pack's `crps` made of SCAN at OTHER_VIEWS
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
OTHER_VIEWS, SCAN = 8, "site/phantom-0003"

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
  primal_dual: {enabled: true, widths: [4, 4], dual_width: 4, stage_steps: [20, 20], joint_steps: 0, crop: 16}
  mc_dropout: &baseline {enabled: true, widths: [4, 4], patch: 2, steps: 40, batch_size: 4, crop: 16}
  deep_ensemble: *baseline
  quantile: *baseline
  diffusion: {sampler: "diffusion:Diffusion", width: 4, steps: 40, batch_size: 2, learning_rate: 1.0e-2,
              levels: 3, scale: 0.015}
shift: {kinds: [metal, views]}
"""
_RECONSTRUCT = f"""
import ctuq, numpy as np
sinogram = np.load("study/measurements/test-0.npy")["sinogram"][0]
for folder in ("study", "calibrated"):
    study = ctuq.load_study(folder)
    for method in study.methods:
        np.savez(f"maps/{{folder}}-{{method}}", **study.reconstruct(sinogram, method=method).maps)
done = ctuq.load_study("study.ctuq").reconstruct("{SCAN}", scan={{"views": {OTHER_VIEWS}}})
np.savez("maps/other_views", **done.maps)
"""


def _anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
    if {".snakemake", "__pycache__"} & set(Path(member.name).parts):
        return None
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


def main() -> None:
    checkout = Path(__file__).resolve().parents[2]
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
        calibrate = "-m", "ctuq", "calibrate", "study", "--data", "site", "--out"
        python(*calibrate, "calibrated")
        python(*calibrate, "other", "--set", f"scan.views={OTHER_VIEWS}", "--method", "crps")
        python(
            "-m",
            "ctuq",
            "pack",
            "study",
            "--also",
            "other",
            "--calibrated-on",
            "phantoms",
            "--out",
            "study.ctuq",
        )
        shutil.rmtree(folder / "other")
        (folder / "maps").mkdir()
        python("-c", _RECONSTRUCT)
        version = json.loads((folder / "study" / "study.json").read_text())["format"]
        shutil.move(folder / "study.ctuq", STORED / f"format-{version}.ctuq")
        with tarfile.open(STORED / f"format-{version}.tar.xz", "w:xz") as archive:
            for path in sorted(folder.iterdir()):
                archive.add(path, path.name, filter=_anonymous)


if __name__ == "__main__":
    main()
