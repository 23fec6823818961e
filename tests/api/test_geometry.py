"""The maps overlay their source, and carry no personal details."""

import gzip
import itertools
import os

import nibabel as nib
import numpy as np
import pandas as pd
import pydicom
import pytest
import SimpleITK as sitk

from tests.api.scenes import ctuq_command
from tests.data import scan_files


def read(path):
    if path.is_file():
        return sitk.ReadImage(path)
    return sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(path)))


def corners(image):
    ends = itertools.product(*[(-0.5, side - 0.5) for side in image.GetSize()])
    return sorted(np.round(image.TransformContinuousIndexToPhysicalPoint(end), 2).tolist() for end in ends)


def marker(image):
    hu = sitk.GetArrayFromImage(image)
    bright = np.argwhere(hu > 0.6 * hu.max())
    return image.TransformContinuousIndexToPhysicalPoint(bright.mean(axis=0)[::-1].tolist())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("pose", "suffix"),
    [
        ("upright", ".dcm"),
        ("prone", ".dcm"),
        ("mirrored", ".nii.gz"),
        ("feet first", ".mhd"),
        ("on its side", ".dcm"),
    ],
)
def test_maps_cover_the_source_and_a_marker_stays_in_place(study, tmp_path, pose, suffix):
    source = scan_files.volume(pose, turn_degrees=10)
    scan = scan_files.save_volume(tmp_path / "scan", source, suffix)
    study.reconstruct(scan, tmp_path / "out", method="dps", formats=["nifti", "dicom"])
    series = tmp_path / "out" / "series-001"
    for name in ("mean", "epistemic", "aleatoric", "predictive", "lower", "upper"):
        nifti, dicom = read(series / f"{name}.nii.gz"), read(series / name)
        np.testing.assert_allclose(*map(sitk.GetArrayFromImage, (nifti, dicom)), atol=0.126)
        for image in (nifti, dicom):
            np.testing.assert_allclose(corners(image), corners(source), atol=0.02)
    for path in (series / "mean.nii.gz", series / "mean"):
        # Half a millimetre is a quarter of the source's pixel.
        np.testing.assert_allclose(marker(read(path)), marker(source), atol=0.5)


def test_dicom_is_derived_with_new_uids_and_no_output_names_the_patient(study, tmp_path):
    scan = scan_files.save_volume(tmp_path / "scan", scan_files.volume(), ".dcm")
    study.reconstruct(scan, tmp_path / "out", formats=["nifti", "dicom"])
    images = [pydicom.dcmread(file) for file in (tmp_path / "out").rglob("*.dcm")]
    assert len({image.SOPInstanceUID for image in images}) == 18
    assert len({image.SeriesInstanceUID for image in images} - {"1.2.2"}) == 6
    assert {(image.ImageType[0], image.FrameOfReferenceUID) for image in images} == {("DERIVED", "1.2.3")}
    for file in (path for path in (tmp_path / "out").rglob("*") if path.is_file()):
        content = gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
        for detail in (*scan_files.NAME.split("^"), scan_files.BIRTH_DATE):
            assert detail.encode() not in content, file


def test_names_stay_text_and_bad_files_are_reported(study, tmp_path, capsys):
    scans, attack = tmp_path / "scans", "</script><img src=x>"
    scan_files.save(scans / "=1+1.dcm", scan_files.dataset(scan_files.body(), PatientID=f"@{attack}"))
    good = scan_files.save(scans / os.fsdecode(b"caf\xe9.dcm"), scan_files.dataset(scan_files.body(seed=1)))
    (scans / "-cut.dcm").write_bytes(good.read_bytes()[:-500])
    (scans / "<b>.npz").write_bytes(b"PK not a zip")
    ctuq_command("reconstruct", study.path, scans, "--out", tmp_path / "out")
    summary, skipped = (pd.read_csv(tmp_path / "out" / f"{name}.csv") for name in ("summary", "skipped"))
    assert summary["file"].tolist() == ["'=1+1.dcm", "caf\\xe9.dcm"]
    assert summary["patient"].tolist() == [f"'@{attack}", "P1"]
    assert skipped["file"].tolist() == ["'-cut.dcm", "<b>.npz"]
    assert skipped["reason"].str.startswith("truncated or damaged").all()
    assert "-cut.dcm: truncated" in capsys.readouterr().out
    page = (tmp_path / "out" / "viewer.html").read_text()
    assert "<img" not in page
    assert "<b>.npz" not in page
    assert "&lt;b&gt;.npz" not in page
    assert "truncated or damaged: 2" in page


@pytest.mark.slow
def test_real_scans_with_odd_headers_and_metal_run_through(study, test_data):
    done = study.reconstruct(test_data / "odd")
    assert {"sternal_wires.dcm", "prone.dcm"} <= set(done.summary["file"])
    assert {"localizer.dcm", "sagittal.dcm"} <= set(done.skipped["file"])
    fbp = study.reconstruct(test_data / "odd", method="fbp")
    assert (done.summary.set_index("file")["ssim"] > fbp.summary.set_index("file")["ssim"]).all()


def test_a_stale_qform_is_told_and_the_maps_follow_the_sform(study, tmp_path, capsys):
    source = scan_files.volume()
    image = nib.load(scan_files.save_volume(tmp_path, source, ".nii"))
    image.set_qform(image.affine @ np.diag([1, -1, 1, 1]), "scanner")
    image.set_sform(image.header.get_sform(), "aligned")
    nib.save(image, tmp_path / "stale.nii.gz")
    ctuq_command("reconstruct", study.path, tmp_path / "stale.nii.gz", "--out", tmp_path / "out")
    assert "stale.nii.gz: its qform and sform differ" in capsys.readouterr().out
    assert "Series 1: its qform and sform differ" in (tmp_path / "out" / "viewer.html").read_text()
    mean = read(tmp_path / "out" / "series-001" / "mean.nii.gz")
    np.testing.assert_allclose(corners(mean), corners(source), atol=0.02)
