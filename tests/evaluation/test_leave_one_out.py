import numpy as np
import pandas as pd
import pytest

from ctuq.domains.chest.chest import CHEST
from ctuq.domains.disc.disc import DISC
from ctuq.errors import InputError
from ctuq.evaluation.coverage.tally import assess, assess_left_out
from ctuq.models.calibration.fitting import RiskControl
from tests.evaluation.simulation import BONE, calibrate, gaussian_record
from tests.evaluation.test_intervals import IMAGE, cohort

LEVELS = {"epsilon": 0.1, "delta": 0.05, "bound": "crc", "blocks": 2, "groups": 2}
# Two of the twelve patients have a second slice.
RECORDS, NAMES = cohort(14)[0], [f"p{number % 12}" for number in range(14)]


@pytest.fixture(scope="module")
def tables():
    return assess_left_out(RECORDS, NAMES, RiskControl(procedure="scaled", **LEVELS), CHEST, seed=3)


def test_the_additive_losses_are_those_of_trying_every_lambda(tables):
    scores = [np.maximum(one.lower - one.truth, one.truth - one.upper) for one in RECORDS]
    own = [np.concatenate(scores[number::12], axis=None) for number in range(12)]
    lams = np.sort(np.concatenate(own))
    losses = np.array([(unit > lams[:, None]).mean(axis=1) for unit in own])
    first = [np.argmax((np.delete(losses, out, 0).sum(axis=0) + 1) / 12 <= 0.1) for out in range(12)]
    expected = losses[range(12), first]
    row = tables["rcps"].query("chosen and procedure == 'additive'").iloc[0]
    assert tables["losses"].query("procedure == 'additive'")["loss"].tolist() == pytest.approx(expected)
    assert [row.n_units, row["lambda"], row.test_risk] == pytest.approx(
        [11, lams[first].mean(), expected.mean()]
    )


@pytest.mark.slow
def test_every_table_is_the_mean_of_the_turns_with_a_test_sets_columns(tables):
    turns = []
    for name in dict.fromkeys(NAMES):
        inside, outside = ([k for k in range(14) if (NAMES[k] == name) == out] for out in (False, True))
        kept, names = [RECORDS[k] for k in inside], [NAMES[k] for k in inside]
        fitted = calibrate(kept, names, domain=CHEST, seed=3, **LEVELS)
        turns.append(assess(fitted, [RECORDS[k] for k in outside], [name] * len(outside), CHEST))
    assert {name: list(table) for name, table in tables.items()} == {
        name: list(table) for name, table in turns[0].items()
    }
    for name, keys in {"rcps": [], "losses": ["patient"], "blocks": ["row", "column"]}.items():
        ours, theirs = (
            table.drop(columns="miss_worst_block", errors="ignore")
            .groupby(["procedure", "bound", *keys])
            .mean(numeric_only=True)
            for table in (tables[name], pd.concat(turn[name] for turn in turns))
        )
        pd.testing.assert_frame_equal(ours, theirs)
    assert set(tables["rcps"].query("status == 'ok'")["bound"]) == {"crc"}


def test_the_curves_are_of_all_patients_and_have_no_test_risk(tables):
    curve = tables["risk_curves"].query("procedure == 'additive'").set_index("lambda")
    raw = tables["rcps"]["test_risk_before"][0]
    assert curve.loc[0.0, ["calibration_risk", "crc"]].tolist() == pytest.approx([raw, (12 * raw + 1) / 13])
    assert tables["risk_curves"]["test_risk"].isna().all()


def test_a_fit_that_is_infeasible_in_one_turn_is_infeasible():
    records = cohort(9)[0] + cohort(2, np.where(IMAGE == BONE, 0.26, IMAGE))[0]
    found = assess_left_out(records, list("abcdefghijk"), RiskControl(procedures=["tissue"], **LEVELS), CHEST)
    row = found["rcps"].query("chosen").iloc[0]
    assert row.status == "infeasible: needs at least 9 calibration patients with bone, has 8"
    assert np.isnan(row.test_risk)
    assert found["losses"].empty


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_the_mean_loss_of_those_left_out_is_at_most_epsilon_in_every_draw(seed):
    """No turn's λ is below the one at which the mean loss of all is ε, so every draw must pass."""
    random, mean = np.random.default_rng(seed), np.full((8, 8), 0.5)
    errors = 0.01 * random.lognormal(0, 0.5, (14, 1, 1)) * random.standard_normal((14, 8, 8))
    records = [gaussian_record(mean, 0.002, mean + error) for error in errors]
    found = assess_left_out(
        records, list(map(str, range(14))), RiskControl(procedures=["scaled"], **LEVELS), DISC
    )["rcps"]
    assert 0.02 < found.query("chosen")["test_risk"].item() <= 0.1
    assert found["status"][0] == "infeasible: needs at least 150 calibration discs, has 13"


def test_one_patient_cannot_be_left_out():
    with pytest.raises(InputError, match="at least two"):
        assess_left_out(RECORDS[:2], ["a", "a"], RiskControl(**LEVELS), CHEST)
