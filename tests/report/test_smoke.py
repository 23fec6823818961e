"""The report of a study that the whole workflow made."""

import re

import numpy as np

from ctuq.io.tables import select
from ctuq.report.results import Results


def test_every_figure_is_on_disk_and_in_the_page(smoke_study):
    names = Results(smoke_study).figures
    assert {path.name for path in (smoke_study / "figures").iterdir()} == {
        f"{name}.{suffix}" for name in names for suffix in ("png", "pdf")
    }
    page = (smoke_study / "report.html").read_text(encoding="utf-8")
    assert sorted(re.findall(r'id="figure-([^"]*)"', page)) == sorted(names)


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
