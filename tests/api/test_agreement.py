"""On the study's own test slices, reconstruct gives the study's own numbers."""

import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk

import ctuq
from ctuq.domains.chest.chest import CHEST
from ctuq.io.tables import read_table, select
from ctuq.models.calibration.procedures import lesion_zone
from tests.api.scenes import ctuq_command, measured


@pytest.mark.slow
@pytest.mark.parametrize("method", ["fbp", "fbpconvnet", "dps", "crps", "crps_shared"])
def test_a_moved_study_without_its_data_gives_the_numbers_of_its_tables(study, copied, scans_of, method):
    summary = ctuq.load_study(copied).reconstruct(scans_of("test"), method=method).summary
    sampler = not method.startswith("fbp")
    (quality,) = select(
        study.tables["ssim"], method=method, member="ensemble" if sampler else ""
    ).itertuples()
    assert summary["ssim"].mean() == pytest.approx(quality.ssim_pred, abs=1e-5)
    assert np.sqrt((summary["rmse_hu"] ** 2).mean()) == pytest.approx(quality.rmse_hu, rel=1e-4)
    assert summary["guaranteed"].all()
    procedure = study.settings["rcps"]["procedure"]
    rcps = read_table(study.path / "scores" / method / "rcps.csv")
    (risk,) = select(rcps, procedure=procedure, chosen=True).itertuples()
    assert summary["miss_rate"].mean() == pytest.approx(risk.test_risk, abs=2e-4)
    assert summary["mean_width_hu"].mean() == pytest.approx(risk.mean_width_hu, rel=1e-4)
    if not sampler:
        assert summary[["shift_score", "flagged"]].isna().all(axis=None)
        return
    scores = read_table(study.path / "scores" / method / "shift_scores.csv")
    clean = select(scores, set="test", uncertainty="epistemic")
    assert summary["patient"].tolist() == clean["patient"].tolist()
    np.testing.assert_allclose(summary["shift_score"], clean["score"], rtol=1e-3)


@pytest.mark.slow
def test_slices_with_metal_are_flagged_as_often_as_the_study_says(study):
    files = [study.path / "measurements" / f"{name}-0.npy" for name in ("metal", "test")]
    flagged = study.reconstruct(files).summary.groupby("file")["flagged"].mean()
    (row,) = select(study.tables["shift"], method="crps", shift="metal", uncertainty="epistemic").itertuples()
    assert flagged.tolist() == pytest.approx([row.flagged, row.flagged_clean])
    assert row.flagged > row.flagged_clean


def test_the_files_hold_hu_and_spreads_have_no_offset(study, scans_of, tmp_path, capsys):
    ctuq_command("reconstruct", study.path, scans_of("test"), "--out", tmp_path, "--method", "DPS")
    summary = pd.read_csv(tmp_path / "summary.csv")
    assert ",".join(summary.columns[:7]) == "file,method,ssim,miss_rate,mean_width_hu,shift_score,flagged"
    record, row = np.load(study.path / "predictions" / "dps" / "test-0.npy")[2], summary.iloc[2]
    files = (tmp_path / row["folder"]).glob("*.nii.gz")
    maps = {file.name.split(".")[0]: sitk.GetArrayFromImage(sitk.ReadImage(file))[0] for file in files}
    (lam,) = select(study.tables["rcps"], method="dps", procedure="lesion", chosen=True)["lambda"]
    spread = np.sqrt(record["epistemic"] + record["aleatoric"])
    amount = lam * spread * np.where(lesion_zone(record["mean"], CHEST), 2, 1)
    middle = (record["lower"] + record["upper"]) / 2
    expected = {
        "mean": record["mean"] * 4000 - 1000,
        "epistemic": np.sqrt(record["epistemic"]) * 4000,
        "aleatoric": np.sqrt(record["aleatoric"]) * 4000,
        "predictive": spread * 4000,
        "lower": np.minimum(record["lower"] - amount, middle).clip(0, 1) * 4000 - 1000,
        "upper": np.maximum(record["upper"] + amount, middle).clip(0, 1) * 4000 - 1000,
    }
    assert maps.keys() == expected.keys()
    for name, hu in expected.items():
        np.testing.assert_allclose(maps[name], hu, atol=0.05, err_msg=name)
    said, page = capsys.readouterr(), (tmp_path / "viewer.html").read_text()
    assert "Slice 6 of 6" in said.err
    for words in ("patients like the calibration set", "research software", "generated phantoms"):
        assert words in said.out
        assert words in page


def test_a_slice_gets_the_same_result_whatever_comes_with_it(study):
    sinograms = measured(study.path)["sinogram"]
    together, alone = study.reconstruct(sinograms[:3]), study.reconstruct(sinograms[2])
    for name, maps in together.maps.items():
        np.testing.assert_array_equal(maps[2:], alone.maps[name])
