"""CT slices from DICOM files, classic or enhanced multi-frame, through pydicom."""

import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pydicom
from pydicom import Dataset, uid
from pydicom.pixels import get_decoder, pixel_array

from ctuq.data.frames import MAX_BYTES, Frame, Scan, Unusable, check_size

CT_CLASSES = {uid.CTImageStorage, uid.EnhancedCTImageStorage, uid.LegacyConvertedEnhancedCTImageStorage}
# The standard's other units, which spectral scanners use. Files spell HU itself in many ways.
OTHER_UNITS = {"OD", "MGML", "Z_EFF", "ED", "EDW", "HU_MOD", "PCT"}
NOT_SLICES = {
    "LOCALIZER": "a localizer (scout view)",
    "MIP": "a projection (MIP)",
    "MINIP": "a projection (MinIP)",
}
# By (implicit VR, little endian), for files that have lost their meta information with their preamble.
PLAIN_SYNTAXES = {
    (True, True): uid.ImplicitVRLittleEndian,
    (False, True): uid.ExplicitVRLittleEndian,
    (False, False): uid.ExplicitVRBigEndian,
}


def is_dicom(path: Path) -> bool:
    """By content. A file with no preamble starts with a tag of group 2 or 8."""
    with path.open("rb") as stream:
        start = stream.read(132)
    return start[128:] == b"DICM" or start[:2] in (b"\x02\x00", b"\x08\x00", b"\x00\x08")


def open_dicom(root: Path, file: str) -> Scan:
    if (root / file).stat().st_size > MAX_BYTES:
        raise Unusable(f"too large: the limit is {MAX_BYTES // 2**30} GiB a file")
    # pydicom's warnings quote header values, which may be personal, and archives often break its rules.
    with warnings.catch_warnings(action="ignore"):
        dataset = pydicom.dcmread(root / file, force=True)
        study, reference = _text(dataset, "StudyInstanceUID"), _text(dataset, "FrameOfReferenceUID")
        series = _text(dataset, "SeriesInstanceUID") or study
        patient = _text(dataset, "PatientID") or study or series
        try:
            _check_kind(dataset)
            frames = _count_frames(dataset)
        except Unusable as reason:
            raise Unusable(str(reason), patient, series) from None
    if not patient:
        raise Unusable("incomplete header: no PatientID, StudyInstanceUID or SeriesInstanceUID")
    if "TransferSyntaxUID" not in dataset.file_meta:
        implicit, little = dataset.original_encoding
        dataset.file_meta.TransferSyntaxUID = PLAIN_SYNTAXES[bool(implicit), bool(little)]
    return Scan(patient, series or patient, frames, partial(_read_frame, dataset), study, reference)


def _text(dataset: Dataset, keyword: str) -> str:
    return str(dataset.get(keyword) or "").strip()


def _check_kind(dataset: Dataset) -> None:
    kind = dataset.get("SOPClassUID") or dataset.file_meta.get("MediaStorageSOPClassUID")
    modality = _text(dataset, "Modality")
    if kind == uid.MediaStorageDirectoryStorage:
        raise Unusable("not a CT image: a DICOMDIR")
    if modality and modality != "CT":
        raise Unusable(f"not a CT image: the modality is {modality}")
    if kind and kind not in CT_CLASSES:
        raise Unusable(f"not a CT image: {uid.UID(kind).name}")
    if not (kind or modality):
        raise Unusable("truncated or damaged: the header does not say what the file holds")
    for word in dataset.get("ImageType") or []:
        if word in NOT_SLICES:
            raise Unusable(f"not a slice: {NOT_SLICES[word]}")


def _count_frames(dataset: Dataset) -> int:
    if not dataset.get("PixelData"):
        raise Unusable("truncated or damaged: the pixel data are missing or cut short")
    if dataset.get("SamplesPerPixel", 1) != 1:
        raise Unusable("not a CT image: it is in colour")
    frames = int(dataset.get("NumberOfFrames") or 1)
    check_size(int(dataset.Rows), int(dataset.Columns), frames, int(dataset.BitsAllocated) // 8)
    if frames > 1 and len(dataset.get("PerFrameFunctionalGroupsSequence") or []) != frames:
        raise Unusable("incomplete header: several frames without a position for each")
    return frames


def _read_frame(dataset: Dataset, index: int) -> Frame:
    with warnings.catch_warnings(action="ignore"):
        origin = _numbers(_group(dataset, index, "PlanePositionSequence"), "ImagePositionPatient", 3)
        axes = _numbers(_group(dataset, index, "PlaneOrientationSequence"), "ImageOrientationPatient", 6)
        row_mm, col_mm = _numbers(_group(dataset, index, "PixelMeasuresSequence"), "PixelSpacing", 2)
        if min(row_mm, col_mm) <= 0:
            raise Unusable("invalid geometry: PixelSpacing is not positive")
        if not np.allclose(np.linalg.norm(axes.reshape(2, 3), axis=1), 1, atol=0.01):
            raise Unusable("invalid geometry: ImageOrientationPatient does not hold two unit vectors")
        hu = _rescale(_decode(dataset, index), _group(dataset, index, "PixelValueTransformationSequence"))
    return Frame(hu, origin, axes[:3] * col_mm, axes[3:] * row_mm)


def _group(dataset: Dataset, index: int, sequence: str) -> Dataset:
    """Where a frame's attributes are: in its own functional group, the shared one, or a classic header."""
    for groups, item in (("PerFrameFunctionalGroupsSequence", index), ("SharedFunctionalGroupsSequence", 0)):
        if dataset.get(groups) and dataset[groups][item].get(sequence):
            return dataset[groups][item][sequence][0]
    return dataset


def _numbers(dataset: Dataset, keyword: str, count: int) -> np.ndarray:
    if keyword not in dataset or count != dataset[keyword].VM:
        raise Unusable(f"incomplete header: {keyword} is missing or does not hold {count} numbers")
    return np.array(dataset[keyword].value, float)


def _decode(dataset: Dataset, index: int) -> np.ndarray:
    syntax = dataset.file_meta.TransferSyntaxUID
    if not syntax.is_compressed:
        pixels = dataset.Rows * dataset.Columns * int(dataset.get("NumberOfFrames") or 1)
        found, needed = len(dataset.PixelData), pixels * dataset.BitsAllocated // 8
        if found < needed:
            raise Unusable(f"truncated or damaged: {found} of {needed} bytes of pixel data")
        # More than a byte of padding means wrong Rows or Columns, which would shear the image.
        if found >= needed + dataset.Rows:
            raise Unusable(
                f"truncated or damaged: {found} bytes of pixel data where the header implies {needed}"
            )
    # pydicom would try libjpeg first, which takes four times as long over JPEG-LS.
    plugin = "pyjpegls" if "pyjpegls" in get_decoder(syntax).available_plugins else ""
    return pixel_array(dataset, index=index, decoding_plugin=plugin)


def _rescale(stored: np.ndarray, header: Dataset) -> np.ndarray:
    if (unit := _text(header, "RescaleType").upper()) in OTHER_UNITS:
        raise Unusable(f"values are not HU: RescaleType is {unit}")
    slope, intercept = header.get("RescaleSlope"), header.get("RescaleIntercept")
    return stored * (1.0 if slope is None else float(slope)) + float(intercept or 0.0)
