import tempfile
from datetime import datetime

import numpy as np
import pytest
import SimpleITK as sitk

from ctuq.api.map_files import SeriesFiles
from ctuq.data.download import luna16
from ctuq.data.index.locate import index_paths
from ctuq.data.scans.volumes.voxels import VoxelData
from ctuq.domains.chest.chest import CHEST
from ctuq.domains.chest.hounsfield import to_hu
from tests.data.scan_files import POSES, load, pack, save_volume, statuses, volume


@pytest.mark.parametrize("pose", POSES)
@pytest.mark.parametrize("suffix", [".dcm", ".mhd", ".mha", ".nii", ".nii.gz", ".hdr", ".nrrd", ".nhdr"])
def test_one_volume_gives_the_same_slices_in_every_format_and_pose(tmp_path, suffix, pose):
    slices = load(save_volume(tmp_path, volume(pose), suffix))
    np.testing.assert_allclose([to_hu(s.image) for s in slices], sitk.GetArrayFromImage(volume()), atol=1e-3)
    np.testing.assert_allclose(
        [s.origin for s in slices], [[-20, -30, z] for z in (100, 102.5, 105)], atol=1e-4
    )
    np.testing.assert_allclose([s.direction * s.pixel_mm for s in slices], [2 * np.eye(3)[:2]] * 3, atol=1e-6)


@pytest.mark.parametrize(
    ("suffix", "compressed"), [(".mhd", False), (".mhd", True), (".mha", True), (".nii.gz", True)]
)
def test_a_zip_gives_the_same_slices_and_leaves_nothing_unpacked(tmp_path, monkeypatch, suffix, compressed):
    for name in ("plain", "temporary"):
        (tmp_path / name).mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    sitk.WriteImage(volume("prone"), tmp_path / "plain" / f"a.b{suffix}", useCompression=compressed)
    slices = load(pack(tmp_path / "plain", tmp_path / "scans.zip"))
    np.testing.assert_allclose([to_hu(s.image) for s in slices], sitk.GetArrayFromImage(volume()), atol=1e-3)
    assert not list((tmp_path / "temporary").iterdir())


@pytest.mark.parametrize("zipped", [False, True])
def test_a_header_without_its_pixels_is_named(tmp_path, zipped):
    folder = save_volume(tmp_path / "a", volume(), ".mhd").parent
    (folder / "scan.raw").unlink()
    found = statuses(pack(folder, tmp_path / "a.zip") if zipped else folder)
    assert list(found.values()) == ["skipped: missing data file: scan.raw"]


@pytest.mark.parametrize(
    ("suffix", "cut"), [(".mhd", ".raw"), (".mha", ".mha"), (".nii", ".nii"), (".nii.gz", ".nii.gz")]
)
def test_a_truncated_volume_is_named(tmp_path, suffix, cut):
    save_volume(tmp_path, volume(), suffix)
    (tmp_path / f"scan{cut}").write_bytes((tmp_path / f"scan{cut}").read_bytes()[:-50])
    assert statuses(tmp_path)[f"scan{suffix}"].startswith("skipped: truncated")


def test_a_truncated_zip_does_not_lose_its_neighbour(tmp_path):
    archive = pack(save_volume(tmp_path / "a", volume(), ".mhd").parent, tmp_path / "b.zip")
    archive.write_bytes(archive.read_bytes()[:-50])
    assert statuses(tmp_path) == {
        "a/scan.mhd": "ok",
        "b.zip": "skipped: truncated or damaged: not a complete zip",
    }


@pytest.mark.parametrize(
    "change",
    [
        lambda hu: hu > 0,
        lambda hu: (hu + 1000) / 4000,
        lambda hu: hu + 1024,
        lambda hu: np.where(hu > 390, np.nan, hu),
    ],
    ids=["mask", "normalised", "offset", "nan"],
)
def test_a_volume_that_is_not_in_hu_is_one_skipped_file(tmp_path, change):
    save_volume(
        tmp_path, sitk.GetImageFromArray(change(sitk.GetArrayFromImage(volume())).astype("f4")), ".mha"
    )
    (status,) = index_paths([tmp_path], CHEST)[1]["status"]
    assert "values are not HU" in status


def test_a_nifti_with_nan_is_not_read_as_water(tmp_path):
    hu = sitk.GetArrayFromImage(volume()).astype("f4")
    hu[:, :2] = np.nan
    save_volume(tmp_path, sitk.GetImageFromArray(hu), ".nii.gz")
    assert "NaN" in statuses(tmp_path)["scan.nii.gz"]


@pytest.mark.parametrize("size", ["100000 100000 3", "32 32 1000000", "4096 4096 4096"])
def test_an_absurd_header_is_refused_before_memory_is_taken(tmp_path, monkeypatch, size):
    header = save_volume(tmp_path, volume(), ".mhd")
    header.write_text(header.read_text().replace("32 32 3", size))
    monkeypatch.setattr(VoxelData, "read", lambda *_: pytest.fail("the pixels were read"))
    assert f"too large: the header claims {size.replace(' ', ' x ')}" in statuses(tmp_path)["scan.mhd"]


def test_files_of_one_name_in_two_folders_are_two_patients_but_a_bids_subject_is_one(tmp_path):
    for name in ("a/ct.nii", "b/ct.nii", "c/sub-01_ses-1_ct.nii", "c/sub-01_ses-2_ct.nii", "sub-total.nii"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        sitk.WriteImage(volume(), tmp_path / name)
    index = index_paths([tmp_path], CHEST)[1]
    assert index.groupby(["patient", "patient_from"])["series"].nunique().to_dict() == {
        ("a/ct", "file name"): 1,
        ("b/ct", "file name"): 1,
        ("sub-01", "subject in file name"): 2,
        ("sub-total", "file name"): 1,
    }


def test_a_real_luna16_header_gives_its_patient_and_geometry(test_data, tmp_path):
    source = next((test_data / "luna16" / "headers").glob("*.105756658031515062000744821260.mhd"))
    (tmp_path / source.name).write_text(source.read_text().replace("512 512 121", "32 32 3"))
    (tmp_path / f"{source.stem}.raw").write_bytes(sitk.GetArrayFromImage(volume()).tobytes())
    index = index_paths([tmp_path], CHEST)[1]
    assert set(index["patient"]) == {luna16.series()[source.stem].patient}
    assert list(index["z"]) == pytest.approx([-335.21, -332.71, -330.21], abs=1e-3)
    assert set(index["pixel_mm"]) == {0.761719}


@pytest.mark.parametrize(
    ("suffix", "packed"),
    [(".mhd", ".zraw"), (".mha", ".mha"), (".nii.gz", ".nii.gz"), (".nrrd", ".nrrd"), (".nhdr", ".raw.gz")],
)
@pytest.mark.parametrize("damage", ["flipped byte", "cut"])
def test_damaged_compressed_pixels_are_never_used(tmp_path, suffix, packed, damage):
    sitk.WriteImage(volume(slices=40), tmp_path / f"scan{suffix}", useCompression=True)
    content = bytearray((tmp_path / f"scan{packed}").read_bytes())
    content[-500] ^= 0xFF * (damage == "flipped byte")
    (tmp_path / f"scan{packed}").write_bytes(content[:-2] if damage == "cut" else content)
    assert statuses(tmp_path)[f"scan{suffix}"].startswith("skipped: truncated or damaged")


def test_a_compressed_nifti_is_not_confused_with_a_plain_one_of_its_name(tmp_path):
    save_volume(tmp_path, volume() + 7, ".nii")
    slices = load(save_volume(tmp_path, volume(), ".nii.gz"))
    np.testing.assert_allclose([to_hu(s.image) for s in slices], sitk.GetArrayFromImage(volume()), atol=1e-3)


@pytest.mark.parametrize("method", ["crps", "m" * 80])
@pytest.mark.parametrize("slices", [1, 3])
def test_ctuqs_own_map_is_no_scan_under_any_name_or_in_a_zip(tmp_path, method, slices):
    with SeriesFiles(tmp_path / "out", method, ["nifti"], CHEST, 1, datetime.now()) as files:
        for piece in load(save_volume(tmp_path / "in", volume(), ".mha"))[:slices]:
            files.add(piece, {"upper": to_hu(piece.image)}, "")
        files.label("no guarantee")
    (tmp_path / "out" / "upper.nii.gz").rename(tmp_path / "out" / "ct.nii.gz")
    for path in (tmp_path / "out", pack(tmp_path / "out", tmp_path / "a.zip")):
        assert list(statuses(path).values()) == ["skipped: not a scan: a map that ctuq wrote"]
