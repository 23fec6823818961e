from unittest import mock

import numpy as np
import pytest
from skimage.transform import resize

from ctuq.data.index.folders import list_files
from ctuq.data.index.indexing import index_files
from ctuq.data.index.locate import index_paths
from ctuq.data.scans import reading
from ctuq.data.scans.dicom import reader
from ctuq.data.scans.slices import read_slices
from ctuq.domains.chest.chest import CHEST
from ctuq.errors import InputError
from tests.data.scan_files import body, dataset, load, save, save_volume, volume


@pytest.mark.parametrize("size", [16, 24, 64, 100])
def test_resizing_equals_scikit_image(tmp_path, size):
    (piece,) = load(save(tmp_path / "a", dataset(body(64, 64))), size)
    expected = resize((body(64, 64) + 1000) / 4000, (size, size), anti_aliasing=size < 64)
    np.testing.assert_allclose(piece.image, expected, atol=1e-6)
    assert piece.image.dtype == np.float32
    assert piece.pixel_mm == pytest.approx(128 / size)


@pytest.mark.parametrize("padding", [-2000, -2048, -3024])
def test_padding_leaves_no_dark_ring(tmp_path, padding):
    padded = np.where(body() == -1000, padding, body()).astype(np.int16)
    (found,) = load(save(tmp_path / "a", dataset(padded)), 12)
    (expected,) = load(save(tmp_path / "b", dataset(body())), 12)
    np.testing.assert_array_equal(found.image, expected.image)


@pytest.mark.parametrize(
    ("shape", "spacing"), [((90, 60), (1, 1)), ((51, 90), (1, 1)), ((40, 120), (2, 0.75))]
)
def test_a_disc_stays_round_and_in_place_whatever_the_grid(tmp_path, shape, spacing):
    y, x = np.indices(shape) * np.reshape(spacing, (2, 1, 1))
    hu = np.rint(1000 * np.clip((14 - np.hypot(x - 34, y - 22)) / 4, 0, 1) - 1000).astype(np.int16)
    (piece,) = load(save(tmp_path / "a", dataset(hu, PixelSpacing=list(spacing))), 48)
    points = piece.origin + piece.pixel_mm * np.indices((48, 48))[::-1].reshape(2, -1).T @ piece.direction
    weights = piece.image.ravel()
    assert np.average(points, 0, weights) == pytest.approx([34 - 20, 22 - 30, 0], abs=0.05)
    spread = np.cov(points[:, :2].T, aweights=weights)
    assert spread[0, 0] == pytest.approx(spread[1, 1], rel=0.02)
    assert weights.sum() * piece.pixel_mm**2 == pytest.approx(
        (hu + 1000).sum() / 4000 * np.prod(spacing), rel=0.01
    )


def test_a_file_that_changed_after_indexing_is_an_error(tmp_path):
    root, index = index_paths([save(tmp_path / "a.dcm", dataset(body()))], CHEST)
    save(tmp_path / "a.dcm", dataset(body(seed=1)))
    with pytest.raises(InputError, match=r"a\.dcm is not as it was"):
        list(read_slices(root, index, 32, CHEST))


def read_through_cache(folder):
    cache = reading.ScanCache()
    index = index_files(folder, list_files(folder), CHEST, cache)
    return [piece.image for piece in read_slices(folder, index, 32, CHEST, opener=cache)]


@pytest.mark.parametrize(
    ("limit", "value", "decodings"),
    [("_CACHED_FILES", 3, 3), ("_CACHED_FILES", 2, 4), ("_CACHED_PIXELS", 32 * 32, 5)],
)
def test_a_slice_is_decoded_once_as_long_as_the_cache_has_room(
    tmp_path, monkeypatch, limit, value, decodings
):
    for z in range(3):
        save(tmp_path / str(z), dataset(body(seed=z), z))
    expected = [piece.image for piece in load(tmp_path)]
    monkeypatch.setattr(reading, limit, value)
    with mock.patch.object(reader, "pixel_array", wraps=reader.pixel_array) as decode:
        np.testing.assert_array_equal(read_through_cache(tmp_path), expected)
    assert decode.call_count == decodings


@pytest.mark.parametrize(("room", "openings"), [(3, 1), (2, 2)])
def test_a_volume_is_kept_only_if_all_its_slices_fit(tmp_path, monkeypatch, room, openings):
    expected = [piece.image for piece in load(save_volume(tmp_path, volume(slices=3), ".nii.gz"))]
    monkeypatch.setattr(reading, "_CACHED_PIXELS", room * 32 * 32)
    with mock.patch.object(reading, "open_volume", wraps=reading.open_volume) as unpack:
        np.testing.assert_array_equal(read_through_cache(tmp_path), expected)
    assert unpack.call_count == openings
