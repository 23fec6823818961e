"""CT slices from MetaImage and NIfTI volumes, on disk or in a zip, through SimpleITK."""

import re
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ctuq.data import luna16
from ctuq.data.frames import Frame, Scan, Unusable, check_axial, check_size
from ctuq.data.metaimage import data_file, read_header
from ctuq.data.staging import VOLUME_SUFFIX, is_metaimage, staged
from ctuq.data.volume_checks import check_metaimage, check_nifti
from ctuq.data.zips import open_zip, split_member

_BIDS_SUBJECT = re.compile(r"(sub-[A-Za-z0-9]+)_")
# "ctuq METHOD MAP, HU", whose end is lost if it fills the 79 letters of NIfTI's description.
_OWN_MAP = re.compile(r"(?=(one slice, thickness unknown; )?ctuq )(.*, HU|.{79})")


def open_volume(root: Path, file: str) -> Scan:
    patient, series = _identify(file)
    try:
        with staged(root, file) as path:
            image = _read_image(path)
    except Unusable as reason:
        raise Unusable(str(reason), patient, series) from None
    return Scan(patient, series, image.GetDepth(), partial(_read_frame, image))


def pixel_file(root: Path, file: str) -> str:
    """The file, relative to `root`, that holds the pixels of a .mhd header. Empty for any other file."""
    if not file.lower().endswith(".mhd"):
        return ""
    archive, member = split_member(root, file)
    if not archive:
        with (root / file).open("rb") as stream:
            return data_file(file, read_header(stream))
    with open_zip(root / archive) as zipped, zipped.open(member) as inside:
        return data_file(file, read_header(inside))


def _identify(file: str) -> tuple[str, str]:
    """Patient and series. These formats name neither, and a bare file name such as ct.nii is often shared."""
    path = VOLUME_SUFFIX.sub("", file)
    name = path.rpartition("/")[2]
    if known := luna16.series().get(name):
        return known.patient, known.uid
    subject = _BIDS_SUBJECT.match(name)
    return subject[1] if subject else path, file


def _read_image(path: Path) -> Any:
    import SimpleITK as sitk  # slow to load, and DICOM studies never need it

    reader = sitk.ImageFileReader()
    reader.SetImageIO("MetaImageIO" if is_metaimage(path) else "NiftiImageIO")
    reader.SetFileName(str(path))
    reader.ReadImageInformation()
    if reader.HasMetaDataKey("descrip") and _OWN_MAP.fullmatch(reader.GetMetaData("descrip")):
        raise Unusable("not a scan: a map that ctuq wrote")
    if reader.GetDimension() != 3 or reader.GetNumberOfComponents() != 1:
        raise Unusable(
            f"not a CT volume: {reader.GetDimension()} dimensions "
            f"and {reader.GetNumberOfComponents()} values a voxel, in place of 3 and 1"
        )
    cols, rows, frames = reader.GetSize()
    voxel_bytes = sitk.Image([1, 1], reader.GetPixelID()).GetSizeOfPixelComponent()
    check_size(rows, cols, frames, voxel_bytes)
    check_axial(*_steps(reader)[:2])
    if is_metaimage(path):
        check_metaimage(path, cols * rows * frames * voxel_bytes)
    else:
        check_nifti(path, reader)
    return reader.Execute()


def _steps(image: Any) -> np.ndarray:
    """Three rows: the move in mm from one column, row and slice to the next."""
    return (np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()).T


def _read_frame(image: Any, index: int) -> Frame:
    import SimpleITK as sitk

    col_step, row_step, slice_step = _steps(image)
    hu = sitk.GetArrayViewFromImage(image)[index].astype(np.float32)
    return Frame(hu, image.GetOrigin() + index * slice_step, col_step, row_step)
