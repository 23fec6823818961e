"""One scan in every form of NIfTI, NRRD and MetaImage gives the same slices in the same places."""

import bz2
import gzip
import itertools
import tracemalloc
import zlib

import nibabel as nib
import nrrd
import numpy as np
import pytest
import SimpleITK as sitk

from ctuq.cli.inspect import inspect
from ctuq.data.index.folders import fingerprint, shard_files
from ctuq.data.index.indexing import index_files
from ctuq.data.index.locate import find_files
from ctuq.data.scans.reading import open_scan
from ctuq.data.scans.slices import read_slices
from ctuq.data.scans.volumes import reader
from ctuq.data.scans.volumes.headers import read_header
from ctuq.data.scans.writers import nifti_writer
from ctuq.domains.chest.chest import CHEST
from ctuq.domains.chest.hounsfield import to_hu
from tests.data.scan_files import POSES, load, pack, statuses, volume

HU = sitk.GetArrayFromImage(volume())
# Of the array HU.T. LPS is DICOM's space and RAS is NIfTI's.
LPS = np.array([[2, 0, 0, -20], [0, 2, 0, -30], [0, 0, 2.5, 100], [0, 0, 0, 1]])
FLIP = np.diag([-1, -1, 1, 1])
RAS = FLIP @ LPS
COS, SIN = np.cos(np.radians(15)), np.sin(np.radians(15))
TILTED = np.array([[2, 0, 0, -20], [0, 2 * COS, 0, -30], [0, 2 * SIN, 10, 100], [0, 0, 0, 1]])
SUFFIXES = [".nii.gz", ".nrrd", ".mha"]
ORDERS = list(itertools.permutations(range(3)))


def write(path, voxels=HU.T, affine=LPS):
    if path.suffix == ".nrrd":
        nrrd.write(str(path), voxels, nrrd_header(affine))
    elif path.suffix == ".mha":
        image, spacing = sitk.GetImageFromArray(voxels.T), np.linalg.norm(affine[:3, :3], axis=0)
        image.SetSpacing(spacing)
        image.SetDirection((affine[:3, :3] / spacing).ravel())
        image.SetOrigin(affine[:3, 3].astype(float))
        sitk.WriteImage(image, path)
    else:
        nib.save(nib.Nifti1Image(voxels, FLIP @ affine), path)
    return path


def nrrd_header(affine=LPS, **fields):
    return {"space": "LPS", "space directions": affine[:3, :3].T, "space origin": affine[:3, 3]} | fields


def patch(path, **fields):
    """Change a plain NIfTI-1 file's header as nibabel would not."""
    content = path.read_bytes()
    header = nib.Nifti1Header(content[:348], check=False)
    for name, value in fields.items():
        header[name] = value
    path.write_bytes(header.binaryblock + content[348:])
    return path


def index_of(path):
    """The root and the index. Patients are not settled, which would take most of these tests' time."""
    root, files = find_files([path])
    return root, index_files(root, files, CHEST)


def assert_is_the_scan(path, affine=LPS, count=3):
    root, index = index_of(path)
    assert set(index["status"]) == {"ok"}
    slices = list(read_slices(root, index, 32, CHEST))
    np.testing.assert_allclose([to_hu(piece.image) for piece in slices], HU[:count], atol=2e-3)
    for number, piece in enumerate(slices):
        np.testing.assert_allclose(piece.origin, (affine @ [0, 0, number, 1])[:3], atol=1e-3)
        np.testing.assert_allclose(piece.direction * piece.pixel_mm, affine[:3, :2].T, atol=1e-5)


def reason(path):
    (status,) = index_of(path)[1]["status"]
    return status.removeprefix("skipped: ")


@pytest.mark.parametrize("compression", ["", ".gz", ".bz2", ".zst"])
@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("kind", [nib.Nifti1Image, nib.Nifti2Image, nib.Nifti1Pair, nib.Nifti2Pair])
def test_nifti_in_every_container_case_and_zip(tmp_path, kind, order, compression):
    (folder := tmp_path / "in").mkdir()
    image = kind(HU.T, RAS, kind.header_class(endianness=order), dtype=np.int16)
    image.header.extensions.append(nib.nifti1.Nifti1Extension("comment", b"a note"))
    image.to_filename(folder / f"a.b{'.nii' if image.header.is_single else '.hdr'}{compression}")
    assert_is_the_scan(folder)
    for case in (str.upper, str.title):
        for file in list(folder.iterdir()):
            file.rename(folder / case(file.name))
        assert_is_the_scan(pack(folder, tmp_path / "a.zip"))
    assert set(index_of(folder)[1]["patient"]) == {"A.B"}


@pytest.mark.parametrize("dtype", ["u2", "i4", "u8", "f4", "f8"])
def test_nifti_values_are_scaled(tmp_path, dtype):
    image = nib.Nifti1Image((2 * (HU.T + 1024)).astype(dtype), RAS, dtype=dtype)
    nib.save(image, tmp_path / "a.nii")
    assert_is_the_scan(patch(tmp_path / "a.nii", scl_slope=0.5, scl_inter=-1024))


@pytest.mark.parametrize(
    "fields",
    [{"scl_slope": 0}, {"scl_slope": np.nan}, {"vox_offset": 0}, {"bitpix": 0}, {"pixdim": 0}],
    ids=str,
)
def test_a_sloppy_nifti_header_is_read_in_silence(tmp_path, capfd, caplog, fields):
    assert_is_the_scan(patch(write(tmp_path / "a.nii"), **fields))
    assert not capfd.readouterr().err + caplog.text


def test_axes_of_length_one_do_not_matter_but_a_time_series_is_skipped(tmp_path):
    assert_is_the_scan(write(tmp_path / "a.nii", HU.T[..., None, None]))
    assert_is_the_scan(write(tmp_path / "b.nii", HU[0].T), count=1)
    sitk.WriteImage(sitk.JoinSeries([volume()]), tmp_path / "c.mha")
    assert_is_the_scan(tmp_path / "c.mha")
    header = nrrd_header() | {"space directions": np.vstack([np.full(3, np.nan), LPS[:3, :3].T])}
    nrrd.write(str(tmp_path / "d.nrrd"), HU.T[None], header)
    assert_is_the_scan(tmp_path / "d.nrrd")
    nrrd.write(str(tmp_path / "e.nrrd"), np.stack([HU.T, HU.T]), header)
    for path in (tmp_path / "e.nrrd", write(tmp_path / "f.nii", np.stack([HU.T, HU.T], -1))):
        assert reason(path).startswith("not a CT volume: its shape is 32 x 32 x 3 x 2")


@pytest.mark.parametrize(("nifti_unit", "nrrd_unit", "mm"), [("meter", "m", 1000), ("micron", "um", 0.001)])
def test_spatial_units_become_millimetres(tmp_path, nifti_unit, nrrd_unit, mm):
    scaled = np.diag([1 / mm] * 3 + [1]) @ LPS
    image = nib.Nifti1Image(HU.T, FLIP @ scaled)
    image.header.set_xyzt_units(nifti_unit, "msec")
    nib.save(image, tmp_path / "a.nii")
    nrrd.write(str(tmp_path / "a.nrrd"), HU.T, nrrd_header(scaled) | {"space units": [nrrd_unit] * 3})
    assert_is_the_scan(tmp_path / "a.nii")
    assert_is_the_scan(tmp_path / "a.nrrd")


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("order", ORDERS, ids=str)
@pytest.mark.parametrize("affine", [LPS, TILTED], ids=["level", "tilted gantry"])
def test_axial_slices_are_found_on_any_axis(tmp_path, suffix, order, affine):
    assert_is_the_scan(write(tmp_path / f"a{suffix}", HU.T.transpose(order), affine[:, [*order, 3]]), affine)


@pytest.mark.parametrize("order", ORDERS, ids=str)
@pytest.mark.parametrize(("spacing", "slices"), [((2, 2, 2), 3), ((2, 2, 2), 40), ((2, 2.2, 5), 3)])
def test_cubic_voxels_and_oblong_pixels_are_axial_in_any_order(tmp_path, order, spacing, slices):
    voxels, affine = sitk.GetArrayFromImage(volume(slices=slices)).T, np.diag([*spacing, 1])
    _, index = index_of(write(tmp_path / "a.nii", voxels.transpose(order), affine[:, [*order, 3]]))
    assert list(index["z"]) == [spacing[2] * number for number in range(slices)]


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("order", ORDERS, ids=str)
@pytest.mark.parametrize(("plane", "rows"), [("sagittal", [2, 0, 1, 3]), ("coronal", [0, 2, 1, 3])])
def test_a_reformat_is_skipped_in_any_order(tmp_path, suffix, order, plane, rows):
    path = write(tmp_path / f"a{suffix}", HU.T.transpose(order), LPS[rows][:, [*order, 3]])
    assert reason(path) == f"not axial: the slice is {plane}"


@pytest.mark.parametrize("shape", [(32, 32, 20), (32, 24, 3), (32, 24, 1)])
def test_a_reformat_with_cubic_voxels_is_told_by_its_matrix(tmp_path, shape):
    path = write(tmp_path / "a.nii", np.resize(HU, shape), np.eye(4)[[2, 0, 1, 3]])
    assert reason(path) == "not axial: the slice is sagittal"


@pytest.mark.parametrize("sform_code", [1, 2, 3, 4])
def test_the_sform_wins_over_a_stale_qform_with_a_notice(tmp_path, sform_code):
    image = nib.Nifti1Image(HU.T, None)
    image.set_qform(RAS @ np.diag([1, -1, 1, 1]), 1)
    image.set_sform(RAS, sform_code)
    nib.save(image, tmp_path / "a.nii")
    assert_is_the_scan(tmp_path / "a.nii", FLIP @ nib.load(tmp_path / "a.nii").affine)
    assert "qform and sform differ by up to 124.0 mm" in open_scan(tmp_path, "a.nii", CHEST).notice
    assert_is_the_scan(patch(tmp_path / "a.nii", quatern_b=2))
    assert "qform is no rotation" in open_scan(tmp_path, "a.nii", CHEST).notice


@pytest.mark.parametrize("pose", POSES)
@pytest.mark.parametrize("turn", [0, 0.03, 0.1, 20])
def test_forms_that_differ_by_rounding_give_no_notice(tmp_path, pose, turn):
    sitk.WriteImage(volume(pose, turn_degrees=turn), tmp_path / "a.nii")
    assert not open_scan(tmp_path, "a.nii", CHEST).notice


def test_a_qform_alone_is_enough(tmp_path):
    sitk.WriteImage(volume("prone"), tmp_path / "a.nii")
    assert_is_the_scan(patch(tmp_path / "a.nii", sform_code=0, srow_x=0))
    assert reason(patch(tmp_path / "a.nii", pixdim=0)) == "invalid geometry: the pixel spacing is zero"


@pytest.mark.parametrize("qform_code", [0, 1])
def test_the_maps_of_a_tilted_scan_lie_on_their_source(tmp_path, qform_code):
    image = nib.Nifti1Image(HU.T, None)
    image.set_qform(FLIP @ TILTED, qform_code)  # which drops the shear
    image.set_sform(FLIP @ TILTED, 1)
    nib.save(image, tmp_path / "a.nii")
    with nifti_writer(tmp_path / "mean.nii.gz") as writer:
        for piece in load(tmp_path / "a.nii"):
            writer.add(piece, to_hu(piece.image))
    assert len(writer.files) == 3
    for number, file in enumerate(writer.files):
        np.testing.assert_allclose(nib.load(file).get_fdata()[..., 0], HU[number].T, atol=2e-3)
        for corner in ([0, 0], [31, 31]):
            place = TILTED @ [*corner, number, 1]
            np.testing.assert_allclose(FLIP @ nib.load(file).affine @ [*corner, 0, 1], place, atol=1e-3)
            by_itk = sitk.ReadImage(file).TransformIndexToPhysicalPoint([*corner, 0])
            np.testing.assert_allclose(by_itk, place[:3], atol=1e-3)


@pytest.mark.parametrize("suffix", [".nrrd", ".nhdr"])
@pytest.mark.parametrize("encoding", ["raw", "gzip", "bzip2", "ascii"])
@pytest.mark.parametrize(
    ("space", "signs", "dtype"),
    [("left-posterior-superior", [1, 1], "<i2"), ("RAS", [-1, -1], ">i2"), ("LAS", [1, -1], ">f4")],
)
def test_nrrd_in_every_encoding_and_space(tmp_path, suffix, encoding, space, signs, dtype):
    (folder := tmp_path / "in").mkdir()
    header = nrrd_header(np.diag([*signs, 1, 1]) @ TILTED, space=space, encoding=encoding)
    nrrd.write(str(folder / f"a b{suffix}"), HU.T.astype(dtype), header)
    assert_is_the_scan(folder, TILTED)
    (folder / f"a b{suffix}").rename(folder / f"a b{suffix}".upper())
    assert_is_the_scan(pack(folder, tmp_path / "a.zip"), TILTED)


@pytest.mark.parametrize(
    ("fields", "content"),
    [
        ("encoding: raw\nbyte skip: -1", b"junk" + HU.tobytes()),
        ("encoding: raw\nline skip: 2\nbyte skip: 3", b"one\ntwo\nabc" + HU.tobytes()),
        ("encoding: gz\nlineskip: 1\nbyteskip: 3", b"one\n" + gzip.compress(b"abc" + HU.tobytes())),
        ("encoding: gz\nbyte skip: -1", gzip.compress(b"abc" + HU.tobytes())),
        ("encoding: bz2", bz2.compress(HU[:1].tobytes()) + bz2.compress(HU[1:].tobytes())),
    ],
    ids=["from the end", "skips", "skips around gzip", "from the end of gzip", "two streams"],
)
def test_a_detached_nrrd_finds_its_pixels(tmp_path, fields, content):
    (tmp_path / "données").mkdir()
    (tmp_path / "données" / "x.bin").write_bytes(content)
    (tmp_path / "a.nhdr").write_text(
        "NRRD0004\n# a comment\ntype: short\ndimension: 3\nsizes: 32 32 3\nendian: little\nspace: LPS\n"
        "space directions: (2,0,0) (0,2,0) (0,0,2.5)\nspace origin: (-20,-30,100)\n"
        f"{fields}\ndata file: ./données/x.bin\n",
        encoding="utf-8",
        newline="\r\n",
    )
    assert_is_the_scan(tmp_path)


METAIMAGE = (
    "ObjectType = Image\nNDims = 3\nDimSize = 32 32 3\nElementType = MET_SHORT\n{}ElementDataFile = {}\n"
)
SWAPPED = HU.astype(">i2").tobytes()
METAIMAGE_FORMS = {
    "no flags": ("", HU.tobytes()),
    "big-endian": ("BinaryDataByteOrderMSB = True\n", SWAPPED),
    "big-endian elements": ("ElementByteOrderMSB = true\n", SWAPPED),
    "both orders": ("BinaryDataByteOrderMSB = False\nElementByteOrderMSB = True\n", HU.tobytes()),
    "from the end": ("HeaderSize = -1\n", b"junk" + HU.tobytes()),
    "text": ("BinaryData = False\n", " ".join(map(str, HU.ravel())).encode() + b"\n"),
    **{
        name: (
            f"CompressedData = True\nCompressedDataSize = {len(packed)}\nElementByteOrderMSB = 1\n",
            packed,
        )
        for name, packed in {"zlib": zlib.compress(SWAPPED), "gzip": gzip.compress(SWAPPED)}.items()
    },
}


@pytest.mark.parametrize("form", METAIMAGE_FORMS)
def test_metaimage_voxels_are_those_that_simpleitk_reads(tmp_path, form):
    fields, content = METAIMAGE_FORMS[form]
    (tmp_path / "a.mha").write_bytes(METAIMAGE.format(fields, "LOCAL").encode() + content)
    (tmp_path / "b.mhd").write_text(METAIMAGE.format(fields, "b.bin"), newline="\r\n")
    (tmp_path / "b.bin").write_bytes(content)
    for name in ("a.mha", "b.mhd"):
        np.testing.assert_array_equal(sitk.GetArrayFromImage(sitk.ReadImage(tmp_path / name)), HU)
        np.testing.assert_array_equal(read_header(tmp_path, name).voxels().T, HU)


@pytest.mark.parametrize("kind", ["CHAR", "USHORT", "INT", "LONG", "ULONG", "LONG_LONG", "FLOAT", "DOUBLE"])
def test_metaimage_types_and_a_skipped_header_are_as_in_simpleitk(tmp_path, kind):
    (tmp_path / "a.mhd").write_text(METAIMAGE.format("HeaderSize = 5\n", "a.raw").replace("SHORT", kind))
    (tmp_path / "a.raw").write_bytes(np.random.default_rng(0).bytes(5 + 8 * HU.size))
    expected = sitk.GetArrayFromImage(sitk.ReadImage(tmp_path / "a.mhd"))
    np.testing.assert_array_equal(read_header(tmp_path, "a.mhd").voxels().T, expected, strict=True)


@pytest.mark.parametrize("order", ORDERS, ids=str)
def test_slices_are_the_same_when_they_are_gathered_in_several_blocks(tmp_path, monkeypatch, order):
    monkeypatch.setattr(reader, "_BLOCK_BYTES", HU[:2].nbytes)
    assert_is_the_scan(write(tmp_path / "a.nii", HU.T.transpose(order), LPS[:, [*order, 3]]))


def test_unpacking_stops_at_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr("ctuq.data.scans.volumes.voxels._MAX_UNPACKED_BYTES", HU.nbytes // 2)
    assert reason(write(tmp_path / "a.nii.gz")).startswith("too large")


def test_a_volume_with_no_orientation_is_not_guessed(tmp_path):
    nrrd.write(str(tmp_path / "a.nrrd"), HU.T, {"spacings": [2, 2, 2.5]})
    nrrd.write(str(tmp_path / "b.nrrd"), HU.T, nrrd_header(space="3D-right-handed"))
    nib.save(nib.Nifti1Image(HU.T, None), tmp_path / "c.nii")
    nib.save(nib.AnalyzeImage(HU.T, RAS), tmp_path / "d.hdr")
    found = statuses(tmp_path)
    assert list(found) == ["a.nrrd", "b.nrrd", "c.nii", "d.hdr"]
    assert all(status.startswith("skipped") and "orientation" in status for status in found.values())


@pytest.mark.parametrize("name", ["a.nii.bz2", "a.nii.zst", "a.img", "a.img.gz", "a.nrrd"])
@pytest.mark.parametrize("cut", [3, 500])
def test_cut_pixels_are_never_used(tmp_path, name, cut):
    path = write(tmp_path / name)
    path.write_bytes(path.read_bytes()[:-cut])
    assert reason(tmp_path).startswith("truncated or damaged")


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz", "a.nrrd", "a.nhdr"])
@pytest.mark.parametrize("content", [b"", b"some text\n" * 100])
def test_another_file_under_a_volumes_name_is_skipped(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert reason(tmp_path).startswith("truncated or damaged")


def test_a_pair_without_its_image_is_named_and_a_compressed_image_is_found(tmp_path):
    image = write(tmp_path / "a.img")
    (tmp_path / "a.img.gz").write_bytes(gzip.compress(image.read_bytes()))
    image.unlink()
    assert_is_the_scan(tmp_path)
    (tmp_path / "a.img.gz").unlink()
    assert reason(tmp_path) == "missing data file: a.img"


@pytest.mark.parametrize(
    ("sizes", "expected"), [(b"32 32 2", "truncated or damaged"), (b"4000 4000 4000", "too large")]
)
def test_a_nrrd_whose_sizes_are_wrong_is_skipped(tmp_path, sizes, expected):
    path = write(tmp_path / "a.nrrd")
    path.write_bytes(path.read_bytes().replace(b"32 32 3", sizes))
    assert reason(path).startswith(expected)


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"dim": [3, 4000, 4000, 4000, 1, 1, 1, 1]}, "too large"),
        ({"dim": [3, 4000, 4000, 60, 1, 1, 1, 1]}, "truncated or damaged"),
        ({"dim": [3, 32, 0, 3, 1, 1, 1, 1]}, "not an image"),
        ({"vox_offset": 1e12}, "truncated or damaged"),
        ({"datatype": 32}, "not a CT volume"),
        ({"datatype": 128}, "not a CT volume"),
        ({"srow_z": [0, 0, 0, 100]}, "invalid geometry"),
        ({"srow_x": np.nan}, "invalid geometry"),
    ],
    ids=str,
)
def test_an_impossible_nifti_header_is_named(tmp_path, fields, expected):
    assert reason(patch(write(tmp_path / "a.nii"), **fields)).startswith(expected)


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz", "a.nrrd", "a.mha"])
def test_a_long_volume_is_not_held_in_memory(tmp_path, name):
    voxels = np.repeat(HU[:1], 10_000, axis=0)
    write(tmp_path / name, voxels.T)
    tracemalloc.start()
    try:
        last = open_scan(tmp_path, name, CHEST).read(9_999)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    np.testing.assert_array_equal(last.values, HU[0])
    assert peak < voxels.nbytes / 3


def test_a_map_is_known_also_once_converted_to_another_format(tmp_path):
    with nifti_writer(tmp_path / "a.nii.gz", "ctuq crps lower end of the interval, HU") as writer:
        for piece in load(write(tmp_path / ".scan.nii")):
            writer.add(piece, to_hu(piece.image))
    for name in ("b.nrrd", "c.mha", "d.nii"):
        sitk.WriteImage(sitk.ReadImage(tmp_path / "a.nii.gz"), tmp_path / name)
    assert list(statuses(tmp_path).values()) == ["skipped: not a scan: a map that ctuq wrote"] * 4
    assert_is_the_scan(patch(tmp_path / "d.nii", descrip=b"ctuq input"))


def test_a_pair_may_be_named_by_its_image(tmp_path):
    assert_is_the_scan(write(tmp_path / "a.img.gz"))


@pytest.mark.parametrize(("header", "pixels"), [("a.hdr", "a.img"), ("a.nhdr", "a.raw")])
def test_a_data_file_shares_its_headers_fingerprint_and_job(tmp_path, header, pixels):
    sitk.WriteImage(volume(), tmp_path / header)
    before = fingerprint(tmp_path, [header], tmp_path / ".cache.json")
    (tmp_path / pixels).write_bytes((tmp_path / pixels).read_bytes()[::-1])
    assert fingerprint(tmp_path, [header], tmp_path / ".cache.json") != before
    assert [header, pixels] in [shard_files([header, pixels], shard, 50) for shard in range(50)]


@pytest.mark.parametrize("as_csv", [False, True])
def test_inspect_shows_a_notice_once_a_file(tmp_path, capsys, as_csv):
    write(tmp_path / "good.nii")
    for number in range(7):
        patch(write(tmp_path / f"{number}.nii"), qform_code=1, qoffset_z=90)
    inspect([tmp_path], as_csv)
    shown = capsys.readouterr()[as_csv]  # beside the table, which stays a table
    assert "Check 0.nii: its qform and sform differ by up to 10.0 mm" in shown
    assert shown.count("qform and sform differ") == 5
    assert "not listed: 2." in shown
