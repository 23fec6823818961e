"""The guarantee is stated for the slices that the calibration covers, and for no others."""

import json
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
import pydicom
import pytest

import ctuq
from ctuq.data.inputs import from_paths
from ctuq.data.sinograms.records import recorded_geometries
from ctuq.domains.chest.chest import CHEST
from ctuq.models.calibration.scope import Scope
from ctuq.study.loading import load_model
from ctuq.study.stored import StoredStudy
from tests.api.scenes import as_if_made, codes, ctuq_command, edit_json, measured
from tests.data import scan_files


def changed(file, target, pixels=None, **header):
    image = pydicom.dcmread(file)
    image.update(header)
    if pixels:
        image.set_pixel_data(np.ascontiguousarray(pixels(image.pixel_array)), "MONOCHROME2", 16)
    return scan_files.save(target, image)


def without_lung(hu):
    return np.where(CHEST.foreground(CHEST.to_scale(hu)) & (hu < -200), 40, hu).astype(hu.dtype)


def gas_for_lung(hu):
    """An abdomen, with a loop of bowel that is 60 mm wide."""
    rows, columns = np.indices(hu.shape)
    return np.where(np.hypot(rows - 30, columns - 36) < 5, -1000, without_lung(hu)).astype(hu.dtype)


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ({}, ""),
        ({"pixels": lambda hu: hu[16:48, 16:48]}, "field"),
        ({"PixelSpacing": [12, 12]}, "field"),
        ({"pixels": gas_for_lung}, "anatomy"),
        ({"PatientID": "a real patient"}, "anatomy"),
    ],
)
def test_a_scan_has_it_only_if_it_is_like_the_calibrations(study, chest_slice, tmp_path, change, code):
    result = study.reconstruct(changed(chest_slice, tmp_path / "a.dcm", **change))
    assert codes(result) == [code]
    assert ("confidence" in " ".join(result.notes)) == (not code)


def test_a_slice_below_the_lungs_has_it_in_a_series_with_lung(study, chest_slice, tmp_path):
    changed(chest_slice, tmp_path / "0.dcm", ImagePositionPatient=[0, 0, 0])
    for z in (1, 2):
        place = {"ImagePositionPatient": [0, 0, -50 * z]}
        changed(chest_slice, tmp_path / f"{z}.dcm", lambda hu, z=z: gas_for_lung(hu) + z, **place)
    assert codes(study.reconstruct(tmp_path)) == ["", "", ""]


def test_no_given_sinogram_has_it_under_a_simulated_calibration(study):
    assert codes(study.reconstruct(measured(study.path)["sinogram"][:2])) == ["measured"] * 2


def test_the_body_columns_count_the_bodys_pixels(study, chest_slice):
    result = study.reconstruct(chest_slice)
    truth = pydicom.dcmread(chest_slice).pixel_array.clip(-1000, 3000)
    (mean,), (lower,), (upper,) = (result.maps[name] for name in ("mean", "lower", "upper"))
    misses, (row,) = (truth < lower - 0.01) | (truth > upper + 0.01), result.summary.itertuples()
    assert row.body_miss_rate == pytest.approx(misses[CHEST.foreground(CHEST.to_scale(truth))].mean())
    assert row.body_width_hu == pytest.approx((upper - lower)[CHEST.foreground(CHEST.to_scale(mean))].mean())
    assert row.body_width_hu > row.mean_width_hu


def test_every_output_gives_the_same_answer(study, chest_slice, tmp_path, capsys):
    covered = changed(chest_slice, tmp_path / "scans/a.dcm")
    other = changed(chest_slice, tmp_path / "scans/b.dcm", gas_for_lung, SeriesInstanceUID="2.25.99")
    mask = np.zeros((1, 64, 64), int)
    mask[0, 30:33, 20:23] = 1
    np.save(tmp_path / "mask.npy", mask)
    for scan, holds in [(covered, True), (other, False)]:
        out = tmp_path / scan.stem
        ctuq_command(
            "reconstruct", study.path, scan, "--out", out, "--format=both", "--mask", tmp_path / "mask.npy"
        )
        assert pd.read_csv(out / "summary.csv")["guaranteed"].tolist() == [holds]
        assert pd.read_csv(out / "regions.csv")["guaranteed"].any() == holds
        facts = json.loads((out / "reconstruct.json").read_text())
        assert (facts["void"] is None, facts["delta"]) == (holds, 0.05 if holds else None)
        for end in ("lower", "upper"):
            image = pydicom.dcmread(out / f"series-001/{end}/00001.dcm")
            header = nib.load(out / f"series-001/{end}.nii.gz").header["descrip"].item().decode()
            for text in (header, image.SeriesDescription, image.ImageComments):
                assert ("no guarantee" in text.lower()) != holds
                assert ("95%" in text) == holds
        page = (out / "viewer.html").read_text()
        assert ("There is no guarantee" in page.partition("<header>")[0]) != holds
        for text in (page, capsys.readouterr().out, json.dumps(facts)):
            assert ("confidence" in text) == holds
            assert ("64 x 64" in text) == holds

    both = study.reconstruct(tmp_path / "scans", tmp_path / "both")
    assert sorted(codes(both)) == ["", "anatomy"]
    assert "1 of 2 slices" in json.loads((tmp_path / "both/reconstruct.json").read_text())["void"]


@pytest.fixture(scope="module")
def on_pairs(study, tmp_path_factory):
    """The study, calibrated on twelve of its own measurements as if a user had brought them."""
    folder = tmp_path_factory.mktemp("pairs")
    for number, one in enumerate(measured(study.path, "calibration")[:12]):
        np.savez(folder / f"{number}.npz", sinogram=one["sinogram"], truth=one["truth"], pixel_mm=6.0)
    options = {"method": "fbpconvnet", "bound": "crc", "procedure": "additive"}
    return study.calibrate(folder, **options).save(tmp_path_factory.mktemp("calibrated"))


def with_noise(sinograms, snr_db):
    sigma = np.sqrt(np.mean(sinograms**2, axis=(1, 2), keepdims=True)) * 10 ** (-snr_db / 20)
    return sinograms + sigma * np.random.default_rng(0).standard_normal(sinograms.shape)


@pytest.mark.parametrize(
    ("change", "pixel_mm", "code"),
    [
        (lambda y: y, 6.0, ""),
        (lambda y: with_noise(y, 36), 6.0, "noise"),
        (lambda y: y * (np.arange(72) % 2)[:, None], 6.0, "rays"),
        (lambda y: np.where(y > 0.2 * y.max(), with_noise(y, 28), y), 6.0, "noise"),
        (lambda y: with_noise(y, 43).clip(0), 6.0, "noise"),
        (lambda y: y, 3.0, "field"),
    ],
)
def test_pairs_give_it_to_such_sinograms_only(study, on_pairs, tmp_path, change, pixel_mm, code):
    np.savez(tmp_path / "a.npz", sinogram=change(measured(study.path)["sinogram"][:4]), pixel_mm=pixel_mm)
    assert codes(on_pairs.reconstruct(tmp_path / "a.npz")) == [code] * 4


def test_a_sinogram_of_unknown_size_has_none_if_the_pairs_stated_theirs(study, on_pairs):
    assert codes(on_pairs.reconstruct(measured(study.path)["sinogram"][0])) == ["field"]


def test_an_object_that_overhangs_has_none(study, on_pairs, tmp_path):
    sinogram = measured(study.path)["sinogram"][0][:, 28:-28]
    np.savez(tmp_path / "a.npz", sinogram=sinogram, angles_degrees=np.arange(0, 360, 5), pixel_mm=6.0)
    assert codes(on_pairs.reconstruct(tmp_path / "a.npz")) == ["overhang"]


def test_a_simulated_scan_has_none_under_a_calibration_on_pairs(on_pairs, chest_slice):
    assert codes(on_pairs.reconstruct(chest_slice)) == ["simulated"]


def without_record(folder):
    """As the earlier formats stored it."""
    edit_json(folder / "scores/dps/rules.json", lambda rules: [rules.pop(key) for key in ("scope", "within")])
    as_if_made(folder, "scores/dps/rules.json")


@pytest.mark.slow
def test_a_calibration_on_abdomens_covers_those_and_no_chest(study, scans_of, chest_slice, tmp_path):
    for file in sorted(scans_of("calibration").rglob("*.dcm"))[:12]:
        changed(file, tmp_path / "scans" / f"{file.parent.name}.dcm", without_lung)
    options = "--data", tmp_path / "scans", "--out", tmp_path / "new", "--method=dps", "--bound=crc"
    ctuq_command("calibrate", study.path, *options)
    new = ctuq.load_study(tmp_path / "new")
    assert codes(new.reconstruct(changed(chest_slice, tmp_path / "a.dcm", gas_for_lung))) == [""]
    assert codes(new.reconstruct(chest_slice)) == ["anatomy"]
    without_record(new.path)
    assert codes(new.reconstruct(tmp_path / "a.dcm")) == [""]
    assert codes(new.reconstruct(chest_slice)) == ["anatomy"]
    (row,) = new.tables["rcps"].query("chosen").itertuples()
    assert row.procedure == "scaled"
    # Conformal risk control allows a mean loss with (12 × loss + 1) / 13 ≤ 0.1.
    assert max(row.calibration_body_risk, row.calibration_risk) == pytest.approx(0.025, abs=1e-3)


def plain(scope):
    return Scope(**scope | {"rays": recorded_geometries(scope["rays"])})


@pytest.mark.slow
def test_a_study_of_an_earlier_format_gets_the_same_record_from_its_files(
    study, copied, chest_slice, tmp_path
):
    without_record(copied)
    ctuq_command("pack", copied, "--out", tmp_path / "old.ctuq", "--method=dps")
    recorded = json.loads((study.path / "scores/dps/rules.json").read_text())["scope"]
    recorded["settings"] = [1, None, False]  # the study's own
    for path in (copied, tmp_path / "old.ctuq"):
        result = ctuq.load_study(path).reconstruct(chest_slice, tmp_path / "out", method="dps")
        facts = json.loads((tmp_path / "out/reconstruct.json").read_text())
        assert (plain(facts["scope"]), facts["within"], codes(result)) == (plain(recorded), "image", [""])
        assert "of the pixels within the body" not in result.notes[0]


@pytest.mark.slow
def test_chest_covers_real_chests_and_neither_a_pelvis_nor_a_limb(test_data):
    slab, other = sorted((test_data / "slabs/LIDC-IDRI-0314").glob("*.dcm")), test_data / "other-anatomy"
    abdomen = sorted((other / "abdomen").rglob("*.dcm"))
    pelvis = min(abdomen, key=lambda file: pydicom.dcmread(file).ImagePositionPatient[2])
    limb = min(path for path in (other / "limbs").rglob("*") if path.is_file())
    chest = load_model(StoredStudy.read(Path("chest")), "crps")
    slices = (next(from_paths([file], chest.target).slices()) for file in (slab[0], pelvis, limb))
    reasons = (chest.model.why_no_guarantee(one.conditions()) for one in slices)
    assert [reason and reason.code for reason in reasons] == [None, "anatomy", "field"]
