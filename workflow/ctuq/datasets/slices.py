"""Slices as the study uses them: square, upright, on the [0, 1] scale, with their place in the patient."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import ndimage

from ctuq.domains.chest.units import from_hu
from ctuq.errors import InputError
from ctuq.io.scans.frames import Frame, Scan, Unusable
from ctuq.io.scans.readers import open_scan, read_frame


@dataclass(frozen=True)
class Slice:
    """The centre of image[row, col] lies at origin + pixel_mm × (col × direction[0] + row × direction[1]).

    `image` is float32 (size, size), `origin` is (3,) in LPS mm and `direction` is (2, 3).
    `patient` and `series` are the index's. The UIDs are empty unless the source is DICOM.
    """

    image: np.ndarray
    pixel_mm: float
    origin: np.ndarray
    direction: np.ndarray
    patient: str = ""
    series: str = ""
    study_uid: str = ""
    frame_of_reference_uid: str = ""


def read_slices(root: Path, rows: pd.DataFrame, size: int) -> Iterator[Slice]:
    """The slices of index `rows`, lazily and in order. Consecutive rows of a volume share one read."""
    for file, group in groupby(rows.itertuples(index=False), key=lambda row: row.file):
        try:
            yield from _read_file(root, file, group, size)
        except Unusable as reason:
            raise InputError(
                f"{root / file} is not as it was when it was indexed ({reason}). "
                "Restore it, or run again so that it is indexed afresh."
            ) from reason


def _read_file(root: Path, file: str, rows: Iterator[Any], size: int) -> Iterator[Slice]:
    # A function of its own, so that one volume is freed before the next is read.
    scan = open_scan(root, file)
    for row in rows:
        frame = read_frame(scan, int(row.frame))
        if frame.digest != row.digest:
            raise Unusable("its pixels have changed")
        yield _to_slice(scan, frame, size, row.patient, row.series)


def _to_slice(scan: Scan, frame: Frame, size: int, patient: str, series: str) -> Slice:
    shape, spacing_mm = np.array(frame.hu.shape), frame.spacing_mm
    pixel_mm = float((shape * spacing_mm).max() / size)
    scale = pixel_mm / spacing_mm
    # The two grids share their centre, and the new one is just wide enough for the longer side.
    first = (shape - 1) / 2 - scale * (size - 1) / 2
    return Slice(
        image=_resample(from_hu(frame.hu), first, scale, size),
        pixel_mm=pixel_mm,
        origin=frame.origin + first[0] * frame.row_step + first[1] * frame.col_step,
        direction=np.array([frame.col_step / spacing_mm[1], frame.row_step / spacing_mm[0]]),
        patient=patient,
        series=series,
        study_uid=scan.study_uid,
        frame_of_reference_uid=scan.frame_of_reference_uid,
    )


def _resample(image: np.ndarray, first: np.ndarray, scale: np.ndarray, size: int) -> np.ndarray:
    """Sample at first + scale × (row, col), with air outside the image.

    On a square this is scikit-image's anti-aliased `resize`. That rounds the shorter side of any other
    shape to whole pixels, which would leave them not quite square.
    """
    smooth = ndimage.gaussian_filter(image, np.maximum(scale - 1, 0) / 2, mode="mirror")
    resized = ndimage.affine_transform(smooth, np.diag(scale), first, (size, size), order=1, mode="mirror")
    from_centre = np.abs(np.arange(size) - (size - 1) / 2)
    resized[from_centre * scale[0] > image.shape[0] / 2, :] = 0
    resized[:, from_centre * scale[1] > image.shape[1] / 2] = 0
    return np.clip(resized, 0, 1)
