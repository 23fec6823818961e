import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage

from ctuq.data.index.locate import index_paths
from ctuq.data.phantoms import write_phantoms
from ctuq.domains.chest.canvas import Canvas
from ctuq.domains.chest.chest import CHEST
from ctuq.domains.chest.hounsfield import to_hu
from tests.data.scan_files import load


def test_phantoms_are_ct_files_that_another_reader_agrees_on(tmp_path):
    write_phantoms(tmp_path, CHEST, patients=3, slices=lambda i: i + 1, size=64, seed=0)
    slices = load(tmp_path, 64)
    assert [piece.patient for piece in slices] == [f"phantom-000{i}" for i in (0, 1, 1, 2, 2, 2)]
    assert len({piece.pixel_mm for piece in slices}) == 3
    for piece, file in zip(slices, sorted(tmp_path.glob("*/*.dcm")), strict=True):
        image, hu = sitk.ReadImage(file), to_hu(piece.image)
        np.testing.assert_allclose(hu, np.maximum(sitk.GetArrayFromImage(image)[0], -1000), atol=0.01)
        assert piece.origin == pytest.approx(image.GetOrigin())
        air, lung, _, tissue, bone = np.histogram(hu, [-1001, -950, -650, -150, 150, 3000])[0] / hu.size
        assert min(air, tissue) > 0.15
        assert lung > 0.05
        assert bone > 0.005


def test_a_seed_fixes_a_patient_however_many_others_there_are(tmp_path):
    def first(name, patients, seed):
        write_phantoms(tmp_path / name, CHEST, patients=patients, slices=lambda _: 1, size=32, seed=seed)
        return tmp_path / name / "phantom-0000" / "000.dcm"

    assert first("a", 1, 0).read_bytes() == first("b", 2, 0).read_bytes()
    assert np.abs(load(first("c", 1, 1))[0].image - load(tmp_path / "a")[0].image).max() > 0.1


def test_an_oval_has_its_area_and_centre_on_a_turned_canvas():
    canvas = Canvas(128, 128.0, (3.0, -5.0), np.pi / 2)
    mask = canvas.whole(canvas.oval(20, 10, 25, 12, turn=0.7))
    assert mask.sum() == pytest.approx(np.pi * 25 * 12, rel=0.005)
    row, col = (np.indices(mask.shape) * mask).sum((1, 2)) / mask.sum() - 63.5
    assert (col, row) == pytest.approx((3 - 10, -5 + 20), abs=0.05)


@pytest.mark.slow
def test_people_in_folders_of_their_own_who_share_a_grid_by_chance_stay_apart(tmp_path):
    # The demo's patients. Eight of them have one field of view, and alike slices at uneven positions.
    write_phantoms(tmp_path, patients=290, slices=lambda _: 1, size=32, seed=0, domain=CHEST)
    _, index = index_paths([tmp_path], CHEST)
    assert index["patient"].nunique() == 290


def test_texture_mottles_the_same_anatomy(tmp_path):
    for name, texture in (("plain", 0), ("textured", 1)):
        write_phantoms(
            tmp_path / name, CHEST, patients=1, slices=lambda _: 1, size=128, seed=0, texture=texture
        )
    plain, textured = (to_hu(load(tmp_path / name, 128)[0].image) for name in ("plain", "textured"))
    muscle = ndimage.binary_erosion(np.abs(plain - 50) < 60, iterations=2)
    assert textured[muscle].std() > plain[muscle].std() + 10
    assert np.corrcoef(plain.ravel(), textured.ravel())[0, 1] > 0.98
