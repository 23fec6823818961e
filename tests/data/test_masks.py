"""A mask is laid on a slice by its position, whatever its grid. SimpleITK's resampling is the peer."""

import numpy as np
import pytest
import SimpleITK as sitk

from ctuq.io.scans.frames import Slice
from ctuq.io.scans.masks import MaskVolume, checked_labels
from ctuq.io.unusable import Unusable

ORIGIN = (-40.0, 25.0, -100.0)
PLACE = Slice(np.zeros((32, 32)), 2.0, np.array([-40, 25, -94.0]), np.eye(3)[:2])


def mask():
    labels = np.zeros((4, 32, 32), np.uint8)
    labels[2, 5:9, 20:27], labels[1:3, 18:21, 3:5], labels[0, 10, 10] = 1, 7, 9
    image = sitk.GetImageFromArray(labels)
    image.SetOrigin(ORIGIN)
    image.SetSpacing((2, 2, 3))
    return image


def finer(image):
    start = (ORIGIN[0] - 0.5, ORIGIN[1] - 0.5, ORIGIN[2])
    return sitk.Resample(image, (64, 64, 4), sitk.Transform(), sitk.sitkNearestNeighbor, start, (1, 1, 3))


FORMS = {
    "same": lambda image: image,
    "turned": lambda image: sitk.DICOMOrient(image, "RAI"),
    "sagittal": lambda image: sitk.DICOMOrient(image, "PSL"),
    "cropped": lambda image: image[2:30, 4:25, 1:3],
    "one slice": lambda image: image[:, :, 2:3],
    "finer": finer,
    "floats": lambda image: sitk.Cast(image, sitk.sitkFloat32),
}


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd"])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_labels(tmp_path, form, suffix):
    sitk.WriteImage(FORMS[form](mask()), path := tmp_path / f"mask{suffix}")
    np.testing.assert_array_equal(MaskVolume(path).on(PLACE), sitk.GetArrayFromImage(mask())[2])


def test_a_region_smaller_than_a_pixel_is_kept(tmp_path):
    image = finer(mask()) * 0
    image[41, 13, 2] = 3
    sitk.WriteImage(image, path := tmp_path / "mask.nii")
    assert np.argwhere(MaskVolume(path).on(PLACE) == 3).tolist() == [[6, 20]]


def test_a_mask_that_only_cuts_the_scan_by_chance_is_refused(tmp_path):
    image = mask()
    image.SetOrigin((-10, 25, -100))
    sitk.WriteImage(image, path := tmp_path / "mask.nii")
    with pytest.raises(Unusable, match="does not lie on the scan: its grid reaches 30 mm"):
        MaskVolume(path).on(PLACE)


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ([0, 0.4], "threshold a map of probabilities"),
        ([-1000, 40], "whole numbers from 0"),
        ([0, np.nan], "whole numbers from 0"),
        ([0, 0], "marks 0 regions"),
        (range(1002), "marks 1,001 regions"),
        (["a"], "not numbers"),
    ],
)
def test_what_is_no_label_map_is_refused(values, cause):
    with pytest.raises(Unusable, match=cause):
        checked_labels(np.array(values))
