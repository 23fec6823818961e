"""The memory of `ctuq inspect` on one large NIfTI, beside a limit."""

import subprocess
import sys
import tempfile
from pathlib import Path

import nibabel
import numpy as np

from ctuq.domains.chest.phantom_anatomy import draw_chest, draw_slice
from tests.benchmarks.comparison import Comparison

_MEASURED = """
import sys
from ctuq.cli.main import main
main(["inspect", "--csv", sys.argv[1]])
(peak,) = (line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(peak, file=sys.stderr)
"""


def write_volume(path: Path, side: int, slices: int, axes: tuple[int, ...] = (0, 1, 2)) -> None:
    """`axes` reorders columns, rows and slices in the file."""
    random = np.random.default_rng(0)
    image = draw_slice(draw_chest(random), 0, side, random).astype(np.int16)
    voxels = np.empty((side, side, slices), np.int16, "F")
    for number in range(slices):
        voxels[..., number] = image.T
        voxels[side // 2, side // 2, number] = number  # or they would be copies of one slice
    affine = np.diag([-0.7, -0.7, 0.4, 1])[:, [*axes, 3]]
    nibabel.save(nibabel.Nifti1Image(voxels.transpose(axes), affine), path)


def inspected(path: Path) -> tuple[float, int]:
    """The peak in MB, and the number of usable slices."""
    run = subprocess.run([sys.executable, "-c", _MEASURED, path], capture_output=True, text=True, check=True)
    return int(run.stderr.split()[-1]) * 1024 / 1e6, run.stdout.count(",ok")


def comparisons() -> list[Comparison]:
    with tempfile.TemporaryDirectory() as folder:
        write_volume(path := Path(folder, "scan.nii"), 512, 1000)
        peak, slices = inspected(path)
    work = "the memory of `ctuq inspect` on a NIfTI of 512 × 512 × 1,000"
    return [Comparison(work, "a limit", peak, 400, abs(slices - 1000), 1, unit="MB")]
