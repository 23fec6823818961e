import numpy as np
import pytest
import SimpleITK as sitk
from pydicom import Dataset, uid
from pydicom.fileset import FileSet

from ctuq.data.index.locate import index_paths
from ctuq.data.scans.dicom import reader as dicom
from ctuq.domains.chest.chest import CHEST
from ctuq.domains.chest.hounsfield import to_hu
from tests.data.scan_files import body, dataset, load, save, statuses


def assert_reads_as(path, *expected):
    np.testing.assert_allclose([to_hu(piece.image) for piece in load(path)], expected, atol=1e-3)


def test_slices_are_ordered_by_position_not_by_name_or_number(tmp_path):
    for name, number, z in [("a", 2, 10), ("b", 1, 9), ("c", 3, -100)]:
        save(tmp_path / name, dataset(body(seed=number), z, InstanceNumber=number))
    assert_reads_as(tmp_path, body(seed=3), body(seed=1), body(seed=2))


def test_position_is_taken_along_the_normal(tmp_path):
    tilted = {"ImageOrientationPatient": [1, 0, 0, 0, 0.96, 0.28]}
    save(tmp_path / "a", dataset(body(), ImagePositionPatient=[0, -10, 0], **tilted))
    save(tmp_path / "b", dataset(body(), ImagePositionPatient=[0, 0, 1], **tilted))
    assert index_paths([tmp_path], CHEST)[1][["file", "z"]].to_numpy().tolist() == [["b", 0.96], ["a", 2.8]]


def test_of_two_slices_at_one_position_one_is_kept_and_the_other_listed(tmp_path):
    for number, (z, series) in enumerate([(5, "1.5"), (5, "1.5"), (6, "1.5"), (5, "1.6")]):
        save(tmp_path / str(number), dataset(body(seed=number), z, SeriesInstanceUID=series))
    assert statuses(tmp_path) == {
        "0": "ok",
        "1": "skipped: duplicate: at the same position as 0",
        "2": "ok",
        "3": "ok",
    }


def test_only_axial_ct_is_used_and_the_rest_is_listed_with_reasons(tmp_path):
    listing = FileSet()
    required = {
        "StudyDate": "20200101",
        "StudyTime": "1200",
        "StudyID": "1",
        "SeriesNumber": 1,
        "InstanceNumber": 1,
    }
    listing.add(dataset(body(), **required))
    listing.write(tmp_path)
    others = {
        "xray": ({"Modality": "DX", "SOPClassUID": uid.DigitalXRayImageStorageForPresentation}, "DX"),
        "seg": ({"Modality": "SEG", "SOPClassUID": uid.SegmentationStorage}, "SEG"),
        "report": ({"Modality": "SR", "SOPClassUID": uid.BasicTextSRStorage}, "SR"),
        "dose": ({"SOPClassUID": uid.SecondaryCaptureImageStorage}, "Secondary Capture"),
        "scout": ({"ImageType": ["ORIGINAL", "PRIMARY", "LOCALIZER"]}, "localizer"),
        "coronal": ({"ImageOrientationPatient": [1, 0, 0, 0, 0, -1]}, "coronal"),
        "iodine": ({"RescaleType": "MGML"}, "not HU"),
        "nowhere": ({"ImagePositionPatient": None}, "ImagePositionPatient"),
    }
    for z, (name, (header, _)) in enumerate(others.items(), start=1):
        save(tmp_path / name, dataset(body(), z, **header))
    (tmp_path / "069.xml").write_text("<LidcReadMessage/>")
    (tmp_path / "empty.dcm").touch()
    (tmp_path / "link.dcm").symlink_to("gone")
    reasons = {name: reason for name, (_, reason) in others.items()}
    reasons |= {
        "DICOMDIR": "DICOMDIR",
        "069.xml": "not a scan",
        "empty.dcm": "not a scan",
        "link.dcm": "link",
    }
    found = statuses(tmp_path)
    for name, reason in reasons.items():
        assert found[name].startswith("skipped: ")
        assert reason in found.pop(name)
    assert list(found.values()) == ["ok"]


def test_series_and_patients_are_grouped_by_header_whatever_the_names(tmp_path):
    files = {
        "é 1/IM 1": ("A", "1.1"),
        "é 1/IM 2.txt": ("B", "1.3"),
        "é 1/3": ("A", "1.2"),
        "other/ü": ("A", "1.1"),
    }
    for z, (name, (patient, series)) in enumerate(files.items()):
        save(tmp_path / name, dataset(body(), z, PatientID=patient, SeriesInstanceUID=series))
    index = index_paths([tmp_path], CHEST)[1]
    assert {row.file: (row.patient, row.series) for row in index.itertuples() if row.status == "ok"} == files


def test_each_slice_is_rescaled_by_its_own_header(tmp_path):
    stored = (body() + 1000).astype(np.uint16)
    save(tmp_path / "a", dataset(stored, 0, RescaleIntercept=-1000))
    save(tmp_path / "b", dataset(stored, 1, RescaleSlope=0.75, RescaleIntercept=-990))
    assert_reads_as(tmp_path, body(), stored * 0.75 - 990)


def test_signed_12_bit_values_keep_their_sign_when_the_high_bits_are_clear(tmp_path):
    image = dataset(body(), bits=12)
    image.PixelData = (body() & 0x0FFF).tobytes()
    assert_reads_as(save(tmp_path / "a", image), body())


@pytest.mark.parametrize("bits", [12, 16])
@pytest.mark.parametrize(
    "syntax",
    [
        uid.ImplicitVRLittleEndian,
        uid.DeflatedExplicitVRLittleEndian,
        uid.ExplicitVRBigEndian,
        uid.RLELossless,
        uid.JPEGLSLossless,
        uid.JPEG2000Lossless,
    ],
    ids=lambda syntax: syntax.keyword,
)
def test_lossless_transfer_syntaxes_give_the_same_hu(tmp_path, syntax, bits):
    image = dataset(body(), bits=bits)
    if syntax.is_compressed:
        image.compress(syntax)
    else:
        image.file_meta.TransferSyntaxUID = syntax
        image.PixelData = body().astype("<i2" if syntax.is_little_endian else ">i2").tobytes()
    assert_reads_as(save(tmp_path / "a", image), body())


def test_lossless_jpeg_from_another_encoder_gives_the_same_hu(tmp_path):
    image = sitk.GetImageFromArray(body()[None])
    image.SetMetaData("0008|0060", "CT")
    sitk.WriteImage(image, tmp_path / "a.dcm", useCompression=True, compressor="JPEG")
    assert uid.JPEGLosslessSV1.encode() in (tmp_path / "a.dcm").read_bytes()
    assert_reads_as(tmp_path, body())


def test_a_bare_data_set_without_meta_information_is_read(tmp_path):
    image = dataset(body())
    del image.file_meta
    image.save_as(tmp_path / "a", implicit_vr=True, little_endian=True)
    assert_reads_as(tmp_path, body())


def test_enhanced_ct_frames_take_their_own_position_and_rescale(tmp_path):
    def item(**values):
        group = Dataset()
        group.update(values)
        return [group]

    image = dataset(
        np.stack([body(seed=0), body(seed=1)]), SOPClassUID=uid.EnhancedCTImageStorage, PixelSpacing=None
    )
    image.SharedFunctionalGroupsSequence = item(PixelMeasuresSequence=item(PixelSpacing=[1, 1]))
    image.PerFrameFunctionalGroupsSequence = [
        item(
            PlanePositionSequence=item(ImagePositionPatient=[0, 0, z]),
            PixelValueTransformationSequence=item(RescaleSlope=1, RescaleIntercept=z),
        )[0]
        for z in (20, 10)
    ]
    assert_reads_as(save(tmp_path / "a", image), body(seed=1) + 10, body(seed=0) + 20)


@pytest.mark.parametrize("syntax", [None, uid.JPEGLSLossless, uid.JPEG2000Lossless, uid.RLELossless])
def test_a_file_cut_anywhere_is_named_and_never_used(tmp_path, syntax):
    image = dataset(body())
    if syntax:
        image.compress(syntax)
    content = save(tmp_path / "whole", image).read_bytes()
    for length in [*range(140, len(content) - 20, 150), len(content) - 20]:
        (tmp_path / f"cut{length}").write_bytes(content[:length])
    found = statuses(tmp_path)
    assert found.pop("whole") == "ok"
    assert {status.split(": ")[1] for status in found.values()} == {"truncated or damaged"}


@pytest.mark.parametrize("corner", [0, -2000])
def test_values_that_lost_their_intercept_are_not_taken_for_hu(tmp_path, corner):
    stored = body() + 1024
    stored[:3, :3] = corner
    save(tmp_path / "a", dataset(stored, RescaleIntercept=None))
    assert "not HU" in statuses(tmp_path)["a"]


def test_an_absurd_size_is_refused_before_decoding(tmp_path, monkeypatch):
    image = dataset(body())
    image.compress(uid.RLELossless)
    image.Rows = image.Columns = 65535
    save(tmp_path / "a", image)
    monkeypatch.setattr(dicom, "pixel_array", lambda *_, **__: pytest.fail("it was decoded"))
    assert "65535 x 65535 x 1 pixels; the limit is 4096" in statuses(tmp_path)["a"]
