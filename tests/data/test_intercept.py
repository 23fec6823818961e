"""Values that are 1024 off are never taken for HU, and scans with much bone are not taken for them."""

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from scipy import ndimage

from ctuq.data.index.locate import index_paths
from ctuq.data.scans.frames import Frame
from ctuq.data.scans.reading import standard_frame
from ctuq.domains.chest.chest import CHEST
from ctuq.io.unusable import Unusable
from tests.data.scan_files import save_volume

Y, X = np.mgrid[-1:1:128j, -1:1:128j]
RADIUS = np.hypot(X, Y)
NOISE = np.random.default_rng(0).normal(0, 12, X.shape)


def chest(scale=1.0):
    x, y = X / scale, Y / scale
    hu = np.where(np.hypot(x / 0.8, y / 0.55) < 1, 30.0, -1000)
    hu[np.hypot((np.abs(x) - 0.35) / 0.25, y / 0.35) < 1] = -850
    hu[np.hypot(x, y - 0.35) < 0.08] = 600
    return hu + NOISE


def padded(hu, value):
    y, x = np.mgrid[-1 : 1 : hu.shape[0] * 1j, -1 : 1 : hu.shape[1] * 1j]
    return np.where(np.hypot(x, y) > 1, value, hu)


def check(hu):
    return standard_frame(Frame(hu, np.zeros(3), *np.eye(3)[:2]), CHEST)


@pytest.mark.parametrize("padding", [-1000, -1024, -1500, -2000, -3024])
@pytest.mark.parametrize("offset", [1000, 1024])
@pytest.mark.parametrize(("zoom", "order"), [(0.5, 1), (1.3, 1), (1.3, 3), (4, 1)])
def test_a_lost_intercept_shows_through_any_padding_and_resampling(padding, offset, zoom, order):
    check(ndimage.zoom(padded(chest(), padding), zoom, order=order))
    with pytest.raises(Unusable, match="values are not HU"):
        check(ndimage.zoom(padded(chest() + offset, padding), zoom, order=order))


def test_an_intercept_applied_twice_is_told():
    with pytest.raises(Unusable, match="applied twice"):
        check(chest() - 1024)


def test_slices_with_little_tissue_are_skipped_with_their_volume(tmp_path):
    stored = np.stack([padded(chest(scale) + 1024, -2000) for scale in (0.1, 1, 1, 1, 1, 1)])
    save_volume(tmp_path, sitk.GetImageFromArray(stored), ".nii")
    (status,) = index_paths([tmp_path], CHEST)[1]["status"]
    assert "intercept was lost" in status


@pytest.mark.parametrize(
    "hu",
    [
        np.select([RADIUS < 0.75, RADIUS < 0.8], [30, 1000], -1000),
        np.select([RADIUS < 0.6, RADIUS < 0.75, RADIUS < 0.8], [30, 1000, 30], -1000),
        np.select([RADIUS < 0.2, RADIUS < 0.8], [990, 0], -1000),
        np.select([RADIUS < 0.5, RADIUS < 0.6], [1000 + 25 * NOISE, 30], -1000),
        np.where(RADIUS < 0.5, -990, -3024),
    ],
    ids=["drawn skull", "thick skull and scalp", "teflon rod", "top of the skull", "only air"],
)
@pytest.mark.parametrize("noise", [0, 1])
def test_scans_with_much_bone_or_none_are_hu(hu, noise):
    stored = padded(hu + noise * NOISE * (hu > -3000), -3024)
    np.testing.assert_allclose(check(stored).values, stored.clip(-1000, 3000), atol=1e-3)


def test_real_slices_are_told_from_their_shifted_selves(test_data):
    patients = sorted((test_data / "chest-ct" / "scans").iterdir())[::8]
    assert patients
    for patient in patients:
        image = pydicom.dcmread(min(patient.iterdir()))
        hu = np.maximum(image.pixel_array * float(image.RescaleSlope) + float(image.RescaleIntercept), -1024)
        check(ndimage.zoom(padded(hu, -2000), 0.7, order=1))
        for padding in (-2000, -1000):
            with pytest.raises(Unusable, match="values are not HU"):
                check(ndimage.zoom(padded(hu + 1024, padding), 0.7, order=1))
