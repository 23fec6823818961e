"""Each claim is judged on made-up evidence that is for it, against it, and evenly divided."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

from ctuq.domains.chest.chest import CHEST
from ctuq.evaluation.coverage.shifts import auroc
from ctuq.evaluation.quality.maps import map_statistics
from ctuq.models.prediction import Prediction
from ctuq.models.reduce import SliceReducer
from ctuq.report.claims.statements import CLAIMS, judge
from ctuq.report.claims.verdicts import (
    FAILS,
    HOLDS,
    UNKNOWN,
    Evidence,
    above,
    at_least,
    at_most,
    every,
    in_words,
)
from ctuq.uq.jackknife import Estimate, auroc_interval, interval, range_interval, replicate_means

COUNT = 30
PATIENTS = [f"p{k:02d}" for k in range(COUNT)]
# For each patient, 1 supports every claim and -1 contradicts it.
LEANS = {HOLDS: np.ones(COUNT), FAILS: -np.ones(COUNT), UNKNOWN: np.resize([1.0, -1.0], COUNT)}
# The sign of ensemble minus member that the sources claim.
SIGNS = {"ssim_pred": 1, "ssim_max": 1, **dict.fromkeys(["ssim_min", "nll", "crps", "cs", "is", "rmsce"], -1)}


def tables_for(verdict, members=("0", "1")):
    lean, noise = LEANS[verdict], np.sin(np.arange(COUNT) * 2.0)
    seed_effect = {HOLDS: 0.002, FAILS: 0.0, UNKNOWN: 0.001 + 0.002 * noise}[verdict]

    def frame(method="dps", **columns):
        return pd.DataFrame({"method": method, "patient": PATIENTS, **columns})

    slices = [
        frame("fbpconvnet", member="", ssim_pred=0.9),
        frame(member="ensemble", ssim_pred=0.9 + 0.02 * lean, pixels=1, sum_variance=2 + lean),
        *(
            frame(member=name, ssim_pred=0.9 + 0.02 * lean + k * seed_effect, pixels=1, sum_variance=2)
            for k, name in enumerate(members)
        ),
    ]
    # The first member always loses clearly, so the verdict rests on the second.
    centres = [3, 2 * lean.mean()]
    differences = [
        (metric, "dps", "dps", sign * centre, sign * centre - 1, sign * centre + 1)
        for metric, sign in SIGNS.items()
        for centre in centres[: len(members)]
    ]
    clean = 10 + noise
    metal = {HOLDS: 3 * clean, FAILS: clean / 3, UNKNOWN: np.r_[np.full(COUNT - 3, 11.1), 0.1, 0.1, 0.1]}[
        verdict
    ]
    rule = {"procedure": "additive", "bound": "wsr"}
    return {
        "slices": pd.concat(slices),
        "differences": pd.DataFrame(
            differences, columns=["metric", "first", "second", "difference", "low", "high"]
        ),
        "maps": frame(
            resemblance=0.8 + 0.1 * lean,
            epistemic_share=0.5 - 0.2 * lean,
            least_share=0.49 - 0.2 * lean,
            raw_loss=0.1 + 0.05 * lean,
        ),
        "shift": frame(shift="metal", uncertainty="epistemic", ratio=0.5 if verdict == FAILS else 4.0)[:1],
        "shift_scores": pd.concat(
            frame(set=name, uncertainty="epistemic", score=score)
            for name, score in (("test", clean), ("metal", metal))
        ),
        "rcps": frame(**rule, chosen=True, status="ok")[:1],
        "losses": frame(**rule, loss=0.1 - 0.05 * lean),
    }


def judged(tables, method="dps"):
    return judge([Evidence(method, tables, 0.1, "additive", [*tables["slices"]["method"]])]).set_index("name")


@cache
def judged_for(verdict):
    return judged(tables_for(verdict))


@pytest.mark.parametrize("verdict", LEANS)
@pytest.mark.parametrize("name", [claim.name for claim in CLAIMS])
def test_each_claim_comes_out_each_way(name, verdict):
    assert judged_for(verdict)["verdict"][name] == verdict


def test_the_measured_value_is_that_of_the_closest_member_and_is_printed_also_when_the_claim_fails():
    measured = judged_for(FAILS)["measured"]
    assert measured["ssim_pred"] == "ensemble minus highest member: -2.000 (-3.000 to -1.000)"
    assert measured["nll"] == "ensemble minus lowest member: 2.000 (1.000 to 3.000)"
    assert measured["rcps"].endswith("0.1500 (0.1500 to 0.1500)")


def test_the_auroc_of_the_claim_is_that_of_the_shift_table():
    scores = tables_for(UNKNOWN)["shift_scores"].groupby("set")["score"]
    expected = auroc(*(scores.get_group(name).to_numpy() for name in ("metal", "test")))
    assert judged_for(UNKNOWN)["measured"]["detection"].startswith(f"AUROC: {expected:.4f}")


def test_a_peak_that_rises_elsewhere_is_no_rise_at_the_metal():
    tables = tables_for(HOLDS)
    tables["shift"] = tables["shift"].assign(ratio=0.9)
    assert judged(tables)["verdict"]["metal"] == FAILS


def test_what_the_study_lacks_cannot_be_told_and_the_reason_is_given():
    tables = tables_for(HOLDS)
    tables["slices"] = tables["slices"].query("method == 'dps'")
    tables["shift"] = tables["shift"][:0]
    tables["rcps"] = tables["rcps"].assign(status="infeasible: needs 150")
    tables["maps"] = tables["maps"].assign(resemblance=np.nan)
    assert judged(tables).query("verdict == @UNKNOWN")["measured"].to_dict() == {
        **dict.fromkeys(["beats_fbpconvnet", "members_beat_fbpconvnet"], "FBPConvNet was not run"),
        **dict.fromkeys(["metal", "detection"], "the metal shift was not run"),
        "resemblance": "the maps are flat",
        "rcps": "infeasible: needs 150",
    }


def test_one_member_is_no_ensemble():
    told = judged(tables_for(HOLDS, members=["0"])).query("verdict != @UNKNOWN")
    assert set(told.index) == {"beats_fbpconvnet", "members_beat_fbpconvnet", "raw_quantiles", "rcps"}


def test_the_heads_of_one_training_say_nothing_about_seeds():
    finding = judged(tables_for(HOLDS, members=["0-head-0", "0-head-1"])).loc["seeds"]
    assert (finding["measured"], finding["verdict"]) == ("the members share one seed", UNKNOWN)
    # The members lie 0.002 apart, so the seeds' means lie 0.004 apart.
    heads = [f"{seed}-head-{k}" for seed in (0, 1) for k in (0, 1)]
    assert judged(tables_for(HOLDS, members=heads))["measured"]["seeds"].split()[4] == "0.00400"


@pytest.mark.parametrize("verdict", [HOLDS, FAILS])
def test_five_patients_decide_nothing_and_six_can(verdict):
    def first(count):
        kept = set(PATIENTS[:count])
        tables = tables_for(verdict).items()
        return judged({name: t[t["patient"].isin(kept)] if "patient" in t else t for name, t in tables})

    assert set(first(5)["verdict"]) == {UNKNOWN}
    assert first(5)["measured"]["rcps"].endswith("needs at least 6 test patients")
    assert first(6)["verdict"]["rcps"] == verdict


@pytest.mark.parametrize(("status", "verdict"), [("ok", HOLDS), ("infeasible: needs 29", UNKNOWN)])
def test_the_claim_about_rcps_is_not_judged_on_crc(status, verdict):
    tables, crc = tables_for(HOLDS), tables_for(FAILS)
    rows = [
        ("hoeffding", False, "infeasible: needs 150", 150),
        ("wsr", False, status, None if status == "ok" else 29),
        ("crc", True, "ok", None),
    ]
    fits = pd.DataFrame(rows, columns=["bound", "chosen", "status", "n_needed"])
    tables["rcps"] = fits.assign(method="dps", procedure="additive")
    tables["losses"] = pd.concat([tables["losses"], crc["losses"].assign(bound="crc")])
    finding = judged(tables).loc["rcps"]
    assert finding["verdict"] == verdict
    assert ("(additive, wsr)" if status == "ok" else status) in finding["measured"]


def test_every_row_says_that_the_test_data_differ_and_whom_the_paper_speaks_of():
    assert set(judged_for(HOLDS)["note"]) == {"the test data differ"}
    notes = judged({name: table.replace("dps", "mine") for name, table in tables_for(HOLDS).items()}, "mine")
    assert notes["note"]["nll"] == "the test data differ, and the paper's claim is about DPS"
    assert notes["note"]["rcps"] == "the test data differ"


@pytest.mark.parametrize("patients", [6, 16])
def test_a_few_scores_that_separate_by_luck_do_not_prove_a_high_auroc(patients):
    # Two unit Gaussians 1.8 apart have an AUROC of 0.898.
    draws = np.random.default_rng(2).normal(size=(2000, 2, patients))
    found = np.array([auroc(shifted + 1.8, clean) for shifted, clean in draws])
    lows = {value: auroc_interval(np.full(1 + patients, value), patients).low for value in set(found)}
    assert (found == 1).any()
    assert np.mean([lows[value] > 0.898 for value in found]) <= 0.025
    assert lows[1.0] > 0.5, "a perfect separation must still beat a coin toss"


def test_a_tie_is_not_a_win_and_one_patient_decides_nothing():
    tie, alone = Estimate(0, 0, 0), interval(replicate_means(np.array([4.0, 6.0]), "aa"), 1)
    assert [above(tie), at_least(tie), at_most(tie)] == [FAILS, HOLDS, HOLDS]
    assert [above(alone), at_least(alone), at_most(alone), every([])] == [UNKNOWN] * 4
    assert in_words(alone) == "5.000 (no interval)"


def test_the_interval_is_as_wide_as_the_patients_make_it_however_many_slices_they_have():
    values = np.random.default_rng(0).normal(size=200)
    mean = interval(replicate_means(np.repeat(values, 9), np.repeat(np.arange(200), 9)), 200)
    assert mean.value == pytest.approx(values.mean())
    assert mean.high - mean.low == pytest.approx(2 * 1.96 * values.std() / np.sqrt(200), rel=0.08)


@pytest.mark.slow
def test_equal_members_are_seldom_found_to_differ():
    random = np.random.default_rng(1)
    studies = (replicate_means(random.normal(size=(60, 5)), range(60)) for _ in range(200))
    found = [above(range_interval(means, 60)) for means in studies]
    assert found.count(HOLDS) <= 20


def test_map_statistics_equal_those_worked_out_by_hand():
    ramp = np.arange(1.0, 5.0).reshape(2, 2)
    record = {
        "mean": np.full((2, 2), 0.3),
        "truth": np.array([[0.3, 0.3], [0.3, 0.9]]),
        "lower": np.full((2, 2), 0.2),
        "upper": np.full((2, 2), 0.4),
        "aleatoric": ramp**2,
        "epistemic": np.full((2, 2), 2.5),
        "member_variance": np.stack([ramp**2, (2 * ramp) ** 2, (5 - ramp) ** 2]),
        "sample_mse": np.zeros((3, 8)),
    }
    row = map_statistics([Prediction.from_record(record)], ["a"], domain=CHEST, eps=0.0).iloc[0]
    expected = [1 / 3, 0.25, 0.25]
    assert row[["resemblance", "epistemic_share", "raw_loss"]].tolist() == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("alike", [True, False])
def test_the_noise_of_few_draws_does_not_decide_whether_maps_resemble_each_other(alike):
    random, across = np.random.default_rng(3), np.linspace(0, 4 * np.pi, 64)
    phases = np.zeros(5) if alike else np.arange(5) * 1.2
    spreads = 0.02 + 0.006 * np.sin(across + phases[:, None, None]) * np.ones((64, 1))
    variances = (spreads[:, None] * random.normal(size=(5, 8, 64, 64))).var(axis=1)
    record = dict.fromkeys(["truth", "mean", "lower", "upper", "epistemic"], np.full((64, 64), 0.3))
    record |= {
        "aleatoric": variances.mean(axis=0),
        "member_variance": variances,
        "sample_mse": np.zeros((5, 8)),
    }
    resemblance = map_statistics([Prediction.from_record(record)], ["a"], domain=CHEST, eps=0.0)[
        "resemblance"
    ].item()
    assert resemblance > 0.9 if alike else resemblance < 0.5


@pytest.mark.parametrize("between", [0.0, 0.5])
def test_the_least_share_leaves_out_the_noise_of_few_draws(between):
    random = np.random.default_rng(0)
    centres = np.array([-between, between])[:, None, None, None]
    samples = 0.3 + 0.01 * (centres + random.normal(size=(2, 4, 128, 128)))
    reducer = SliceReducer(2, 4, eps=0.0, alpha=0.5, truth=np.full((128, 128), 0.3))
    for member, images in enumerate(samples):
        reducer.add(member, images)
    row = map_statistics(
        [reducer.result().with_extras({"truth": np.full((128, 128), 0.3)})], ["a"], domain=CHEST, eps=0.0
    ).iloc[0]
    predictive = between**2 + 7 / 8
    assert row["epistemic_share"] == pytest.approx((between**2 + 1 / 8) / predictive, abs=0.01)
    assert row["least_share"] == pytest.approx(between**2 / predictive, abs=0.01)


def test_a_share_that_noise_alone_lifts_above_a_half_contradicts_nothing():
    tables = tables_for(HOLDS)
    tables["maps"] = tables["maps"].assign(epistemic_share=0.52, least_share=0.47)
    assert judged(tables)["verdict"]["low_epistemic"] == UNKNOWN
