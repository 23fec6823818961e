"""The report of a study that the whole workflow made."""

import re

import numpy as np
import pytest

from ctuq.io.storage import write_json
from ctuq.io.tables import select, write_csv
from ctuq.report.exhibits import exhibits
from ctuq.report.figures.risk_plots import division_risks
from ctuq.report.page import render
from ctuq.report.paper_tables import paper_tables, ranked_columns
from ctuq.report.results import Results
from tests.report.test_page import small_copy, words


def test_every_figure_is_on_disk_and_in_the_page(smoke_study):
    names = Results(smoke_study).figures
    assert {path.name for path in (smoke_study / "figures").iterdir()} == {
        f"{name}.{suffix}" for name in names for suffix in ("png", "pdf")
    }
    page = (smoke_study / "report.html").read_text(encoding="utf-8")
    assert sorted(re.findall(r'id="figure-([^"]*)"', page)) == sorted(names)


@pytest.mark.slow
@pytest.mark.parametrize(("by_patient", "by_nodule", "verdict"), [(0.06, 0.12, "Yes"), (0.12, 0.06, "No")])
def test_the_guarantee_in_nodules_is_judged_by_patient(smoke_study, tmp_path, by_patient, by_nodule, verdict):
    results = small_copy(smoke_study, tmp_path)
    results.stored.description["settings"]["rcps"]["procedure"] = "lesion"
    write_json(tmp_path / "study.json", results.stored.description)
    write_csv(results.table("rcps").assign(miss_lesion=by_patient), tmp_path / "tables/rcps.csv")
    write_csv(results.table("nodules").assign(miss_rate=by_nodule), tmp_path / "tables/nodules.csv")
    text = words(render(Results(tmp_path)))
    assert f"{verdict} Inside inserted nodules , they miss {by_patient:.1%}." in text
    assert ("Above 10%:" in text) == (verdict == "No")
    assert f"its chosen intervals miss {by_patient:.1%} of a patient's nodule pixels" in text


def test_the_leaderboard_has_the_figures_of_the_other_tables(smoke_study):
    results = Results(smoke_study)
    ranked, fits = results.table("leaderboard").set_index("method"), results.guaranteed.set_index("method")
    for column in ("body_risk", "body_width_hu"):
        np.testing.assert_allclose(ranked[column], fits[column][ranked.index])
    held = results.table("quantities", quantity="diameter_mm").set_index("method")["coverage"]
    np.testing.assert_allclose(ranked["diameter_coverage"].dropna()[held.index], held)
    slices = np.load(smoke_study / "predictions/fbp/test-0.npy")
    errors = [
        np.square(one["mean"] - one["truth"])[results.domain.foreground(one["truth"])] for one in slices
    ]
    rmse = 4000 * np.sqrt(np.mean([one.mean() for one in errors]))
    assert ranked["body_rmse_hu"]["fbp"] == pytest.approx(rmse, rel=1e-4)


def test_the_additive_width_is_shown_only_beside_another(smoke_study):
    results = Results(smoke_study)
    assert "additive_width_hu" in [column.name for column in ranked_columns(results)]
    results.procedure = "additive"
    assert "additive_width_hu" not in [column.name for column in ranked_columns(results)]


def test_the_metal_figure_has_a_single_samplers_maps_of_the_same_slice(smoke_study):
    examples = Results(smoke_study).examples
    implants = examples["dps/metal/truth"] != examples["dps/clean/truth"]
    assert 0 < implants.mean() < 0.01
    rise = examples["dps/metal/member_mean"] - examples["dps/clean/member_mean"]
    assert rise[implants].mean() > 10 * np.median(np.abs(rise))


def test_the_claims_quote_the_tables(smoke_study):
    results = Results(smoke_study)
    for method in results.samplers:
        measured = select(results.table("claims"), method=method).set_index("name")["measured"]
        value = {name: re.search(r": (-?\d[\d.e-]*)", text) for name, text in measured.items()}
        ssim = select(results.table("ssim"), method=method).set_index("member")["ssim_pred"]
        scores = select(results.table("calibration"), method=method, region="all").set_index("member")
        (rule,) = select(results.table("rcps"), method=method, procedure="additive", chosen=True).itertuples()
        members = scores.drop("ensemble")
        expected = {
            "ssim_pred": ssim["ensemble"] - ssim.drop("ensemble").max(),
            **{name: scores[name]["ensemble"] - members[name].min() for name in ("nll", "crps", "rmsce")},
            "sharpness": scores["sharpness"]["ensemble"] - members["sharpness"].mean(),
            "beats_fbpconvnet": ssim["ensemble"] - results.answers["ssim_pred"]["fbpconvnet"],
            "raw_quantiles": rule.test_risk_before,
            "rcps": rule.test_risk,
        }
        np.testing.assert_allclose([float(value[name][1]) for name in expected], [*expected.values()], 0.006)


def test_the_figure_of_divisions_draws_each_risk_against_epsilon_and_delta(smoke_study):
    results = Results(smoke_study)
    axes = division_risks(results).axes[results.methods.index("crps")]
    *curves, epsilon, delta = axes.lines
    for curve, region in zip(curves, ("image", "body", "nodules"), strict=True):
        risks = results.summary("division_risks", method="crps", region=region)["test_risk"]
        for risk in risks:
            top_of_step = curve.get_ydata()[curve.get_xdata() == risk].max()
            assert top_of_step == pytest.approx((risks >= risk).mean())
    assert (epsilon.get_xdata()[0], *delta.get_xydata()[0]) == (0.1, 0.1, 0.05)


def test_a_method_without_an_epistemic_map_shows_its_misses_under_a_shift(smoke_study, tmp_path):
    results = small_copy(smoke_study, tmp_path)
    shift = results.table("shift")
    shift = shift[(shift["method"] != "dps") | (shift["uncertainty"] == "predictive")]
    shift.loc[(shift["method"] == "crps") & (shift["uncertainty"] == "epistemic"), "auroc"] = np.nan
    write_csv(shift, tmp_path / "tables/shift.csv")
    shown = exhibits(Results(tmp_path))["shift"].query("Shift == 'Metal'")
    assert shown["Uncertainty"].tolist() == ["predictive", "predictive", "epistemic"]


def test_only_samplers_have_figures_of_single_samples(smoke_study):
    rows = paper_tables(Results(smoke_study))["table1"].rows.set_index("method")
    assert rows["ssim_avg"].dropna().index.tolist() == ["dps", "crps", "crps_shared"]
    assert rows["ssim_pred"].notna().all()
