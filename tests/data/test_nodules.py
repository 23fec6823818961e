"""Inserted nodules against their stated size and value, and real ones against a table of positions."""

import numpy as np
import pytest
import torch

from ctuq.data.annotations import Annotation, find_annotations, read_annotations
from ctuq.data.index.indexing import index_files, merge_indexes
from ctuq.data.index.locate import find_files
from ctuq.data.nodule_slices import annotated_slices, measure_annotated, with_nodules
from ctuq.domains.chest.chest import CHEST
from ctuq.errors import InputError
from ctuq.physics.measure import project, simulate
from tests.physics.scenes import scanner

PIXEL_MM, LUNG_HU = 1.5, -850
TABLE = "seriesuid,coordX,coordY,coordZ,diameter_mm\n1.2.3,-12.5,30,-100.25,6.5\n1.2.4,40,-8,-20,4\n"
ROWS = [Annotation("1.2.3", (-12.5, 30, -100.25), 6.5), Annotation("1.2.4", (40, -8, -20), 4)]


def chest(size=128, lungs=True):
    down, across = np.indices((size, size)) / size - 0.5
    values = np.where(np.hypot(down, across) < 0.48, 40, -1000)
    for side in (-1, 1) * lungs:
        values[np.hypot(down / 1.8, across + 0.21 * side) < 0.17] = LUNG_HU
    return CHEST.to_scale(values)


@pytest.mark.parametrize("finer", [1, 2])
def test_a_nodule_has_the_area_of_its_diameter_and_the_value_of_its_kind(finer):
    wanted = [(kind, mm) for kind in ("solid", "ground_glass") for mm in (4, 6, 8)]
    shapes = set()
    for seed in range(5):
        added, covers = CHEST.lesions.draw(chest(), PIXEL_MM, wanted, finer, np.random.default_rng(seed))
        for (kind, mm), cover in zip(wanted, covers, strict=True):
            assert cover.sum() * (PIXEL_MM / finer) ** 2 == pytest.approx(np.pi * mm**2 / 4, rel=0.04)
            lift_hu = 4000 * added[cover > 0].sum() / cover.sum()
            assert LUNG_HU + lift_hu == pytest.approx(30 if kind == "solid" else -550, abs=30)
            assert ((cover > 0) & (cover < 1)).any(), "partial volume"
            assert (chest().repeat(finer, 0).repeat(finer, 1)[cover > 0] == CHEST.to_scale(LUNG_HU)).all()
        shapes.add(round(float(np.square(covers[2]).sum()), 3))
    assert len(shapes) == 5


def test_nodules_are_in_the_sinogram_and_the_noise_stays():
    ct = scanner(128)
    clean = simulate(ct, chest(), 5, 0)
    changed = with_nodules(CHEST.lesions, ct, clean, PIXEL_MM, [4, 8], seed=0)
    assert set(np.unique(changed["labels"])) == {0, 1, 2, 3, 4}
    assert (changed["truth"] > clean["truth"])[changed["labels"] > 0].all()
    before, after = (one["sinogram"] - project(ct, one["truth"]) for one in (clean, changed))
    np.testing.assert_allclose(after, before, atol=1e-4)
    np.testing.assert_allclose(changed["fbp"], ct.fbp(torch.tensor(changed["sinogram"])[None])[0], atol=1e-5)


def test_a_slice_without_lungs_gets_none():
    clean = simulate(scanner(128), chest(lungs=False), 5, 0)
    changed = with_nodules(CHEST.lesions, scanner(128), clean, PIXEL_MM, [4], seed=0)
    assert not changed["labels"].any()
    np.testing.assert_array_equal(changed["truth"], clean["truth"])


@pytest.mark.parametrize(
    "text",
    [
        TABLE,
        "\ufeff" + TABLE.upper().replace("\n", "\r\n\r\n"),
        TABLE.replace(",", ";").replace(".5", ",5").replace(".25", ",25"),
        "Nodules of our site\n" + TABLE.replace(",", "\t") + "1.2.4\t40\t-8\t-20\t4\n",
    ],
)
def test_a_table_as_people_save_it_is_read_alike(tmp_path, text):
    (path := tmp_path / "Annotations.CSV").write_text(text, newline="")
    assert read_annotations(find_annotations(tmp_path)) == ROWS == read_annotations(path)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("6.5", "big", "line 2: diameter_mm is 'big'"),
        ("6.5", "0", "line 2: the diameter is 0 mm"),
        ("-12.5", "-12,5", "more cells than the header"),
        ("1.2.4", "", "line 3: the series is empty"),
    ],
)
def test_a_bad_row_is_named(tmp_path, old, new, cause):
    (path := tmp_path / "annotations.csv").write_text(TABLE.replace(old, new))
    with pytest.raises(InputError, match=cause):
        read_annotations(path)


def test_real_annotations_lie_on_what_is_brighter_than_lung(test_data):
    root, files = find_files([test_data / "nodules" / "scans"])
    index = merge_indexes([index_files(root, files, CHEST)], CHEST)
    found = annotated_slices(index, read_annotations(test_data / "nodules" / "annotations.csv"))
    rows, nodules = zip(*found, strict=True)
    records = list(measure_annotated(root, index.iloc[list(rows)], nodules, scanner(128), CHEST, 0))
    means = [CHEST.to_unit(one["truth"][one["labels"] > 0]).mean() for one in records]
    assert len(means) >= 8
    assert min(means) > -760
    assert np.median(means) > -450
