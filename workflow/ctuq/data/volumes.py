"""CT slices from MetaImage and NIfTI volumes, on disk or in a zip, through SimpleITK."""

import gzip
import os
import re
import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ctuq.data import luna16
from ctuq.data.frames import MAX_BYTES, Frame, Scan, Unusable, check_axial, check_size
from ctuq.data.metaimage import MAX_HEADER_BYTES, data_file, read_header
from ctuq.data.zips import open_zip, split_member

VOLUME_SUFFIX = re.compile(r"\.(mhd|mha|nii|nii\.gz)$", re.IGNORECASE)
_BIDS_SUBJECT = re.compile(r"(sub-[A-Za-z0-9]+)_")


def open_volume(root: Path, file: str) -> Scan:
    patient, series = _identify(file)
    try:
        with _on_disk(root, file) as path:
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


@contextmanager
def _on_disk(root: Path, file: str) -> Iterator[Path]:
    """SimpleITK reads only real files, so a scan in a zip is unpacked, alone, for as long as that takes."""
    archive, member = split_member(root, file)
    if not archive:
        yield root / file
        return
    with open_zip(root / archive) as zipped, tempfile.TemporaryDirectory(prefix="ctuq-") as folder:
        yield _unpack(zipped, member, Path(folder))


def _unpack(zipped: zipfile.ZipFile, member: str, folder: Path) -> Path:
    # Names from the zip are never used as paths, so nothing lands outside the folder.
    target = folder / f"scan.{VOLUME_SUFFIX.findall(member)[0].lower()}"
    if not _is_metaimage(target):
        return _copy_member(zipped, member, target)
    with zipped.open(member) as stream:
        header = read_header(stream)
    if not (pixels := data_file(member, header)):
        return _copy_member(zipped, member, target)
    if pixels not in zipped.namelist():
        raise Unusable(f"missing data file: {header['ElementDataFile']}")
    header["ElementDataFile"] = _copy_member(zipped, pixels, folder / "scan.raw").name
    target.write_bytes(os.fsencode("".join(f"{key} = {value}\n" for key, value in header.items() if key)))
    return target


def _copy_member(zipped: zipfile.ZipFile, member: str, target: Path) -> Path:
    if zipped.getinfo(member).file_size > MAX_BYTES + MAX_HEADER_BYTES:
        raise Unusable(f"too large: the limit is {MAX_BYTES // 2**30} GiB a file")
    with zipped.open(member) as source, target.open("wb") as copy:
        shutil.copyfileobj(source, copy, 2**20)
    return target


def _is_metaimage(path: Path) -> bool:
    return path.suffix.lower() in (".mhd", ".mha")


def _read_image(path: Path) -> Any:
    import SimpleITK as sitk  # slow to load, and DICOM studies never need it

    reader = sitk.ImageFileReader()
    reader.SetImageIO("MetaImageIO" if _is_metaimage(path) else "NiftiImageIO")
    reader.SetFileName(str(path))
    reader.ReadImageInformation()
    if reader.GetDimension() != 3 or reader.GetNumberOfComponents() != 1:
        raise Unusable(
            f"not a CT volume: {reader.GetDimension()} dimensions "
            f"and {reader.GetNumberOfComponents()} values a voxel, in place of 3 and 1"
        )
    cols, rows, frames = reader.GetSize()
    voxel_bytes = sitk.Image([1, 1], reader.GetPixelID()).GetSizeOfPixelComponent()
    check_size(rows, cols, frames, voxel_bytes)
    check_axial(*_steps(reader)[:2])
    if _is_metaimage(path):
        _check_metaimage(path, cols * rows * frames * voxel_bytes)
    else:
        _check_nifti(path, reader)
    return reader.Execute()


def _check_metaimage(path: Path, needed: int) -> None:
    with path.open("rb") as stream:
        header = read_header(stream)
        found = path.stat().st_size - stream.tell()
    if pixels := data_file(path.name, header):
        if not (path.parent / pixels).is_file():
            raise Unusable(f"missing data file: {header['ElementDataFile']}")
        found = (path.parent / pixels).stat().st_size
    if header.get("CompressedData", "").lower() == "true":
        needed = int(header.get("CompressedDataSize", found))
    # Without a HeaderSize, spare bytes mean a wrong DimSize or ElementType, and so scrambled slices.
    if found < needed or (found > needed + 2 and int(header.get("HeaderSize", 0)) == 0):
        raise Unusable(f"truncated or damaged: {found} bytes of pixel data where the header implies {needed}")


def _check_nifti(path: Path, reader: Any) -> None:
    """SimpleITK fills a short file with zeros, and guesses an orientation where there is none."""
    field = {
        key: float(reader.GetMetaData(key)) for key in ("qform_code", "sform_code", "bitpix", "vox_offset")
    }
    if not (field["qform_code"] or field["sform_code"]):
        raise Unusable("incomplete header: no orientation (qform_code and sform_code are 0)")
    needed = int(field["vox_offset"] + np.prod(reader.GetSize()) * field["bitpix"] // 8)
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as stream:
        stream.seek(needed - 1)
        if not stream.read(2):  # one more than is needed, so that gzip reaches its checksum
            raise Unusable(f"truncated or damaged: fewer than the {needed} bytes that the header implies")


def _steps(image: Any) -> np.ndarray:
    """Three rows: the move in mm from one column, row and slice to the next."""
    return (np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()).T


def _read_frame(image: Any, index: int) -> Frame:
    import SimpleITK as sitk

    col_step, row_step, slice_step = _steps(image)
    hu = sitk.GetArrayViewFromImage(image)[index].astype(np.float32)
    return Frame(hu, image.GetOrigin() + index * slice_step, col_step, row_step)
