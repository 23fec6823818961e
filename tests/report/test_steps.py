"""What `tabulate` and `summarise` leave, checked against what the synthetic study was given."""

import pandas as pd
import pytest

from ctuq.io.tables import read_table, select
from ctuq.report.results import Results
from tests.report.conftest import VARIANTS
from tests.report.synthetic import make_study


def test_joined_tables_hold_each_methods_scores_unchanged(studies):
    for name in ("ssim", "calibration", "rcps", "shift"):
        joined = select(Results(studies["whole"]).table(name), method="crps").drop(columns="method")
        own = read_table(studies["whole"] / "scores" / "crps" / f"{name}.csv")
        pd.testing.assert_frame_equal(joined.reset_index(drop=True), own, check_exact=True, check_dtype=False)


@pytest.mark.slow
def test_tables_are_byte_identical_between_runs_and_hold_no_time(studies, tmp_path):
    again = make_study(tmp_path, **VARIANTS["sparse"])
    files = sorted((studies["sparse"] / "tables").iterdir())
    assert len(files) == 21
    for path in files:
        assert path.read_bytes() == (again / "tables" / path.name).read_bytes()
        assert "seconds" not in path.read_text()


def test_cost_sums_a_methods_trainings(studies):
    results = Results(studies["whole"])
    cost = results.summary("cost").set_index("method")
    spent = cost[["trainings", "parameters", "steps", "training_seconds"]]
    assert spent.T.to_dict("list") == {
        "fbpconvnet": [1, 100, 20, 7],
        **{m: [2, 200, 40, 15] for m in ("dps", "crps")},
    }
    metal = select(results.table("shift"), method="dps", shift="metal", uncertainty="epistemic")
    assert cost["metal_ratio"]["dps"] == metal["ratio"].item() > 1


def test_cost_by_rule_counts_only_the_jobs_behind_the_results(studies):
    results = Results(studies["whole"])
    assert (studies["whole"] / "benchmarks" / "train" / "dps-99.tsv").exists()
    rules = results.summary("rules").set_index("rule")
    assert rules.loc["train"].tolist() == [5, 52, 11, 300]
    assert list(rules.index) == ["split", "train", "tabulate"]
    assert results.facts["needs"]["train"] == ["split"]


def test_the_raw_risk_of_the_claims_is_that_of_the_rcps_table(studies):
    results = Results(studies["whole"])
    raw = select(results.summary("maps"), method="dps")["raw_loss"].mean()
    assert raw == pytest.approx(select(results.table("rcps"), method="dps")["test_risk_before"].iloc[0])


@pytest.mark.slow
def test_samplers_built_to_meet_the_claims_meet_them(tmp_path):
    additive = {"rcps": {"procedures": ["additive"]}}
    study = make_study(tmp_path, samplers=["dps"], shifts=["metal"], test=40, layer=additive)
    verdicts = Results(study).table("claims", method="dps").set_index("name")["verdict"]
    built_in = [
        "ssim_pred",
        "nll",
        "crps",
        "beats_fbpconvnet",
        "resemblance",
        "metal",
        "raw_quantiles",
        "rcps",
    ]
    assert set(verdicts[built_in]) == {"holds"}
