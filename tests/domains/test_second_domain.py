"""A made-up domain, with another unit, range and regions than the chest's, goes through the data layer."""

from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk

from ctuq.data.index.locate import index_paths
from ctuq.data.phantoms import write_phantoms
from ctuq.data.scans.slices import read_slices
from ctuq.domains.chest.chest import CHEST
from ctuq.domains.domain import Domain, Phantom, Window
from tests.data.scan_files import dataset, save

RADIUS = np.hypot(*np.mgrid[-1:1:32j, -1:1:32j])


def log(sapwood=400.0):
    """Heartwood within sapwood, with a nail that is denser than the domain's range."""
    density = np.select([RADIUS < 0.4, RADIUS < 0.8], [700.0, sapwood], 0.0)
    density[16, 16] = 7800
    return density


TIMBER = Domain(
    name="timber",
    unit="kg/m3",
    low=0.0,
    high=1250.0,
    bulk=("wood", 500.0),
    foreground=lambda image: image > 0.1,
    regions={"sapwood": "Sapwood", "heartwood": "Heartwood"},
    region_labels=lambda image: np.where(image > 0.1, image > 0.45, 2),
    windows=dict.fromkeys(["overview", "detail", "wide"], Window("wood", 0, 1000)),
    viewer_windows=(Window("Wood", 0, 1000),),
    remarks={},
    alike_within=1.0,
    fill_padding=lambda values, declared: np.where(declared, 0, values),
    value_fault=lambda values: "values are not kg/m3: some are negative" if values.min() < 0 else "",
    intercept_fault=lambda values: "values are not kg/m3: air is heavy" if values.min() > 100 else "",
    draw_phantom=lambda rng: Phantom(320.0, 50.0, lambda z_mm, size, rng: log(400 + round(z_mm))),
    shift=lambda *_: pytest.fail("nothing is measured here"),
)


def save_volume(path, *slices):
    sitk.WriteImage(sitk.GetImageFromArray(np.stack(slices).astype(np.float32)), path)
    return path


def test_slices_are_clipped_and_scaled_to_the_domains_range(tmp_path):
    logs = [log(400), log(410), log(420)]
    root, index = index_paths([save_volume(tmp_path / "log.nii", *logs)], TIMBER)
    expected = np.minimum(logs, 1250)
    assert set(index["status"]) == {"ok"}
    np.testing.assert_allclose(index["mean_hu"], expected.mean(axis=(1, 2)), atol=1e-4)
    images = [one.image for one in read_slices(root, index, 32, TIMBER)]
    np.testing.assert_allclose(images, expected / 1250, atol=1e-6)
    np.testing.assert_array_equal(TIMBER.region_labels(images[0]) == TIMBER.outside, RADIUS >= 0.8)


def test_each_domain_judges_the_values_for_itself(tmp_path):
    for name, density in {"a": log(), "b": log() - 1000, "c": log() + 200, "d": log() * np.nan}.items():
        save_volume(tmp_path / f"{name}.mha", density, density)
    timber, chest = (
        index_paths([tmp_path], domain)[1].drop_duplicates("file")["status"].tolist()
        for domain in (TIMBER, CHEST)
    )
    assert timber == [
        "ok",
        "skipped: values are not kg/m3: some are negative",
        "skipped: values are not kg/m3: air is heavy",
        "skipped: values are not kg/m3: some are NaN or infinite",
    ]
    assert chest[0].startswith("skipped: values are not HU")
    assert chest[1] == "ok"


def test_the_domain_fills_declared_padding(tmp_path):
    image = dataset(np.where(RADIUS > 1, -2000, log()).astype(np.int16))
    image.add_new("PixelPaddingValue", "SS", -2000)
    root, index = index_paths([save(tmp_path / "log.dcm", image)], TIMBER)
    (one,) = read_slices(root, index, 32, TIMBER)
    np.testing.assert_allclose(one.image, np.minimum(log() / 1250, 1), atol=1e-6)


def test_the_domain_says_which_slices_are_alike(tmp_path):
    for number in range(3):
        save_volume(tmp_path / f"{number}.nii", log(400 + 10 * number))  # means about 3.5 apart
    assert index_paths([tmp_path], TIMBER)[1]["patient"].nunique() == 3
    assert index_paths([tmp_path], replace(TIMBER, alike_within=5.0))[1]["patient"].nunique() == 1


def test_the_domains_phantoms_take_the_path_of_scans(tmp_path):
    write_phantoms(tmp_path, TIMBER, patients=2, slices=lambda _: 3, size=32, seed=0)
    root, index = index_paths([tmp_path], TIMBER)
    assert index.groupby("patient").size().tolist() == [3, 3]
    for z_mm, one in zip(index["z"], read_slices(root, index, 32, TIMBER), strict=True):
        assert one.pixel_mm == 10
        expected = np.minimum(log(400 + round(z_mm)), 1250)
        np.testing.assert_allclose(TIMBER.to_unit(one.image), expected, atol=1e-3)
