"""One slice as a DICOM CT Image object, for phantoms and for results."""

import hashlib
import json
from collections.abc import Iterable

import numpy as np
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset
from pydicom.valuerep import DSfloat

# The standard requires these attributes, but lets them be empty.
_EMPTY = [
    "PatientName",
    "PatientBirthDate",
    "PatientSex",
    "StudyDate",
    "StudyTime",
    "StudyID",
    "AccessionNumber",
    "ReferringPhysicianName",
    "Laterality",
    "PatientPosition",
    "PositionReferenceIndicator",
    "SeriesNumber",
    "AcquisitionNumber",
    "SliceThickness",
    "KVP",
]
MAP_NOTE = "Computed by ctuq, which is research software. Not for diagnosis."
# How the description of a phantom starts.
PHANTOM_NOTE = "Generated"


def is_own_map(image: Dataset) -> bool:
    """Tell whether ctuq wrote `image` as a result. If anonymised, its fractional slope still shows that."""
    phantom = str(image.get("SeriesDescription")).startswith(PHANTOM_NOTE)
    fractional = image.get("Manufacturer") == "ctuq" and image.get("RescaleSlope") != 1 and not phantom
    return fractional or str(image.get("DerivationDescription")).startswith("Computed by ctuq")


def derive_uid(*identity: str | int) -> uid.UID:
    """Return a UID that depends on `identity` alone, under the root 2.25 that needs no registration."""
    digest = hashlib.sha256(json.dumps(identity).encode()).digest()
    return uid.UID(f"2.25.{int.from_bytes(digest[:16])}")


def ct_image(
    values: np.ndarray,
    *,
    origin: np.ndarray,
    direction: np.ndarray,
    pixel_mm: float,
    patient: str,
    study_uid: str,
    frame_of_reference_uid: str,
    series_uid: str,
    number: int,
    step: float = 1.0,
    unit: str = "HU",
) -> Dataset:
    """Return slice `number` of a series, with `values` in `unit` stored as 16-bit multiples of `step`."""
    step = float(f"{step:.9g}")  # as the header will hold it
    stored = np.rint(values / step)
    if not np.abs(stored).max() <= 32767:
        raise ValueError(f"Values up to {np.abs(values).max()} do not fit 16 bits in steps of {step}.")
    image = Dataset()
    image.file_meta = FileMetaDataset()
    image.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    for keyword in _EMPTY:
        setattr(image, keyword, None)
    image.SpecificCharacterSet = "ISO_IR 192"
    image.SOPClassUID = uid.CTImageStorage
    image.SOPInstanceUID = derive_uid(series_uid, number)
    image.Modality = "CT"
    image.Manufacturer = "ctuq"
    image.ImageType = ["DERIVED", "SECONDARY", "AXIAL"]
    image.PatientID = patient
    image.StudyInstanceUID = study_uid
    image.FrameOfReferenceUID = frame_of_reference_uid
    image.SeriesInstanceUID = series_uid
    image.InstanceNumber = number
    image.ImagePositionPatient = decimals(origin)
    image.ImageOrientationPatient = decimals(np.ravel(direction))
    image.PixelSpacing = decimals([pixel_mm, pixel_mm])
    image.RescaleSlope, image.RescaleIntercept = (DSfloat(value, auto_format=True) for value in (step, 0.0))
    image.RescaleType = unit
    image.set_pixel_data(stored.astype("<i2"), "MONOCHROME2", 16, generate_instance_uid=False)
    return image


def decimals(values: Iterable[float]) -> list[DSfloat]:
    # DICOM allows a decimal 16 characters.
    return [DSfloat(round(float(value), 9) + 0.0, auto_format=True) for value in values]
