import numpy as np
import pytest

from ctuq.domains.chest.anatomy import disc, find_spine, lesion_place
from ctuq.domains.chest.hounsfield import from_hu, to_hu
from tests.physics.scenes import phantom, radii


def test_a_disc_has_a_circles_area_and_is_never_empty():
    assert disc((64, 64), np.array([30.3, 20.6]), 12).sum() == pytest.approx(np.pi * 12**2, rel=0.02)
    assert np.argwhere(disc((8, 8), np.array([2.4, 5.6]), 0.01)).tolist() == [[2, 6]]
    assert np.argwhere(disc((8, 8), np.array([-40, 90]), 0.01)).tolist() == [[0, 7]]


@pytest.mark.parametrize("size", [64, 128])
def test_the_spine_of_a_phantom_is_found_where_it_was_drawn(size, monkeypatch):
    for seed in range(10):
        image, pixel_mm, _ = phantom(seed, size)
        with monkeypatch.context() as patch:
            patch.setattr("ctuq.domains.chest.phantom_anatomy._draw_spine", lambda *_: None)
            spineless = phantom(seed, size)[0]
        drawn = np.argwhere((image != spineless) & (image > from_hu(150))).mean(0)
        assert np.linalg.norm(find_spine(image, pixel_mm) - drawn) * pixel_mm < 15


def test_the_spine_moves_with_the_patient_and_is_not_drawn_to_wires_in_the_sternum():
    image, pixel_mm, _ = phantom(0, 128)
    changed = np.pad(image, ((30, 0), (0, 30)))
    changed[58:64, 60:68] = 1
    np.testing.assert_array_equal(find_spine(changed, pixel_mm) - (30, 0), find_spine(image, pixel_mm))


def test_a_real_spine_is_found_in_bone_with_a_lung_on_each_side(real_slices):
    for one in real_slices:
        hu, spine = to_hu(one.image), find_spine(one.image, one.pixel_mm)
        assert np.mean(hu[disc(hu.shape, spine, 20 / one.pixel_mm)] > 120) > 0.3
        for side in (-1, 1):
            beside = spine + np.array([-10, side * 60]) / one.pixel_mm
            assert hu[disc(hu.shape, beside, 20 / one.pixel_mm)].min() < -600


def test_a_lesion_lies_wholly_in_a_lung_and_varies_with_the_seed():
    places = set()
    for seed in range(10):
        image, pixel_mm, _ = phantom(seed % 2, 128)
        place = lesion_place(image, pixel_mm, 5, np.random.default_rng(seed))
        # A phantom's lungs lie near −850 HU, and the air around it and in its windpipe at −1000.
        assert -950 < to_hu(image[disc(image.shape, place, 5 / pixel_mm)]).mean() < -600
        places.add(tuple(place))
    assert len(places) == 10


def test_without_a_lung_a_lesion_lies_in_the_body():
    image = from_hu(np.where(radii(64) < 15, 40, -1000))
    for seed in range(10):
        assert image[disc(image.shape, lesion_place(image, 4, 10, np.random.default_rng(seed)), 2.5)].all()
