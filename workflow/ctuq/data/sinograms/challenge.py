"""A measured disc of HTC 2022, as a study tests on it."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from ctuq.data.sinograms.averaging import along_arc
from ctuq.data.sinograms.formats.htc_mat import SIZE
from ctuq.data.sinograms.formats.opening import open_projections
from ctuq.data.sinograms.measured import MeasuredScan
from ctuq.data.sinograms.pairs import Disc
from ctuq.data.target import Target
from ctuq.errors import InputError
from ctuq.io.unusable import Unusable, as_unusable
from ctuq.physics.geometry import Geometry


class MeasuredDisc(NamedTuple):
    """`sinogram` is its limited arc, of the rays `geometry`, and `truth` the FBP of its full scan.

    Both are on the study's grid and scale. `mask` is the organisers' segmentation, at their size.
    """

    geometry: Geometry
    sinogram: np.ndarray
    truth: np.ndarray
    mask: np.ndarray
    arc_degrees: float

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.truth.tobytes()).hexdigest()


def read_disc(root: Path, disc: Disc, target: Target) -> MeasuredDisc:
    with _reading(root / disc.limited) as path:
        limited = MeasuredScan(open_projections(path), target)
        sinogram = limited.averaging(limited.readings(_only(limited))).astype(np.float32)
    with _reading(root / disc.full) as path:
        full = MeasuredScan(open_projections(path), target)
        truth = full.reference(_only(full)).clip(0, 1)
    with _reading(root / disc.mask) as path, Image.open(path) as picture:
        if picture.size != (SIZE, SIZE):
            raise Unusable(
                f"wrong shape: it has {picture.width} × {picture.height} pixels, not {SIZE} × {SIZE}"
            )
        grey = np.asarray(picture.convert("L"))
    arc_degrees = float(along_arc(limited.geometry.angles_degrees)[0].max())
    return MeasuredDisc(limited.averaging.geometry, sinogram, truth, grey > grey.max() / 2, arc_degrees)


def _only(scan: MeasuredScan) -> np.ndarray:
    if not scan.sample:
        raise Unusable("not a sinogram: it is blank, or holds NaN or infinity")
    return scan.sample[0]


@contextmanager
def _reading(path: Path) -> Iterator[Path]:
    """Stop the run at a bad file, since a disc that was skipped would change the study's means."""
    try:
        with as_unusable():
            yield path
    except Unusable as reason:
        raise InputError(f"{path} cannot be used: {reason}. Replace it, or take the disc out.") from reason
