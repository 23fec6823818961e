import numpy as np
import pytest
from scipy import ndimage

from ctuq.domains.chest.anatomy import find_spine
from ctuq.domains.chest.shifted_scans import shift
from ctuq.errors import InputError
from ctuq.physics.measure import measure, project, with_fbp
from tests.physics.scenes import phantom, scanner

KINDS = ["metal", "lesion", "noise", "views"]
METAL = {
    "material": "titanium",
    "diameter_mm": 8,
    "separation_mm": 30,
    "offset_mm": [0, 0],
    "photons": 2e7,
    "kvp": 120,
}
OPTIONS = {"metal": METAL, "lesion": {"diameter_mm": 10, "contrast_hu": 600}, "noise_factor": 10}
TRUTH, PIXEL_MM, _ = phantom(0, 128)
SEED = 11


def shifted(kind, ct=None, truth=TRUTH, pixel_mm=PIXEL_MM, **options):
    return shift(kind, ct or scanner(128), truth, pixel_mm, SEED, OPTIONS | options)


def clean(ct=None):
    return measure(ct or scanner(128), TRUTH[None], [SEED])[0]


@pytest.mark.parametrize("kind", KINDS)
def test_a_shift_is_repeatable_whole_and_changes_the_truth_only_in_its_region(kind):
    truth = TRUTH.copy()
    result, again = shifted(kind, truth=truth), shifted(kind)
    np.testing.assert_array_equal(truth, TRUTH)
    np.testing.assert_equal(result, again)
    types = {name: array.dtype.name for name, array in result.items()}
    assert types == {"truth": "float32", "sinogram": "float32", "fbp": "float32", "region": "bool"}
    np.testing.assert_array_equal(result["fbp"], with_fbp(scanner(128), TRUTH, result["sinogram"])["fbp"])
    changed = result["truth"] != TRUTH
    np.testing.assert_array_equal(result["region"], changed if kind in ("metal", "lesion") else ~changed)


def test_two_implants_have_the_size_and_place_that_the_settings_give():
    result = shifted("metal", metal=METAL | {"diameter_mm": 36, "separation_mm": 50, "offset_mm": [15, -40]})
    labels, count = ndimage.label(result["region"])
    assert count == 2
    centres = ndimage.center_of_mass(result["region"], labels, [1, 2]) - find_spine(TRUTH, PIXEL_MM)
    np.testing.assert_allclose(
        sorted((centres * PIXEL_MM).tolist(), key=max), [[-40, -10], [-40, 40]], atol=1
    )
    assert result["region"].sum() * PIXEL_MM**2 == pytest.approx(2 * np.pi * 18**2, rel=0.05)
    assert (result["truth"][result["region"]] == 1).all()


def test_denser_metal_is_brighter_in_the_fbp():
    results = [shifted("metal", metal=METAL | {"material": name}) for name in ("titanium", "iron")]
    titanium, iron = (result["fbp"][result["region"]].mean() for result in results)
    assert 1 < titanium < iron / 1.5


def test_metal_keeps_the_clean_slices_gaussian_noise():
    result, air = shifted("metal", metal=METAL | {"photons": 1e17}), project(scanner(128), TRUTH) == 0
    assert air.sum() > 1000
    np.testing.assert_allclose(result["sinogram"][air], clean()["sinogram"][air], atol=1e-5)


def test_a_lesion_adds_its_contrast_and_its_projection_and_nothing_else():
    result = shifted("lesion")
    added = result["truth"] - TRUTH
    np.testing.assert_allclose(added[result["region"]], 600 / 4000, atol=1e-6)
    difference = result["sinogram"] - clean()["sinogram"]
    np.testing.assert_allclose(difference, project(scanner(128), added), atol=1e-4)


@pytest.mark.parametrize(("contrast_hu", "value"), [(9000, 1), (-9000, 0)])
def test_a_lesion_is_clipped_to_the_window(contrast_hu, value):
    result = shifted("lesion", lesion={"diameter_mm": 10, "contrast_hu": contrast_hu})
    assert (result["truth"][result["region"]] == value).all()


def test_the_noise_shift_multiplies_the_same_draw():
    plain = project(scanner(128), TRUTH)
    np.testing.assert_allclose(
        shifted("noise")["sinogram"] - plain, 10 * (clean()["sinogram"] - plain), atol=1e-5
    )


def test_fewer_views_are_a_plain_measurement():
    ct = scanner(128, 36)
    np.testing.assert_array_equal(shifted("views", ct)["sinogram"], clean(ct)["sinogram"])


def test_for_denoising_the_implants_are_painted_under_the_same_noise():
    ct = scanner(128, kind="denoising")
    result = shifted("metal", ct)
    assert (result["truth"][result["region"]] == 1).all()
    np.testing.assert_allclose(result["fbp"] - result["truth"], clean(ct)["fbp"] - TRUTH, atol=1e-6)


@pytest.mark.parametrize("kind", ["metal", "lesion"])
@pytest.mark.parametrize("pixel_mm", [0.1, 3, 50])
def test_any_image_takes_an_implant_or_a_lesion(kind, pixel_mm):
    speckle = np.random.default_rng(0).random((16, 16), np.float32)
    for truth in (0 * speckle, 0 * speckle + 1, speckle, speckle**30, np.eye(16, dtype=np.float32)):
        result = shifted(kind, scanner(16, 8), truth, pixel_mm)
        assert result["region"].any()
        assert np.isfinite(result["fbp"]).all()


def test_an_unknown_shift_is_refused_with_the_choices():
    with pytest.raises(InputError, match="metal, lesion, noise and views"):
        shifted("motion")
