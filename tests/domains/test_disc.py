"""The disc: its scale, its parts, and the way of generated discs through DICOM and the index."""

from dataclasses import replace
from datetime import datetime

import numpy as np
import pandas as pd
import pydicom
import pytest

from ctuq.api.map_files import SeriesFiles
from ctuq.data.index.locate import index_paths
from ctuq.data.index.table import read_index
from ctuq.data.phantoms import write_phantoms
from ctuq.data.scans.frames import Slice
from ctuq.data.scans.slices import read_slices
from ctuq.domains.choice import domain_of
from ctuq.domains.domain import Phantom
from ctuq.errors import InputError
from ctuq.io.tables import write_csv
from ctuq.study.settings.resolve import resolve

CHEST, DISC = domain_of(), domain_of({"data": {"domain": "disc"}})
DOWN, ACROSS = np.mgrid[:64, :64] - 31.5
RADIUS = np.hypot(DOWN, ACROSS)


def test_the_top_of_the_scale_is_four_waters_for_the_chest_and_its_own_for_the_disc():
    assert (CHEST.attenuation(), CHEST.attenuation(0.02)) == (4 * 0.0192, 4 * 0.02)
    assert DISC.attenuation() == DISC.attenuation(0.02) == DISC.to_unit(1.0) == 0.05


def test_the_foreground_takes_in_holes_even_if_their_wall_is_broken_but_no_speck_outside():
    holes = (np.hypot(DOWN, ACROSS + 10) < 8) | (np.hypot(DOWN, ACROSS - 22) < 6.5)
    image = DISC.to_scale(0.033 * ((RADIUS < 28) & ~holes))
    image[0, 0] = 1
    mask = DISC.foreground(image)
    assert mask[RADIUS < 26].all()
    assert not mask[RADIUS >= 28].any()
    assert not DISC.foreground(np.zeros((8, 8))).any()


def test_edges_are_a_pixel_wide_on_each_side_of_a_wall():
    image = np.zeros((16, 16))
    image[2:14, 2:14] = DISC.to_scale(0.033)
    image[6:10, 6:10] = 0
    names = np.array([*DISC.regions, "-"])[DISC.region_labels(image)]
    assert " ".join(names[7, :8]) == "- - edge acrylic acrylic edge edge hole"


@pytest.mark.slow
def test_like_discs_keep_their_precision_and_stay_apart(tmp_path):
    drawn = []

    def draw_slice(z_mm, size, rng):
        drawn.append((RADIUS < 28) * rng.uniform(0.03, 0.036, RADIUS.shape))
        return drawn[-1]

    domain = replace(DISC, draw_phantom=lambda rng: Phantom(75.94, 1.0, draw_slice))
    write_phantoms(tmp_path / "scans", domain, patients=40, slices=lambda _: 1, size=64, seed=0)
    root, index = index_paths([tmp_path / "scans"], DISC)
    assert (set(index["status"]), index["patient"].nunique()) == ({"ok"}, 40)
    read = [DISC.to_unit(one.image) for one in read_slices(root, index, 64, DISC)]
    np.testing.assert_allclose(read, drawn, atol=0.51e-5, rtol=0)

    for rows in (index, index[:0]):
        write_csv(rows, tmp_path / "index.csv", DISC.vocabulary)
        assert read_index(tmp_path / "index.csv")["mean_hu"].dtype == float
    write_csv(index, tmp_path / "index.csv", DISC.vocabulary)
    stored = pd.read_csv(tmp_path / "index.csv")["mean_per_mm"]
    np.testing.assert_allclose(stored, np.mean(drawn, axis=(1, 2)), rtol=1e-4)


def test_each_domain_skips_the_others_files(tmp_path):
    for own, other, reason in (
        (DISC, CHEST, "HU: RescaleType is /MM"),
        (CHEST, DISC, "/mm: RescaleType is HU"),
    ):
        write_phantoms(tmp_path / own.name, own, patients=1, slices=lambda _: 1, size=32, seed=0)
        assert (
            index_paths([tmp_path / own.name], other)[1]["status"].item()
            == f"skipped: values are not {reason}"
        )


@pytest.mark.parametrize("domain", [DISC, replace(DISC, unit="/pixel", low=-1e-4, high=7e-4 / 3)])
def test_a_dicom_map_states_its_unit_and_keeps_its_digits(tmp_path, domain):
    values = domain.to_unit(np.random.default_rng(0).uniform(size=(16, 16)))
    place = Slice(values, 0.3, np.zeros(3), np.eye(3)[:2], "07a", "1", "", "")
    with SeriesFiles(tmp_path, "fbp", ["dicom"], domain, 1, datetime.now()) as files:
        files.add(place, {"mean": values}, "")
    image = pydicom.dcmread(tmp_path / "mean" / "00001.dcm")
    assert (image.RescaleType, image.SeriesDescription) == (domain.unit, f"ctuq fbp mean, {domain.unit}")
    np.testing.assert_allclose(
        image.pixel_array * image.RescaleSlope, values, atol=domain.span / 30_000, rtol=0
    )
    assert index_paths([tmp_path], domain)[1]["status"].item().endswith("a map that ctuq wrote")


@pytest.mark.parametrize(
    ("data", "kinds", "cure"),
    [
        ({}, ["metal", "lesion"], r"no shift metal or lesion. Set shift.kinds=\[\]"),
        ({"source": "luna16"}, [], "Set data.source=phantoms"),
    ],
)
def test_settings_that_are_for_chests_are_refused(data, kinds, cure):
    with pytest.raises(InputError, match=cure):
        resolve("smoke", [{"data": {"domain": "disc", **data}, "shift": {"kinds": kinds}}])
