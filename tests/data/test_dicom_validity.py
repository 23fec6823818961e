"""The DICOM that ctuq writes, as judged by dciodvfy."""

import shutil
import subprocess
from dataclasses import replace
from datetime import datetime

import numpy as np
import pydicom
import pytest

from ctuq.data.phantoms import write_phantoms
from ctuq.data.scans.frames import Slice, SourceImage
from ctuq.data.scans.writers import dicom_writer
from ctuq.domains.chest.chest import CHEST

PLACE = Slice(np.zeros((8, 8)), 2 / 3, np.array([-1e3 / 3, 1e-7, 12345.678]), np.eye(3)[:2], "P", "S")
CLASSIC = SourceImage("1.2.840.3", pydicom.uid.CTImageStorage, "1.2.840.4", None)
SOURCES = {
    "classic": {"study_uid": "1.2.840.1", "source": CLASSIC, "thickness_mm": 10 / 3},
    "enhanced": {
        "study_uid": "1.2.840.1",
        "source": CLASSIC._replace(class_uid=pydicom.uid.EnhancedCTImageStorage, frame=2),
    },
    "no series uid": {"study_uid": "1.2.840.1", "source": CLASSIC._replace(series_uid="")},
    "hashed instance uid": {"source": CLASSIC._replace(instance_uid="ID_9f86d08")},
    "volume": {},
    "dicom": {"study_uid": "1.2.840.1", "frame_of_reference_uid": "1.2.840.2"},
    "one uid for both": {"study_uid": "1.2.840.1", "frame_of_reference_uid": "1.2.840.1", "source": CLASSIC},
    "hashed uids": {"study_uid": "9f86d081884c7d65", "frame_of_reference_uid": "ID_4\\5"},
    "leading zeros": {"study_uid": "1.2.007", "frame_of_reference_uid": "1.2..3."},
    "long uids": {"study_uid": "1.2." + "3" * 70, "frame_of_reference_uid": "1"},
    "wrong roots": {"study_uid": "9999.1.2", "frame_of_reference_uid": "2.999.1"},
    "zero uids": {"study_uid": "0", "frame_of_reference_uid": "0.0.0"},
    "odd root": {"study_uid": "1.40.2", "frame_of_reference_uid": "0.4.0.127.1"},
    "long id": {"patient": "é肺\\" * 40},
    "control codes": {"patient": " a\x1b\n\udce9 "},
    "no id": {"patient": ""},
    "rounded axes": {"direction": np.array([[0.94, 0.342, 0.0], [-0.335, 0.94, 0.05]])},
}


def errors(file):
    if not shutil.which("dciodvfy"):
        pytest.skip("needs dciodvfy, from the Debian package dicom3tools")
    run = subprocess.run(["dciodvfy", file], capture_output=True, text=True, errors="replace")
    assert "CTImage" in run.stderr
    return "\n".join(line for line in run.stderr.splitlines() if "Error" in line)


@pytest.mark.parametrize("source", SOURCES)
def test_a_map_is_valid_whatever_its_source_held(tmp_path, source):
    title, values = f"ctuq {'long name ' * 9}mean, HU", np.linspace(-2000, 5000, 64).reshape(8, 8)
    with dicom_writer(tmp_path, title, window=(40, 400), started=datetime(2020, 1, 2)) as writer:
        writer.add(replace(PLACE, **SOURCES[source]), values, comment="ε\x1b" * 4000)
    assert errors(*writer.files) == ""


def test_the_slices_of_a_source_with_a_study_for_each_file_make_one_valid_series(tmp_path):
    with dicom_writer(tmp_path, "mean") as writer:
        for n in range(3):
            writer.add(replace(PLACE, study_uid=f"1.2.{n}", frame_of_reference_uid=f"1.3.{n}"), PLACE.image)
    images = [pydicom.dcmread(file) for file in writer.files]
    assert len({image.StudyInstanceUID for image in images}) == 1
    assert {image.FrameOfReferenceUID for image in images} == {"1.3.0"}


def test_a_phantom_is_valid(tmp_path):
    write_phantoms(tmp_path, CHEST, patients=1, slices=lambda _: 1, size=32, seed=0)
    assert errors(*tmp_path.rglob("*.dcm")) == ""
