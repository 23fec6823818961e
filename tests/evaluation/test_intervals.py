import json

import numpy as np
import pytest

from ctuq.domains.chest.chest import CHEST
from ctuq.errors import InputError
from ctuq.evaluation.coverage.tally import assess
from ctuq.models.calibration import fitting
from ctuq.models.calibration.calibration import Calibration
from ctuq.models.calibration.procedures import PROCEDURES
from ctuq.uq.bounds import shuffled, upper_bounds
from ctuq.uq.rcps import calibrate_rcps
from ctuq.uq.stretch import missed
from tests.evaluation.simulation import AIR, BONE, LUNG, anatomy, calibrate, chosen_fit, gaussian_record

IMAGE = anatomy(16)
LEVELS = {"epsilon": 0.1, "delta": 0.05, "bound": "wsr"}


def cohort(count, image=IMAGE, seed=0):
    """A sampler that is too sure where its spread is small, and too unsure where it is large."""
    random = np.random.default_rng(seed)
    spreads = random.choice([0.001, 0.004, 0.016], (count, *image.shape))
    truths = image + 0.08 * np.sqrt(spreads) * random.standard_normal(spreads.shape)
    records = [gaussian_record(image, *pair) for pair in zip(spreads, truths, strict=True)]
    return records, [f"patient {number}" for number in range(count)]


@pytest.fixture(scope="module")
def fitted():
    stored = json.dumps(calibrate(*cohort(100), **LEVELS, blocks=2).to_json(), allow_nan=False)
    return Calibration.from_json(json.loads(stored))


@pytest.fixture(scope="module")
def tables(fitted):
    return assess(fitted, *cohort(30, seed=1), CHEST)


def test_the_additive_rule_is_the_public_function(fitted):
    records, names = cohort(100)
    arrays = [np.stack([getattr(record, key) for record in records]) for key in ("lower", "upper", "truth")]
    assert chosen_fit(fitted, "additive").lambdas == [calibrate_rcps(*arrays, groups=names).lam]


@pytest.mark.parametrize(
    ("procedure", "group", "pixels", "guarantees"),
    [("tissue", 2, IMAGE == BONE, 3), ("entrywise", 1, np.kron([[0, 1], [0, 0]], np.ones((8, 8))) > 0, 4)],
)
def test_a_groups_own_lambda_is_set_at_its_share_of_delta(fitted, procedure, group, pixels, guarantees):
    records, names = cohort(100)
    arrays = [
        np.stack([(getattr(record, key) / record.std())[pixels] for record in records])
        for key in ("lower", "upper", "truth")
    ]
    expected = calibrate_rcps(*arrays, delta=0.05 / guarantees, groups=names).lam
    assert chosen_fit(fitted, procedure).lambdas[group] == pytest.approx(expected)


def test_krcps_is_certified_only_on_patients_that_did_not_shape_it(fitted):
    records, names = cohort(100)
    rule = chosen_fit(fitted, "krcps")
    owned = dict(zip(names, records, strict=True))
    shaping = shuffled(names, 0, "allocation")[:10]
    losses = [
        missed(*rule.interval(owned[name], CHEST), owned[name].truth).mean()
        for name in shuffled(names, 0)
        if name not in shaping
    ]
    assert rule.n_units == 90
    assert 0.0999 < upper_bounds(np.array(losses), 0.05, "wsr") <= 0.1


@pytest.mark.parametrize("procedure", PROCEDURES)
def test_the_table_describes_the_applied_intervals_patient_by_patient(fitted, procedure):
    records, _ = cohort(4, seed=1)
    weights = np.array([1, 1, 1, 3]) / 6
    table = assess(fitted, records, ["a", "a", "a", "b"], CHEST)["rcps"]
    row = table[table["chosen"]].set_index("procedure").loc[procedure]
    low, high = np.stack(
        [chosen_fit(fitted, procedure).interval(record, CHEST) for record in records], axis=1
    )
    truth, lower, upper = (
        np.stack([getattr(one, key) for one in records]) for key in ("truth", "lower", "upper")
    )
    misses, widths = (truth < low) | (truth > high), 4000 * (high - low)

    def mean(values, at=IMAGE > 0):
        return weights @ values[:, at].mean(axis=1)

    blocks = np.kron(np.arange(4).reshape(2, 2), np.ones((8, 8)))
    expected = {
        "test_risk": mean(misses),
        "test_risk_before": mean((truth < lower) | (truth > upper)),
        "mean_width_hu": mean(widths),
        "body_width_hu": mean(widths, IMAGE != AIR),
        "miss_lung": mean(misses, IMAGE == LUNG),
        "miss_bone": mean(misses, IMAGE == BONE),
        "miss_worst_block": max(mean(misses, blocks == block) for block in range(4)),
    }
    assert row[list(expected)].to_dict() == pytest.approx(expected)


def test_every_feasible_rule_repairs_the_coverage(tables):
    rows = tables["rcps"].query("status == 'ok' and bound != 'crc'")
    assert len(rows) == 2 * len(PROCEDURES)
    assert rows["test_risk"].max() < 0.1 < rows["test_risk_before"].min()


def test_crc_has_a_narrower_row_for_every_procedure_and_no_delta(tables):
    crc, wsr = (tables["rcps"].query("bound == @bound").set_index("procedure") for bound in ("crc", "wsr"))
    assert list(crc.index) == list(PROCEDURES)
    assert crc["delta"].isna().all()
    assert (wsr["delta"] == 0.05).all()
    assert (crc["mean_width_hu"] < wsr["mean_width_hu"]).all()
    assert crc["test_risk"].tolist() == pytest.approx([0.09] * len(PROCEDURES), abs=0.01)


def test_crc_sets_a_tissues_lambda_on_the_patients_who_have_it():
    records = cohort(12)[0] + cohort(8, np.minimum(IMAGE, 0.26))[0]
    levels = LEVELS | {"bound": "crc", "procedures": ["tissue"]}
    fit = chosen_fit(calibrate(records, [*map(str, range(20))], domain=CHEST, **levels), "tissue")
    misses = np.array([missed(*fit.interval(one, CHEST), one.truth) for one in records])
    # Of 12 × 8 pixels of bone, 8 × (0.1 × 13 − 1) may be missed, and of 20 × 32 of lung, 32 × (0.1 × 21 − 1).
    assert (misses[:12, IMAGE == BONE].sum(), misses[:, IMAGE == LUNG].sum()) == (2, 35)


def test_krcps_is_narrower_than_one_lambda_when_the_spread_is_misshapen(tables):
    widths = tables["rcps"].query("chosen").set_index("procedure")["mean_width_hu"]
    assert widths["krcps"] < 0.9 * min(widths["scaled"], widths["additive"])


def test_the_other_tables_agree_with_the_summary(tables):
    row = tables["rcps"].query("chosen and procedure == 'additive'").iloc[0]
    mine = "procedure == 'additive' and bound == 'wsr'"
    curve = tables["risk_curves"].query("procedure == 'additive'").set_index("lambda")
    assert tables["losses"].query(mine)["loss"].mean() == pytest.approx(row.test_risk)
    assert tables["blocks"].query(mine)["miss_rate"].mean() == pytest.approx(row.test_risk)
    assert curve["test_risk"][[0.0, row["lambda"]]].tolist() == pytest.approx(
        [row.test_risk_before, row.test_risk]
    )
    assert (curve["wsr"] <= 0.1).tolist() == (curve.index >= row["lambda"]).tolist()
    assert row.lambda_hu == pytest.approx(4000 * row["lambda"])


@pytest.mark.parametrize("procedure", PROCEDURES)
def test_an_infeasible_rule_states_the_least_number_of_patients_that_will_do(procedure):
    def fit(count):
        return calibrate(*cohort(count), domain=CHEST, **LEVELS, procedures=[procedure], blocks=2)

    row = assess(fit(1), *cohort(2), CHEST)["rcps"].query("chosen").iloc[0]
    assert row.status == f"infeasible: needs at least {row.n_needed} calibration patients, has 1"
    assert np.isnan([row["lambda"], row.test_risk]).all()
    assert chosen_fit(fit(row.n_needed - 1), procedure) is None
    assert chosen_fit(fit(row.n_needed), procedure).status == "ok"


def test_a_tissue_that_no_patient_has_is_named():
    fit = calibrate(*cohort(40, np.minimum(IMAGE, 0.26)), domain=CHEST, **LEVELS, procedures=["tissue"])
    assert fit.fits[-1].status.endswith("patients with bone, has 0")


def test_intervals_stay_within_the_limits_and_need_no_truth(fitted):
    record = gaussian_record(np.linspace(-0.1, 1.1, 256).reshape(16, 16), 0.01, None)
    low, high = chosen_fit(fitted, "krcps").interval(record, CHEST)
    assert (low.min(), high.max()) == (0, 1)
    assert (low <= high).all()


def test_thinned_scores_give_a_lambda_that_is_barely_larger(fitted, monkeypatch):
    monkeypatch.setattr(fitting, "_SCORES_IN_MEMORY", 100 * 256 // 8)
    thinned = calibrate(*cohort(100), domain=CHEST, **LEVELS, procedures=["scaled"])
    (exact,), (rounded,) = (chosen_fit(fit, "scaled").lambdas for fit in (fitted, thinned))
    assert exact < rounded < 1.2 * exact


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"procedures": ["pixelwise"]}, "one or more of"),
        ({"blocks": 17}, "image's side"),
        ({"groups": 0}, "at least 1"),
        ({"limits": (0.0, 0.3)}, "Clip the truth"),
    ],
)
def test_wrong_settings_are_named(settings, cause):
    with pytest.raises(InputError, match=cause):
        calibrate(*cohort(2), domain=CHEST, **LEVELS, **settings)
