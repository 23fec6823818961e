"""Headers that change what the pixels mean: other units, padding, and several passes in one series."""

import numpy as np
import pytest
from pydicom import Dataset, uid

from ctuq.data.index.locate import index_paths
from ctuq.domains.chest.chest import CHEST
from tests.data.scan_files import body, dataset, save, statuses
from tests.data.test_dicom import assert_reads_as


def item(**values):
    group = Dataset()
    group.update(values)
    return [group]


def mapping(*units):
    return [item(MeasurementUnitsCodeSequence=item(CodeValue=unit))[0] for unit in units]


def enhanced(**shared):
    return {"SOPClassUID": uid.EnhancedCTImageStorage, "SharedFunctionalGroupsSequence": item(**shared)}


@pytest.mark.parametrize(
    ("header", "words"),
    [
        ({"ImageType": ["DERIVED", "PRIMARY", "PERFUSION", "RCBF"]}, "ImageType says RCBF"),
        ({"ImageType": "EFF_ATOMIC_NUM"}, "ImageType says EFF_ATOMIC_NUM"),
        ({"RescaleType": "ml/100ml/min"}, "RescaleType is ML/100ML/MIN"),
        ({"RescaleType": "HU_MOD"}, "RescaleType is HU_MOD"),
        ({"RealWorldValueMappingSequence": mapping("mg/cm3")}, "mg/cm3"),
        ({"ModalityLUTSequence": item(ModalityLUTType="OD")}, "ModalityLUTType is OD"),
        (enhanced(RealWorldValueMappingSequence=mapping("s")), "unit as s"),
        (enhanced(PixelValueTransformationSequence=item(RescaleType="US")), "RescaleType is US"),
        (
            enhanced(CTImageFrameTypeSequence=item(FrameType=["DERIVED", "PRIMARY", "PERFUSION", "MTT"])),
            "MTT",
        ),
    ],
)
def test_values_that_the_header_gives_another_meaning_are_skipped(tmp_path, header, words):
    status = statuses(save(tmp_path / "a", dataset(body(), **header)))["a"]
    assert status.startswith("skipped: values are not HU")
    assert words in status


@pytest.mark.parametrize(
    "header",
    [
        {"RescaleType": "Houndsfield Unit"},
        {"RescaleType": "US"},
        {"ImageType": ["ORIGINAL", "PRIMARY", "PERFUSION", "NONE"]},
        enhanced(RealWorldValueMappingSequence=mapping("mg/cm3", "[hnsf'U]")),
    ],
)
def test_hu_is_read_however_it_is_spelt(tmp_path, header):
    assert_reads_as(save(tmp_path / "a", dataset(body(), **header)), body())


@pytest.mark.parametrize(
    ("dtype", "bits", "filled", "declared"),
    [
        (np.uint16, 16, [63536], [("US", 63536)]),
        (np.uint16, 16, [63536], [("SS", -2000)]),
        (np.uint16, 12, [4095], [("US", 4095)]),
        (np.uint16, 12, [2096], [("US", 63536)]),
        (np.int16, 16, [32767], [("SS", 32767)]),
        (np.uint16, 16, [60000, 61234, 65535], [("US", 60000), ("US", 65535)]),
        (np.uint16, 16, [3500, 3700, 4000], [("US", 4000), ("US", 3500)]),
    ],
)
def test_declared_padding_is_air_however_high(tmp_path, dtype, bits, filled, declared):
    stored = (body() + 1024).astype(dtype)
    stored[:3] = np.resize(filled, (3, 32))
    image = dataset(stored, bits=bits, RescaleIntercept=-1024)
    for keyword, (vr, value) in zip(("PixelPaddingValue", "PixelPaddingRangeLimit"), declared, strict=False):
        image.add_new(keyword, vr, value)
    assert_reads_as(save(tmp_path / "a", image), body())


@pytest.mark.parametrize("value", [0, 2900])
def test_a_padding_tag_that_names_tissue_or_metal_leaves_it_alone(tmp_path, value):
    hu = body()
    hu[10:14, 10:14] = value
    image = dataset(hu)
    image.add_new("PixelPaddingValue", "SS", value)
    assert_reads_as(save(tmp_path / "a", image), hu)


def test_padding_does_not_pass_for_the_air_of_values_without_their_intercept(tmp_path):
    stored = (body() + 1024).astype(np.uint16)
    stored[:3] = 63536
    image = dataset(stored)
    image.add_new("PixelPaddingValue", "US", 63536)
    assert "not HU" in statuses(save(tmp_path / "a", image))["a"]


def passes(folder):
    """Of each series, the passes that its files' names end in."""
    index = index_paths([folder], CHEST)[1]
    used = index[index["status"] == "ok"]
    return ["".join(rows["file"].str[-1]) for _, rows in used.groupby("series")]


@pytest.mark.parametrize(
    ("header", "offset_mm"),
    [
        (lambda phase, n: {"AcquisitionNumber": 9 + phase}, 0),
        (lambda phase, n: {"AcquisitionNumber": 9 + phase}, 1),
        (lambda phase, n: {"AcquisitionNumber": 2 * phase + n // 2}, 0),
        (lambda phase, n: {"AcquisitionNumber": 4 * phase + n}, 0),
        (lambda phase, n: {"TemporalPositionIdentifier": phase, "AcquisitionNumber": 1}, 0),
        (lambda phase, n: {"ConvolutionKernel": ["B30f", "B70f"][phase]}, 0),
        (lambda phase, n: {"AcquisitionTime": f"120{phase}0{n}"}, 0),
        (lambda phase, n: {"InstanceNumber": 2 * n + phase + 7}, 0),
    ],
    ids=["numbered", "interleaved", "slabs", "a number a slice", "temporal", "kernels", "timed", "counted"],
)
def test_two_passes_in_one_series_become_two_series(tmp_path, header, offset_mm):
    for phase, n in np.ndindex(2, 4):
        image = dataset(body(seed=4 * phase + n), 2 * n + offset_mm * phase, **header(phase, n))
        save(tmp_path / f"{(n + phase) % 2}-{n}-{phase}", image)
    assert passes(tmp_path) == ["0000", "1111"]


def test_the_frames_of_one_file_are_separated_too(tmp_path):
    frames = list(np.ndindex(3, 2))
    image = dataset(np.stack([body() + np.int16(phase) for _, phase in frames]), **enhanced())
    image.PerFrameFunctionalGroupsSequence = [
        item(
            PlanePositionSequence=item(ImagePositionPatient=[0, 0, z]),
            FrameContentSequence=item(FrameAcquisitionNumber=phase),
        )[0]
        for z, phase in frames
    ]
    assert_reads_as(save(tmp_path / "a", image), *[body()] * 3, *[body() + 1] * 3)


def test_slabs_along_the_body_and_copied_files_stay_one_series(tmp_path):
    for copy in "ab":
        for n, z in enumerate([0, 2, 4, 4, 6, 8]):
            save(
                tmp_path / f"{copy}{n}", dataset(body(seed=n), z, AcquisitionNumber=n // 3, InstanceNumber=n)
            )
    assert passes(tmp_path) == ["01245"]
    assert set(index_paths([tmp_path], CHEST)[1]["series"]) == {"1.2.2"}
