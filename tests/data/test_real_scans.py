import numpy as np
import pandas as pd
import pydicom
import pytest

from ctuq.data.index.locate import index_paths
from ctuq.data.patients.splits import choose_slices
from ctuq.domains.chest.chest import CHEST
from ctuq.domains.chest.hounsfield import to_hu
from tests.data.scan_files import load


@pytest.mark.slow
def test_the_real_slices_match_their_published_means_and_splits(test_data):
    index = index_paths([test_data / "chest-ct" / "scans"], CHEST)[1]
    expected = pd.read_csv(test_data / "chest-ct" / "slices.csv", index_col="file").sort_index()
    found = index.set_index("scans/" + index["file"]).sort_index()
    assert list(found.index) == list(expected.index)
    assert list(found["status"]) == ["ok"] * 486
    assert list(found["patient"]) == list(expected["patient"])
    np.testing.assert_allclose(found["mean_hu"], expected["mean_hu_clipped"], rtol=0, atol=0.01)
    np.testing.assert_allclose(found["pixel_mm"], expected["pixel_mm"], rtol=0, atol=1e-4)

    file = test_data / "chest-ct" / "splits.csv"
    chosen = choose_slices(
        index, seed=0, patients={}, slices_per_patient=None, train_slices=None, splits_file=file
    )
    counts = {split: (rows["patient"].nunique(), len(rows)) for split, rows in chosen.groupby("split")}
    assert counts == {"train": (14, 356), "validation": (1, 16), "calibration": (42, 72), "test": (22, 42)}


def test_every_odd_file_gives_its_right_result(test_data):
    found = index_paths([test_data / "odd"], CHEST)[1].set_index("file")
    means = {
        "sternal_wires.dcm": -599.731,
        "prone.dcm": -460.746,
        "fractional_slope.dcm": -468.619,
        "wrong_padding_tag.dcm": -590.666,
        "no_preamble.dcm": -651.725,
    }
    assert found.loc[found["status"] == "ok", "mean_hu"].to_dict() == pytest.approx(means, abs=0.01)
    assert found.loc[found["status"] != "ok", "status"].to_dict() == {
        "sagittal.dcm": "skipped: not axial: the slice is sagittal",
        "localizer.dcm": "skipped: not a slice: a localizer (scout view)",
    }


def test_a_prone_patient_is_turned_spine_down(test_data):
    def bone_row(hu):
        return np.median(np.nonzero(hu[:, 226:286] > 300)[0])

    stored = pydicom.dcmread(test_data / "odd" / "prone.dcm")
    (turned,) = load(test_data / "odd" / "prone.dcm", 512)
    assert bone_row(stored.pixel_array + float(stored.RescaleIntercept)) < 256 < bone_row(to_hu(turned.image))
