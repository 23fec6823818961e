import shutil
import struct
import tracemalloc
import warnings
import zipfile

import numpy as np
import pytest
import SimpleITK as sitk
from pydicom import uid

from ctuq.data.scans import zips
from ctuq.domains.chest.hounsfield import to_hu
from tests.data.scan_files import body, dataset, load, save, save_volume, statuses, volume


def zipped(folder, count=3):
    for z in range(count):
        save(folder / "plain" / "series" / f"IM{z}", dataset(body(seed=z), z))
    shutil.make_archive(folder / "scans", "zip", folder / "plain")
    return folder / "scans.zip"


def test_a_zip_gives_the_same_slices_and_its_list_is_not_read_again_for_each(tmp_path, monkeypatch):
    archive, opened, open_zip = zipped(tmp_path, 20), [], zips.open_zip
    monkeypatch.setattr(zips, "open_zip", lambda path: opened.append(path) or open_zip(path))
    np.testing.assert_array_equal(*([one.image for one in load(at)] for at in (archive, tmp_path / "plain")))
    assert len(opened) == 2


def test_a_zip_that_was_replaced_is_read_afresh(tmp_path):
    assert [len(load(zipped(tmp_path, count))) for count in (2, 3)] == [2, 3]


def flattened(files, target):
    """A zip of `files` without their folders."""
    with zipfile.ZipFile(target, "w") as archive, warnings.catch_warnings(action="ignore"):
        for file in files:
            archive.write(file, file.name)
    return target


def test_dicom_files_of_one_name_are_all_read(tmp_path):
    names = ["IM1", "IM1", "IM1#2", "IM1", "a.dcm", "a.dcm"]
    files = [save(tmp_path / str(z) / name, dataset(body(seed=z), z)) for z, name in enumerate(names)]
    slices = load(flattened(files, tmp_path / "a.zip"))
    np.testing.assert_allclose(
        [to_hu(one.image) for one in slices], [body(seed=z) for z in range(6)], atol=0.01
    )


@pytest.mark.parametrize("suffix", [".nii.gz", ".mhd", ".nhdr", ".hdr"])
def test_volumes_of_one_name_each_keep_their_own_pixels(tmp_path, suffix):
    volumes = np.array([[body(seed=2 * number + z) for z in range(2)] for number in range(3)])
    for number, hu in enumerate(volumes):
        save_volume(tmp_path / str(number), sitk.GetImageFromArray(hu), suffix)
    slices = load(flattened(sorted(tmp_path.glob("*/*")), tmp_path / "a.zip"))
    np.testing.assert_allclose([to_hu(one.image) for one in slices], np.concatenate(volumes), atol=0.01)


def test_a_header_is_skipped_if_several_files_could_be_its_pixels(tmp_path):
    for name in "ab":
        save_volume(tmp_path / name, volume(), ".mhd")
    archive = flattened([*tmp_path.glob("*/*.raw"), tmp_path / "a/scan.mhd"], tmp_path / "a.zip")
    assert "holds 2 files named scan.raw" in statuses(archive)["a.zip/scan.mhd"]


def test_what_cannot_be_read_in_a_zip_is_listed_and_the_rest_is_used(tmp_path):
    content = save(tmp_path / "a", dataset(body())).read_bytes()
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("good", content)
        archive.writestr("bzip2", save(tmp_path / "b", dataset(body(), 1)).read_bytes(), zipfile.ZIP_BZIP2)
        archive.writestr("deflate64", content)
        archive.getinfo("deflate64").compress_type = 9
        archive.writestr("flipped", content[:-4] + b"mark")
        archive.writestr("inner.zip", b"PK")
        archive.writestr("__MACOSX/._good", b"")
        archive.writestr("locked", content)
        archive.getinfo("locked").flag_bits |= 1
    (tmp_path / "a.zip").write_bytes((tmp_path / "a.zip").read_bytes().replace(b"mark", b"MARK"))
    found = statuses(tmp_path / "a.zip")
    words = {
        "good": "ok",
        "bzip2": "ok",
        "deflate64": "Deflate",
        "flipped": "damaged",
        "inner.zip": "a zip",
        "locked": "password",
    }
    assert len(found) == len(words)
    for name, word in words.items():
        assert word in found[f"a.zip/{name}"]


def test_a_zip_without_scans_is_one_skipped_file(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for name in ("1.xml", "2.xml"):
            archive.writestr(name, "<notes/>")
    assert statuses(tmp_path) == {
        "a.zip": "skipped: not a scan: a zip without DICOM, MetaImage, NIfTI or NRRD"
    }


@pytest.mark.parametrize("kind", ["one file", "many files", "among noise", "understated", "deflated"])
def test_a_bomb_is_refused_without_being_unpacked(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(zips, "ANY_RATIO_BYTES", 2**20)
    size, start, path = 2**25, bytes(128) + b"DICM", tmp_path / "bomb.zip"
    if kind == "deflated":
        image = dataset(np.zeros((4096, 4096), np.int16))
        image.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
        path = save(tmp_path / "bomb", image)
    else:
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for number in range(count := 64 if kind == "many files" else 1):
                archive.writestr(f"bomb{number}", start + bytes(size // count))
            if kind == "among noise":
                archive.writestr("noise", np.random.default_rng(0).bytes(2**19))
    if kind == "understated":
        path.write_bytes(path.read_bytes().replace(struct.pack("<I", size + 132), struct.pack("<I", 9000)))
    tracemalloc.start()
    try:
        status = min(statuses(path).items())[1]
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert status.startswith("skipped: truncated" if kind == "understated" else "skipped: too large")
    assert peak < size / 2
