"""No verdict turns on rounding: at ties, between equal members, or with the rows in another order."""

import numpy as np
import pandas as pd
import pytest

from ctuq.domains.chest.chest import CHEST
from ctuq.evaluation.coverage.shifts import assess_shifts, auroc
from ctuq.evaluation.quality.differences import differences
from ctuq.evaluation.quality.scores import score
from ctuq.io.tables import read_table, stack, write_csv
from ctuq.report.claims.verdicts import FAILS, HOLDS, UNKNOWN, above, at_least, at_most
from ctuq.uq.jackknife import Estimate
from tests.evaluation.simulation import EPS, draw_slice, reduced
from tests.evaluation.test_claims import LEANS, judged, tables_for

PATIENTS = list("aabcdeefgh")


def nudged(tables, seed, size):
    """Every number is off by a share of up to `size`, and the rows are shuffled."""
    random = np.random.default_rng(seed)

    def nudge(table):
        table = table.sample(frac=1, random_state=random).reset_index(drop=True)
        numbers = table.select_dtypes("float")
        lean = random.choice([-1, 1], numbers.shape[1]) if seed % 2 else random.uniform(-1, 1, numbers.shape)
        return table.assign(**numbers * (1 + size * lean))

    return {name: nudge(table) for name, table in tables.items()}


def scored(members):
    """The table `slices` of a sampler. `members` maps a slice's samples to those of the ensemble."""
    random = np.random.default_rng(0)
    records = [reduced(members(samples), truth) for samples, truth in (draw_slice(random) for _ in PATIENTS)]
    names = list(map(str, range(len(records[0].extras["member_mean"]))))
    return score(records, PATIENTS, names, domain=CHEST, eps=EPS)["slices"]


def with_slices(slices):
    others = {name: table for name, table in tables_for(HOLDS).items() if name in ("rcps", "losses", "maps")}
    return others | {"slices": slices, "differences": differences(slices, CHEST)}


@pytest.mark.parametrize("level", [0, 0.001, 0.1, 0.8, 1])
@pytest.mark.parametrize("error", [-1e-7, -2e-16, 0, 2e-16, 1e-7])
def test_an_end_that_touches_the_level_is_on_it(level, error):
    end = level * (1 + error) + 1e-17 * np.sign(error)
    ends = [(end, end, end), (level + 1, end, level + 2), (level - 1, level - 2, end)]
    assert [[check(Estimate(*one), level) for check in (above, at_least, at_most)] for one in ends] == [
        [FAILS, HOLDS, HOLDS],
        [UNKNOWN, HOLDS, UNKNOWN],
        [FAILS, UNKNOWN, HOLDS],
    ]


@pytest.mark.slow
@pytest.mark.parametrize("size", [0, 3e-16, 6e-8])
@pytest.mark.parametrize("seed", range(4))
def test_evidence_that_sits_on_each_threshold_is_a_tie(seed, size):
    tables = tables_for(HOLDS)
    tables["slices"] = tables["slices"].assign(ssim_pred=0.7, sum_variance=0.3)
    tables["maps"] = tables["maps"].assign(
        resemblance=0.8, epistemic_share=0.5, least_share=0.5, raw_loss=0.1
    )
    tables["losses"] = tables["losses"].assign(loss=0.1)
    tables["shift_scores"] = tables["shift_scores"].assign(score=0.3)
    found = judged(nudged(tables, seed, size))
    ties = ["sharpness", "seeds", "beats_fbpconvnet", "members_beat_fbpconvnet", "metal", "raw_quantiles"]
    assert set(found["verdict"][ties]) == {FAILS}
    assert set(found["verdict"][["resemblance", "low_epistemic", "rcps"]]) == {HOLDS}
    assert found["measured"]["detection"].startswith("AUROC: 0.5000")


def test_a_median_ratio_of_1_and_seeds_that_differ_by_the_threshold_are_ties():
    tables = tables_for(HOLDS)
    tables["shift"] = tables["shift"].assign(ratio=1 + 2e-16)
    for ssim in (0.3, 0.7, 0.9):
        tables["slices"] = tables["slices"].assign(
            ssim_pred=ssim + 0.001 * (tables["slices"]["member"] == "1")
        )
        assert set(judged(tables)["verdict"][["metal", "seeds"]]) == {FAILS}


@pytest.mark.parametrize("verdict", LEANS)
def test_the_order_of_the_rows_and_a_trip_through_csv_change_no_verdict(verdict, tmp_path):
    tables = tables_for(verdict)
    for name, table in nudged(tables, 0, 0).items():
        write_csv(table, tmp_path / name)
    again = judged({name: read_table(tmp_path / name) for name in tables})
    assert again["verdict"].to_dict() == judged(tables)["verdict"].to_dict()


def test_the_names_and_the_order_of_the_patients_change_no_difference(tmp_path):
    slices = stack({"dps": scored(lambda samples: samples)})
    renamed = slices.assign(patient=slices["patient"].map(lambda name: str(200 - ord(name))))
    write_csv(renamed.sort_values("slice", ascending=False, kind="stable"), tmp_path / "slices.csv")
    again = differences(read_table(tmp_path / "slices.csv"), CHEST)
    pd.testing.assert_frame_equal(again, differences(slices, CHEST), rtol=1e-8, atol=1e-13)


@pytest.mark.parametrize("members", [2, 3, 5])
def test_equal_members_tie_with_their_ensemble(members):
    tables = with_slices(stack({"dps": scored(lambda samples: samples[[0] * members])}))
    assert not tables["differences"][["difference", "low", "high"]].to_numpy().any()
    verdicts = judged(tables)["verdict"]
    assert set(verdicts[["ssim_pred", "nll", "crps", "cs", "is", "rmsce", "sharpness", "seeds"]]) == {FAILS}
    assert set(verdicts[["ssim_max", "ssim_min"]]) == {HOLDS}


@pytest.mark.parametrize("seed", range(2))
def test_equal_methods_have_no_difference(seed):
    slices = scored(lambda samples: samples).query("member == 'ensemble'")
    table = differences(stack({"one": slices, **nudged({"other": slices}, 2 * seed, 6e-8)}), CHEST)
    assert len(table) == 15
    assert not table[["difference", "low", "high"]].to_numpy().any()


def test_what_follows_from_the_definitions_holds_though_few_slices_show_it():
    verdicts = judged(with_slices(stack({"dps": scored(lambda samples: samples)})))["verdict"]
    assert set(verdicts[["ssim_max", "ssim_min"]]) == {HOLDS}


def test_members_that_differ_only_by_rounding_detect_nothing():
    random = np.random.default_rng(0)

    def records(gain):
        for samples, truth in (draw_slice(random) for _ in PATIENTS):
            first = gain * samples[0]
            yield reduced(np.stack([first, np.nextafter(first, 9)]), truth).with_extras(
                {"region": truth > 0.4}
            )

    clean, metal = list(records(1)), list(records(2))
    tables, _ = assess_shifts(
        clean, PATIENTS, clean, PATIENTS, {"metal": metal}, domain=CHEST, fit=None, false_alarm=0.2
    )
    row = tables["shift"].set_index("uncertainty").loc["epistemic"]
    assert np.isnan(row["ratio"])
    assert np.isnan(row["auroc"])
    assert auroc(np.array([0.1 + 0.2, 0.4]), np.array([0.3])) == 0.75
