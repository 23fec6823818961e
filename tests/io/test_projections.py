"""Files of sinograms that state their geometry: what is read from each format, and what is refused."""

import h5py
import numpy as np
import pytest
from scipy.io import savemat

from ctuq.io.projections.opening import open_projections
from ctuq.io.unusable import Unusable
from tests.io.measured_files import exchange_datasets, write_hdf5, write_htc

ANGLES = np.linspace(0, 180, 12, endpoint=False)
ROWS = np.random.default_rng(0).uniform(0.1, 2, (3, 12, 20))
STATED = {"angles_degrees": ANGLES, "bin_mm": 0.7, "centre_bin": 8.25, "units": "attenuation"}


def npz(tmp_path, **changes):
    arrays = {"sinogram": ROWS} | STATED | changes
    np.savez(tmp_path / "a.npz", **{name: one for name, one in arrays.items() if one is not None})
    return open_projections(tmp_path / "a.npz")


def hdf5(tmp_path, changes=None):
    return open_projections(write_hdf5(tmp_path / "a.h5", exchange_datasets(ROWS, ANGLES) | (changes or {})))


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"units": " Attenuation"},
        {"units": b"attenuation"},
        {"angles_degrees": ANGLES.astype(int)[:, None], "bin_mm": [0.7]},
        {"sinogram": None, "Sinograms": ROWS[:, None], "bin_mm": None, "Bin_MM": 0.7},
    ],
)
def test_an_npz_states_its_geometry_however_it_was_saved(tmp_path, changes):
    found = npz(tmp_path, **changes)
    assert {name: getattr(found, name) for name in list(STATED)[1:]} == dict(list(STATED.items())[1:])
    np.testing.assert_array_equal(found.angles_degrees, ANGLES)
    np.testing.assert_array_equal(list(found.sinograms.entries()), ROWS)
    assert found.water_per_mm == 0.0192


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"angles_degrees": np.radians(ANGLES)}, "look like radians"),
        ({"angles_degrees": ANGLES[1:]}, "11 angles, but .* 12 views"),
        ({"sinogram": ROWS[0].T}, "looks transposed"),
        ({"sinogram": ROWS.transpose(1, 0, 2)}, "swap its first two axes"),
        ({"angles_degrees": ANGLES * np.nan}, "NaN"),
        ({"centre_bin": -1.5}, "counted from the first bin"),
        ({"source_mm": 500}, "detector_mm is missing"),
        ({"units": "HU"}, 'must be "attenuation"'),
        ({"units": None, "water_per_mm": 0.02}, "without units"),
        ({"bin_mm": [0.7, 0.7]}, "bin_mm must be one number"),
        ({"centre_bin": None, "center": 8}, "save it as centre_bin"),
        ({"angles_degrees": None, "theta": ANGLES}, "save it as angles_degrees"),
        ({"sinogram": np.zeros((12, 9000), "u1")}, "too large"),
    ],
)
def test_an_npz_that_misstates_its_geometry_is_refused_with_the_cause(tmp_path, changes, cause):
    with pytest.raises(Unusable, match=cause):
        npz(tmp_path, **changes)


def test_a_mat_file_gives_its_fan_from_the_centre_of_rotation_in_mm(tmp_path):
    in_cm = write_htc(tmp_path / "cm_full.MAT", ROWS[0], ANGLES, 0.02, 41.066, 14.308, distanceUnit="cm")
    for path in (write_htc(tmp_path / "a_limited.mat", ROWS[0], ANGLES), in_cm):
        found = open_projections(path)
        lengths = found.bin_mm, found.source_mm, found.detector_mm, found.field_mm / 512
        assert lengths == pytest.approx((0.2, 410.66, 143.08, 0.1483223))
        np.testing.assert_array_equal(found.sinograms.whole(), ROWS[0])
    assert (found.centre_bin, open_projections(path, centre_bin=7).centre_bin) == (9.5, 7)


def test_other_mat_files_are_refused_with_what_they_hold(tmp_path):
    savemat(tmp_path / "recon.mat", {"reconFullFbp": ROWS[0]})
    savemat(tmp_path / "mine.mat", {"sino": ROWS[0]})
    write_htc(tmp_path / "binned.mat", ROWS[0], ANGLES, numDetectorsPost=40)
    write_htc(tmp_path / "lacking.mat", ROWS[0], ANGLES, pixelSizePost=None)
    (tmp_path / "cut.mat").write_bytes((tmp_path / "binned.mat").read_bytes()[:-300])
    causes = {"recon": "organisers' reconstruction", "mine": r"holds \[sino\]", "binned": "after binning"}
    for name, cause in (causes | {"lacking": "pixelSizePost", "cut": "truncated or damaged"}).items():
        with pytest.raises(Unusable, match=cause):
            open_projections(tmp_path / f"{name}.mat")


COUNTS = exchange_datasets(ROWS, ANGLES)["exchange/data"]


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"exchange/theta": (np.radians(ANGLES), {"units": "radians"})},
        {"exchange/theta": np.radians(ANGLES)},
        {"exchange/data": (COUNTS.transpose(1, 0, 2), {"axes": "y:theta:x"})},
    ],
)
def test_counts_flats_and_darks_give_back_the_line_integrals(tmp_path, changes):
    found = hdf5(tmp_path, changes)
    np.testing.assert_allclose(list(found.sinograms.entries()), ROWS, atol=1e-5)
    np.testing.assert_allclose(found.sample()[-1], ROWS[-1], atol=1e-5)
    np.testing.assert_allclose(found.angles_degrees, ANGLES)
    assert (found.units, found.find_centre, found.bin_mm) == ("attenuation", True, None)


def test_a_stated_centre_and_pitch_are_used(tmp_path):
    pitch = {"measurement/instrument/detector/actual_pixel_size_x": (1.3, {"units": "microns"})}
    found = hdf5(tmp_path, pitch | {"process/tomo_rec/setup/rotation_center": 8.5})
    assert (found.centre_bin, found.find_centre, found.bin_mm) == (8.5, False, pytest.approx(0.0013))


def test_a_reading_without_a_logarithm_is_filled_in_and_counted(tmp_path):
    counts = COUNTS.copy()
    counts[4, 1, 7] = 0
    found, expected = hdf5(tmp_path, {"exchange/data": counts}), ROWS.copy()
    expected[1, 4, 7] = expected[1, 4, [6, 8]].mean()
    np.testing.assert_allclose(list(found.sinograms.entries()), expected, atol=1e-5)
    assert "at or below the dark field (1)" in found.notes[0]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"exchange/data": None}, "must hold /exchange/data"),
        ({"exchange/data_white": None}, "no flat fields"),
        ({"exchange/data_white": np.ones((2, 3, 20))}, "may be swapped"),
        ({"exchange/data_dark": np.ones((2, 3, 19))}, "crop them alike"),
        ({"exchange/theta": ANGLES[1:]}, "11 angles"),
        ({"exchange/data": h5py.ExternalLink("b.h5", "exchange/data")}, "not self-contained"),
    ],
)
def test_an_incomplete_data_exchange_file_is_refused_with_the_cause(tmp_path, changes, cause):
    with pytest.raises(Unusable, match=cause):
        hdf5(tmp_path, changes)
