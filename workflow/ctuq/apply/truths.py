"""The truth of a file's sinograms: its array `truth`, or a second file with images or a full scan."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from ctuq.datasets.measured import MeasuredScan
from ctuq.datasets.measured_geometry import Setup
from ctuq.datasets.slices import resample
from ctuq.io.arrays import Stack
from ctuq.io.projections.opening import open_projections
from ctuq.io.scans.frames import MAX_SIDE
from ctuq.io.unusable import Unusable, as_unusable

# Resampling can carry a truth a little past the ends of the scale.
_RANGE = (-0.1, 1.1)


def checked_truth(truth: Stack, count: int, setup: Setup, finer: bool) -> Stack:
    """On the study's grid. With `finer`, it may have more pixels over the same field. Raises Unusable."""
    size, domain = setup.geometry.size, setup.domain
    side = truth.shape[-1] if finer and truth.shape and size < truth.shape[-1] <= MAX_SIDE else size
    if (
        truth.shape not in [(count, side, side), *[(side, side)] * (count == 1)]
        or truth.dtype.kind not in "uif"
    ):
        raise Unusable(
            f"wrong shape: truth is {truth.shape} of {truth.dtype}, and must be {count, size, size} of real "
            f"numbers{', or a finer square grid over the same field' * finer}"
        )
    for image in truth.entries():
        if not _RANGE[0] <= image.min() <= image.max() <= _RANGE[1]:
            raise Unusable(
                f"wrong scale: truth runs from {image.min():g} to {image.max():g}, and must be on the "
                f"[0, 1] scale: ({domain.unit} + {-domain.low:zg}) / {domain.span:g}, clipped"
            )
    if side == size:
        return truth
    scale = np.full(2, side / size)
    return Stack.of(
        np.stack([resample(one.astype("f4"), (scale - 1) / 2, scale, size) for one in truth.entries()])
    )


def read_reference(
    path: Path, count: int, setup: Setup, field_mm: float | None, widened: int, centre_bin: float | None
) -> Stack:
    """Its images, or the FBPs of its full scans. Raises Unusable.

    `field_mm` and `widened` are of the sinogram that it belongs to, as in `Rays`. `centre_bin` is the user's.
    """
    try:
        with as_unusable():
            found = open_projections(path)
            if not found.states_geometry:
                return checked_truth(found.sinograms, count, setup, finer=True)
            if centre_bin is not None:
                found = open_projections(path, centre_bin)
            if found.sinograms.count != count:
                raise Unusable(f"it has {found.sinograms.count} sinograms, and needs one for each of {count}")
            # A pitch that the file omits follows from its own pixels, or else from those of the sinogram.
            if field_mm and not found.pixel_mm:
                found = replace(found, field_mm=field_mm / widened)
            scan = MeasuredScan(found, setup)
            scan.rays = replace(scan.rays, field_mm=field_mm or scan.rays.field_mm)
            truths = np.stack([*map(scan.reference, found.sinograms.entries())])
            if not np.isfinite(truths).all():
                raise Unusable("it holds NaN or infinity")
            return Stack.of(truths)
    except Unusable as reason:
        raise Unusable(f"bad reference: {path.name}: {reason}") from reason
