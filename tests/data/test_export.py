import tracemalloc
from collections import defaultdict
from dataclasses import replace
from datetime import datetime

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk

from ctuq.api.map_files import SeriesFiles
from ctuq.data.scans.frames import Slice
from ctuq.data.scans.writers import dicom_writer, nifti_writer
from ctuq.domains.chest.chest import CHEST
from ctuq.domains.chest.hounsfield import to_hu
from tests.data.scan_files import BIRTH_DATE, NAME, POSES, body, dataset, load, save, save_volume, volume

WRITERS = {
    "nifti": lambda folder: nifti_writer(folder / "mean.nii.gz", "mean"),
    "dicom": lambda folder: dicom_writer(folder, "mean", window=(40, 400)),
}


def export(opened, slices):
    with opened as writer:
        for piece in slices:
            writer.add(piece, to_hu(piece.image))
    return writer.files


def read_back(files):
    if files[0].suffix == ".dcm":
        return sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(files[0].parent)))
    (file,) = files
    return sitk.ReadImage(file)


def corners(image):
    """The least and greatest coordinates of the box that the voxels fill."""
    ends = np.array(list(np.ndindex(2, 2, 2))) * image.GetSize() - 0.5
    points = [image.TransformContinuousIndexToPhysicalPoint(end.tolist()) for end in ends]
    return np.min(points, 0), np.max(points, 0)


def marker(image):
    weights = np.maximum(sitk.GetArrayFromImage(image) - 600.0, 0)
    index = (np.indices(weights.shape) * weights).sum((1, 2, 3)) / weights.sum()
    return image.TransformContinuousIndexToPhysicalPoint(index[::-1].tolist())


def plain(z, y=0.0, size=8):
    image = np.full((size, size), 0.25 + z / 4000, np.float32)
    return Slice(image, 1.5, np.array([5.0, y, z]), np.eye(3)[:2], "P", "S")


@pytest.mark.parametrize("kind", WRITERS)
@pytest.mark.parametrize("pose", POSES)
@pytest.mark.parametrize(("suffix", "size", "turn"), [(".dcm", 32, 0), (".mhd", 16, 0), (".nii", 32, 20)])
def test_a_result_overlays_its_source(tmp_path, kind, pose, suffix, size, turn):
    source = volume(pose, turn_degrees=turn)
    slices = load(save_volume(tmp_path / "in", source, suffix), size)
    result = read_back(export(WRITERS[kind](tmp_path / "out"), slices))
    np.testing.assert_allclose(corners(result), corners(source), atol=1e-3)
    assert marker(result) == pytest.approx(marker(source), abs=0.01)
    if size == 32:
        overlaid = sitk.Resample(result, source, interpolator=sitk.sitkNearestNeighbor)
        np.testing.assert_allclose(
            sitk.GetArrayFromImage(overlaid), sitk.GetArrayFromImage(source), atol=0.01
        )


@pytest.mark.parametrize("kind", WRITERS)
def test_a_real_prone_slice_is_overlaid(test_data, tmp_path, kind):
    source = sitk.ReadImage(test_data / "odd" / "prone.dcm")
    result = read_back(export(WRITERS[kind](tmp_path), load(test_data / "odd" / "prone.dcm", 512)))
    overlaid = sitk.GetArrayFromImage(sitk.Resample(result, source, interpolator=sitk.sitkNearestNeighbor))
    np.testing.assert_allclose(overlaid, np.clip(sitk.GetArrayFromImage(source), -1000, 3000), atol=0.13)


@pytest.mark.parametrize(
    ("slices", "depths"),
    [
        ([plain(z) for z in (4, 0, 2)], [3]),
        ([plain(z) for z in (0, 2, 4, 10, 11, 12, 30)], [3, 3, 1]),
        ([plain(7)], [1]),
        ([plain(round(0.625 * n, 2)) for n in range(200)], [200]),
        ([plain(z, y=0.3 * z) for z in (0, 2, 4)], [1, 1, 1]),
        ([plain(0), plain(1), replace(plain(2), pixel_mm=2.0)], [2, 1]),
    ],
    ids=["unordered", "uneven", "single", "rounded", "tilted gantry", "two pixel sizes"],
)
def test_nifti_never_moves_a_slice(tmp_path, slices, depths):
    images = [sitk.ReadImage(file) for file in export(nifti_writer(tmp_path / "mean.nii"), slices)]
    assert [image.GetSize()[2] for image in images] == depths
    written = [(image, k) for image in images for k in range(image.GetDepth())]
    for piece, (image, k) in zip(sorted(slices, key=lambda piece: piece.origin[2]), written, strict=True):
        assert image.TransformIndexToPhysicalPoint((0, 0, k)) == pytest.approx(piece.origin, abs=0.011)
        assert image[0, 0, k] == pytest.approx(piece.origin[2], abs=1e-3)
        assert ("thickness unknown" in image.GetMetaData("descrip")) == (image.GetDepth() == 1)


def test_dicom_is_derived_anonymous_and_in_the_sources_frame_of_reference(tmp_path):
    slices = load(save_volume(tmp_path / "in", volume(), ".dcm"))
    files = [file for name in "ab" for file in export(dicom_writer(tmp_path / name, name), slices)]
    images = [pydicom.dcmread(file) for file in files]
    shared = {(d.ImageType[0], d.PatientID, d.FrameOfReferenceUID) for d in images}
    assert shared == {("DERIVED", "P1", "1.2.3")}
    assert len({d.SeriesInstanceUID for d in images} - {"1.2.2"}) == 2
    assert len({d.SOPInstanceUID for d in images}) == 6
    assert not any(
        word.encode() in file.read_bytes() for file in files for word in [*NAME.split("^"), BIRTH_DATE]
    )


@pytest.mark.filterwarnings("error")
def test_the_maps_of_a_volume_share_a_frame_of_reference_and_a_valid_id(tmp_path):
    slices = [replace(plain(z), patient="é\\" * 50) for z in (0, 1)]
    images = [
        pydicom.dcmread(file) for name in "ab" for file in export(dicom_writer(tmp_path / name, name), slices)
    ]
    assert len({(d.PatientID, d.StudyInstanceUID, d.FrameOfReferenceUID) for d in images}) == 1
    assert images[0].FrameOfReferenceUID.is_valid


def test_each_run_gives_each_source_study_a_new_study_with_numbered_series(tmp_path):
    for name, study in {"1": "1.2.1", "2": "1.2.1", "3": "1.2.9"}.items():
        save(tmp_path / "in" / name, dataset(body(), StudyInstanceUID=study, SeriesInstanceUID=f"1.3.{name}"))
    numbers = defaultdict(list)
    for day in (1, 2):
        for number, place in enumerate(load(tmp_path / "in"), start=1):
            folder = tmp_path / f"{day}-{number}"
            with SeriesFiles(folder, "crps", ["dicom"], CHEST, number, datetime(2020, 1, day)) as files:
                files.add(place, dict.fromkeys(["mean", "upper"], place.image), "")
            for image in map(pydicom.dcmread, folder.rglob("*.dcm")):
                assert (image.StudyDate, image.FrameOfReferenceUID) == (f"2020010{day}", "1.2.3")
                numbers[image.StudyInstanceUID].append(image.SeriesNumber)
    assert numbers.keys().isdisjoint({"1.2.1", "1.2.9"})
    assert [len(set(own)) for own in numbers.values()] == [*map(len, numbers.values())] == [4, 2, 4, 2]


def test_each_dicom_map_refers_to_its_source_image_and_has_its_thickness(tmp_path):
    sources = {
        z: dataset(body(), z, SliceThickness=thickness) for z, thickness in {9: 1.25, 3: 5, 6: ""}.items()
    }
    for z, source in sources.items():
        save(tmp_path / "in" / str(z), source)
    images = [*map(pydicom.dcmread, export(dicom_writer(tmp_path / "out", "mean"), load(tmp_path / "in")))]
    assert [image.SliceThickness for image in images] == [5, 3, 1.25]
    for image in images:
        (referred,), (study,) = (
            image.SourceImageSequence,
            image.StudiesContainingOtherReferencedInstancesSequence,
        )
        assert referred.ReferencedSOPInstanceUID == sources[image.ImagePositionPatient[2]].SOPInstanceUID
        assert (study.StudyInstanceUID, study.ReferencedSeriesSequence[0].SeriesInstanceUID) == (
            "1.2.1",
            "1.2.2",
        )


def test_a_map_of_one_slice_of_a_volume_has_the_volumes_spacing(tmp_path):
    slices = load(save_volume(tmp_path / "in", volume(), ".nii"))
    (file,) = export(dicom_writer(tmp_path / "out", "mean"), slices[:1])
    assert pydicom.dcmread(file).SliceThickness == 2.5


@pytest.mark.parametrize("kind", WRITERS)
def test_the_last_description_counts_and_dicom_keeps_each_slices_comment(tmp_path, kind):
    with WRITERS[kind](tmp_path) as writer:
        writer.add(plain(0), plain(0).image, comment="ε = 0.1")
        writer.add(plain(1), plain(1).image)
        writer.description = "later"
    if kind == "nifti":
        assert read_back(writer.files).GetMetaData("descrip") == "later"
    else:
        said = [(d.SeriesDescription, d.get("ImageComments")) for d in map(pydicom.dcmread, writer.files)]
        assert said == [("later", "ε = 0.1"), ("later", None)]


def test_dicom_keeps_small_spreads_and_refuses_what_would_wrap_around(tmp_path):
    hu = np.linspace(-5000, 7000, 64).reshape(8, 8)
    with dicom_writer(tmp_path, "upper") as writer:
        writer.add(plain(0), hu)
    with pytest.raises(ValueError, match="16 bits"), dicom_writer(tmp_path, "upper") as failing:
        failing.add(plain(1), 2 * hu)
    assert list(tmp_path.iterdir()) == writer.files
    np.testing.assert_allclose(sitk.GetArrayFromImage(read_back(writer.files))[0], hu, atol=0.125)


@pytest.mark.parametrize("kind", WRITERS)
def test_a_failed_export_leaves_the_last_one_and_a_finished_one_replaces_it(tmp_path, kind):
    before = export(WRITERS[kind](tmp_path), [plain(z) for z in (0, 1, 5)])
    with pytest.raises(ValueError, match="finite"):
        export(WRITERS[kind](tmp_path), [plain(0), plain(np.nan)])
    assert sorted(tmp_path.iterdir()) == before
    after = export(WRITERS[kind](tmp_path), [plain(0), plain(1)])
    assert sorted(tmp_path.iterdir()) == after != before


@pytest.mark.parametrize("kind", WRITERS)
def test_memory_is_flat_in_the_slice_count(tmp_path, kind):
    def peak(count):
        tracemalloc.start()
        try:
            export(WRITERS[kind](tmp_path / str(count)), (plain(z, size=256) for z in range(count)))
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    few = peak(3)
    assert peak(24) < few + 4 * 256 * 256 * 4
