"""`ctuq score` against a known posterior, against direct formulas, and across units."""

import re

import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text
from scipy.stats import norm

import ctuq
from ctuq.io.tables import read_table
from tests.scoring.posterior import gaussian_set, row, score

SPLIT = np.repeat(["calibration", "test"], [40, 8])


def test_exact_posterior_samples_are_calibrated(tmp_path):
    out = score(tmp_path, gaussian_set(24, 2, 32, 24) | {"split": ["test"] * 24})
    for region in ("all", "body"):
        assert row(out, "calibration", member="ensemble", region=region)["mace"] < 0.01
    assert row(out, "ssim", member="ensemble")["spread_skill"] == pytest.approx(1, abs=0.03)


@pytest.mark.slow
def test_samples_half_as_wide_are_miscalibrated_and_rcps_repairs_their_coverage(tmp_path):
    arrays = gaussian_set(100, 2, 32, width=0.5) | {"split": np.repeat(["calibration", "test"], [70, 30])}
    out = score(tmp_path, arrays)
    mace, levels = row(out, "calibration", member="ensemble", region="all")["mace"], np.linspace(0, 1, 100)
    assert mace > 0.08
    assert mace == pytest.approx(np.abs(norm.cdf(norm.ppf(levels) / 2) - levels).mean(), abs=0.006)
    rcps = row(out, "rcps", procedure="additive", bound="wsr")
    assert rcps["test_risk_before"] > 0.35
    assert 0.02 < rcps["test_risk"] <= 0.1
    maps = [np.load(out / "maps" / f"{image:06d}.npz") for image in range(70, 100)]
    lower, upper = (np.stack([one[end] for one in maps]) for end in ("lower", "upper"))
    truth = arrays["truth"][70:]
    assert np.mean((truth < lower) | (truth > upper)) == pytest.approx(rcps["test_risk"], abs=3e-4)


@pytest.mark.parametrize(
    ("low", "high", "options"), [(0, 1, []), (-1000, 1000, ["--range", "-1000", "1000"])], ids=["unit", "HU"]
)
def test_maps_and_tables_equal_the_direct_formulas_in_the_users_unit(tmp_path, low, high, options):
    unit = gaussian_set(48, width=0.5)
    unit["samples"][:, 1] += 0.004
    samples, truth = (low + (high - low) * unit[name].astype(float) for name in ("samples", "truth"))
    out = score(tmp_path, {"samples": samples, "truth": truth, "split": SPLIT}, *options)
    hu = 4000 if high == 1 else 1
    mean, aleatoric = samples.mean((1, 2)), samples.var(2).mean(1) + (1e-4 * (high - low)) ** 2
    epistemic = samples.mean(2).var(1)
    # Of 20 samples, the least and the greatest make the 90% interval.
    lower, upper = samples.min((1, 2)), samples.max((1, 2))
    lam = ctuq.calibrate_rcps(lower[:40], upper[:40], truth[:40]).lam
    wanted = {
        "mean": mean,
        "aleatoric": aleatoric,
        "epistemic": epistemic,
        "predictive": aleatoric + epistemic,
    }
    wanted |= {"raw_lower": lower, "raw_upper": upper, "lower": lower - lam, "upper": upper + lam}
    for image in (0, 47):
        maps = np.load(out / "maps" / f"{image:06d}.npz")
        assert set(maps) == set(wanted)
        for name, values in wanted.items():
            np.testing.assert_allclose(maps[name], values[image], atol=1e-4 * np.ptp(values), err_msg=name)

    rcps = row(out, "rcps", procedure="additive", bound="wsr")
    assert (rcps["lambda"], rcps["lambda_hu"]) == pytest.approx((lam / (high - low), lam * hu), rel=1e-3)
    assert rcps["mean_width_hu"] == pytest.approx(((upper - lower)[40:].mean() + 2 * lam) * hu, rel=1e-3)
    quality, unit_mean = row(out, "ssim", member="ensemble"), (mean[40:] - low) / (high - low)
    assert quality["rmse_hu"] == pytest.approx(np.sqrt(np.square(mean - truth)[40:].mean()) * hu, rel=1e-4)
    assert quality["ssim_pred"] == pytest.approx(ctuq.ssim(unit_mean, unit["truth"][40:]).mean(), abs=1e-5)
    std = np.sqrt(aleatoric + epistemic)[40:] / (high - low)
    scores = row(out, "calibration", member="ensemble", region="all")
    for name, value in ctuq.calibration_metrics(unit_mean, std, unit["truth"][40:]).items():
        assert scores[name] == pytest.approx(value, rel=2e-3), name
    parts = row(out, "decomposition", region="all")
    assert parts["epistemic_hu"] == pytest.approx(np.sqrt(epistemic[40:].mean()) * hu, rel=1e-4)
    assert parts["aleatoric_hu"] == pytest.approx(np.sqrt(aleatoric[40:].mean()) * hu, rel=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize(("low", "high"), [(-1, 1), (-1000, 3000)])
def test_the_tables_do_not_depend_on_the_unit(tmp_path, low, high):
    arrays = gaussian_set(48)
    plain = score(tmp_path, arrays | {"split": SPLIT})
    scaled = {name: low + (high - low) * values.astype(float) for name, values in arrays.items()}
    other = score(tmp_path, scaled | {"split": SPLIT}, "--range", str(low), str(high), out="other")
    for name in ("ssim", "calibration", "decomposition", "rcps"):
        tables = (read_table(out / "tables" / f"{name}.csv") for out in (plain, other))
        pd.testing.assert_frame_equal(*tables, rtol=1e-4)


def test_nine_patients_are_enough_for_crc_which_is_said_to_be_weaker(tmp_path, capsys):
    out = score(tmp_path, gaussian_set(12) | {"split": SPLIT[31:43]}, "--bound", "CRC")
    rcps, said = row(out, "rcps", procedure="additive", chosen=True), capsys.readouterr().out
    assert (rcps["bound"], rcps["n_units"], rcps["status"]) == ("crc", 9, "ok")
    assert np.isnan(rcps["delta"])
    assert "With CRC (additive, crc, epsilon 0.1, in expectation)" in said
    assert "is weaker" in " ".join(said.split())
    assert "is weaker" in (out / "score.json").read_text()


@pytest.mark.slow
def test_without_patients_all_that_is_printed_and_written_speaks_of_images(tmp_path, capsys, monkeypatch):
    drawn = []
    monkeypatch.setattr(
        "ctuq.report.figures.drawing.save", lambda figure, _: drawn.extend(figure.findobj(Text))
    )
    out = score(tmp_path, gaussian_set(20), "--bound=crc", figures=True)
    labels, printed = [text.get_text() for text in drawn], capsys.readouterr().out
    written = [file.read_text() for file in out.rglob("*") if file.suffix in (".csv", ".json", ".md", ".tex")]
    said = "\n".join([printed, *labels, *written]).replace(str(tmp_path), "").replace("`patient`", "")
    # Programs read summary/ by the name of its column `patient`.
    assert re.findall(r".*(?<!,)patient.*", said.lower()) == []
    assert "Test images" in labels
    assert "on average over images" in printed
    assert row(out, "rcps", procedure="additive", chosen=True)["n_units"] == 10


def test_patients_and_not_images_are_the_units_of_the_guarantee(tmp_path, capsys):
    out = score(tmp_path, gaussian_set(48) | {"split": SPLIT, "patient": np.arange(48) // 4})
    rcps = row(out, "rcps", procedure="additive", bound="wsr")
    assert (rcps["n_units"], rcps["n_needed"]) == (10, 32)
    assert rcps["status"].startswith("infeasible")
    assert rcps["status"] in capsys.readouterr().out
    assert "lower" not in np.load(out / "maps" / "000047.npz")


@pytest.mark.slow
def test_test_images_have_no_say_in_lambda(tmp_path):
    arrays = gaussian_set(48) | {"split": SPLIT}
    first = row(score(tmp_path, arrays), "rcps", procedure="additive", bound="wsr")
    arrays["truth"][40:] += 0.05
    second = row(score(tmp_path, arrays), "rcps", procedure="additive", bound="wsr")
    assert second["lambda"] == first["lambda"]
    assert second["test_risk"] > 0.9


@pytest.mark.slow
def test_rounding_never_takes_a_covered_truth_out_of_its_delivered_interval(tmp_path):
    """With whole HU, many ends lie exactly on their truth."""
    arrays = {name: np.round(values * 200).astype(np.int16) for name, values in gaussian_set(48).items()}
    out = score(tmp_path, arrays | {"split": SPLIT}, "--range", "-1024", "3000")
    rcps, truth = row(out, "rcps", procedure="additive", bound="wsr"), arrays["truth"][40:]
    maps = [np.load(out / "maps" / f"{image:06d}.npz") for image in range(40, 48)]
    for prefix, column in (("", "test_risk"), ("raw_", "test_risk_before")):
        lower, upper = (np.stack([one[prefix + end] for one in maps]) for end in ("lower", "upper"))
        assert np.mean((truth < lower) | (truth > upper)) <= rcps[column] + 1e-12
