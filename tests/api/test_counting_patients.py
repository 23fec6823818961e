"""`ctuq calibrate` counts each person once, and never its own maps."""

import shutil

import pydicom
import pytest

from tests.api.scenes import ctuq_command, refusal
from tests.data.scan_files import statuses
from tests.data.test_patients import scan, uids


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["nifti", "dicom"])
def test_maps_among_the_scans_are_no_patients_wherever_they_went(study, scans_of, tmp_path, kind):
    three = tmp_path / "three"
    for patient in sorted(scans_of("calibration").iterdir())[:3]:
        shutil.copytree(patient, three / patient.name)
    ctuq_command("reconstruct", study.path, three, "--out", three / "maps", "--method=fbp", "--format", kind)
    calibrate = ("calibrate", study.path, "--data", three, "--out", tmp_path / "new", "--method=fbp")
    assert "holds 3, and" in refusal(*calibrate)

    (three / "moved").mkdir()
    maps = sorted((three / "maps").glob("series-*/**/*.[dn]*"))
    for number, file in enumerate(maps):
        moved = file.rename(three / "moved" / f"{number}{''.join(file.suffixes)}")
        if kind == "dicom" and number % 2:  # as an anonymiser would leave it
            image = pydicom.dcmread(moved)
            del image.SeriesDescription, image.DerivationDescription
            image.PatientID = f"R{number}"
            image.save_as(moved)
    shutil.rmtree(three / "maps")
    shutil.make_archive(three / "packed", "zip", three / "moved")
    assert "holds 3, and" in refusal(*calibrate)
    assert list(statuses(three).values()).count("skipped: not a scan: a map that ctuq wrote") == 2 * len(maps)
    assert len(maps) >= 3 * 3


def test_one_person_with_new_uids_in_each_file_is_too_few(study, tmp_path):
    scan(tmp_path / "scans", 0, range(40), per_file=uids)
    message = refusal(
        "calibrate", study.path, "--data", tmp_path / "scans", "--out", tmp_path / "new", "--method=fbp"
    )
    assert "holds 1, and" in message
    assert "inferred from slices that stack into one volume" in message


@pytest.mark.slow
def test_a_guarantee_on_inferred_patients_says_what_it_assumes(study, few_patients, tmp_path, capsys):
    scans = shutil.copytree(few_patients, tmp_path / "scans")
    for file in scans.rglob("*.dcm"):
        image = pydicom.dcmread(file)
        image.PatientID = ""
        image.save_as(file)
    ctuq_command(
        "calibrate", study.path, "--data", scans, "--out", tmp_path / "new", "--method=fbp", "--bound=crc"
    )
    said = capsys.readouterr().out
    assert f"{len(list(scans.iterdir()))} patients are inferred from the study or series UID" in said
    assert "void if they are not" in said


def test_files_with_no_id_at_all_are_reconstructed_as_one_series(study, tmp_path):
    scan(tmp_path / "scans", 0)
    summary = study.reconstruct(tmp_path / "scans", tmp_path / "out", method="fbp", formats=["dicom"]).summary
    assert summary["folder"].tolist() == ["series-001"] * 4
