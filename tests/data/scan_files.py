"""Small scans written with pydicom and SimpleITK alone, so that they owe nothing to the code under test."""

import zipfile
from pathlib import Path

import numpy as np
import pydicom
import SimpleITK as sitk
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset

from ctuq.data.index.locate import index_paths
from ctuq.data.scans.frames import Slice
from ctuq.data.scans.slices import read_slices
from ctuq.domains.chest.chest import CHEST

NAME, BIRTH_DATE = "Quixote^Dulcinea", "19470613"
MARKER_HU = 2500
# The axes of a stored array as (across a row, down a column, from slice to slice).
POSES = {"upright": "LPS", "prone": "RAS", "feet first": "RPI", "mirrored": "LAS", "on its side": "ALS"}


def body(rows: int = 32, cols: int = 32, seed: int = 0) -> np.ndarray:
    """Noisy tissue in air, with no symmetry."""
    hu = np.full((rows, cols), -1000, np.int16)
    hu[4:-6, 3:-5] = np.random.default_rng(seed).integers(-200, 400, (rows - 10, cols - 8))
    return hu


def dataset(stored: np.ndarray, z: float = 0.0, bits: int = 16, **header: object) -> Dataset:
    image = Dataset()
    image.file_meta = FileMetaDataset()
    image.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    image.set_pixel_data(stored, "MONOCHROME2", bits)
    defaults = {
        "SOPClassUID": uid.CTImageStorage, "Modality": "CT", "PatientID": "P1", "PatientName": NAME,
        "PatientBirthDate": BIRTH_DATE, "StudyInstanceUID": "1.2.1", "SeriesInstanceUID": "1.2.2",
        "FrameOfReferenceUID": "1.2.3", "ImagePositionPatient": [-20, -30, z],
        "ImageOrientationPatient": [1, 0, 0, 0, 1, 0], "PixelSpacing": [2, 2], "RescaleSlope": 1,
        "RescaleIntercept": 0,
    }  # fmt: skip
    image.update({key: value for key, value in (defaults | header).items() if value is not None})
    return image


def save(path: Path, image: Dataset) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    pydicom.dcmwrite(path, image, enforce_file_format=True)
    return path


def volume(pose: str = "upright", slices: int = 3, turn_degrees: float = 0.0) -> sitk.Image:
    """One patient, whatever the pose, with a marker off the centre of the second slice."""
    hu = np.stack([body(seed=number) for number in range(slices)])
    hu[1, 8:10, 20:22] = MARKER_HU
    image = sitk.GetImageFromArray(hu)
    image.SetOrigin((-20.0, -30.0, 100.0))
    image.SetSpacing((2.0, 2.0, 2.5))
    cos, sin = np.cos(np.radians(turn_degrees)), np.sin(np.radians(turn_degrees))
    image.SetDirection((cos, -sin, 0, sin, cos, 0, 0, 0, 1))
    return sitk.DICOMOrient(image, POSES[pose])


def save_volume(folder: Path, image: sitk.Image, suffix: str) -> Path:
    """As folder/scan.SUFFIX, or for .dcm as a folder of slices."""
    folder.mkdir(parents=True, exist_ok=True)
    if suffix != ".dcm":
        sitk.WriteImage(image, folder / f"scan{suffix}")
        return folder / f"scan{suffix}"
    axes = np.reshape(image.GetDirection(), (3, 3)).T
    for number, stored in enumerate(sitk.GetArrayFromImage(image)):
        place = {
            "ImagePositionPatient": [f"{x:.6f}" for x in image.TransformIndexToPhysicalPoint((0, 0, number))],
            "ImageOrientationPatient": [f"{x:.6f}" for x in axes[:2].ravel()],
            "PixelSpacing": list(image.GetSpacing()[1::-1]),
        }
        save(folder / f"{number}.dcm", dataset(stored, **place))
    return folder


def pack(folder: Path, target: Path) -> Path:
    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as archive:
        for file in folder.iterdir():
            archive.write(file, f"inside/{file.name}")
    return target


def load(path: Path, size: int = 32) -> list[Slice]:
    root, index = index_paths([path], CHEST)
    assert set(index["status"]) == {"ok"}
    return list(read_slices(root, index, size, CHEST))


def statuses(path: Path) -> dict[str, str]:
    index = index_paths([path], CHEST)[1]
    return dict(zip(index["file"], index["status"], strict=True))
