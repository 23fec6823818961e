import io

import numpy as np
import pandas as pd
import pytest

from ctuq.domains.chest.chest import CHEST
from ctuq.errors import InputError
from ctuq.evaluation.quality.differences import differences
from ctuq.evaluation.quality.scores import score
from ctuq.models.prediction import Prediction
from ctuq.uq.jackknife import interval, replicate_means
from tests.evaluation.simulation import EPS, draw_slice, reduced


def answers(method, patients, values):
    columns = dict.fromkeys(["ssim_pred", "ssim_min", "ssim_max", "ssim_avg", "psnr"], values)
    return pd.DataFrame({"method": method, "member": "", "patient": patients, "mse": 1.0, **columns})


def test_differences_are_those_of_the_tables_also_after_a_trip_through_csv():
    random, patients = np.random.default_rng(0), ["a", "a", "a", "b", "c"]
    wide, narrow = ([reduced(*draw_slice(random, spread=s)) for _ in patients] for s in (0.01, 0.004))
    single = [Prediction.of_image(one.lower).with_extras({"truth": one.truth}) for one in wide]
    methods = {"fbp": single, "wide": wide, "narrow": narrow}
    scored = {
        name: score(records, patients, ["0", "1"], domain=CHEST, eps=EPS) for name, records in methods.items()
    }
    slices = pd.concat([tables["slices"].assign(method=name) for name, tables in scored.items()])

    def value(method, member, metric):
        tables = scored[method]
        table = tables["ssim"] if metric in tables["ssim"] else tables["calibration"].query("region == 'all'")
        return table.set_index("member").loc[member, metric]

    table = differences(pd.read_csv(io.StringIO(slices.to_csv())), CHEST)
    assert table.groupby(["first", "first_member", "second", "second_member"]).size().to_dict() == {
        ("wide", "ensemble", "fbp", ""): 6,
        ("narrow", "ensemble", "fbp", ""): 6,
        ("narrow", "ensemble", "wide", "ensemble"): 15,
        **{(name, "ensemble", name, member): 15 for name in ("wide", "narrow") for member in "01"},
    }
    for row in table.itertuples():
        first = value(row.first, row.first_member, row.metric)
        assert row.difference == pytest.approx(first - value(row.second, row.second_member, row.metric))


def test_the_interval_is_paired_and_counts_patients_not_slices():
    random, patients = np.random.default_rng(0), np.repeat(np.arange(100), 4)
    baseline, gains = random.normal(0, 50, 100), random.normal(1, 1, 100)
    slices = pd.concat(
        [answers("old", patients, baseline[patients]), answers("new", patients, (baseline + gains)[patients])]
    )
    row = differences(slices, CHEST).iloc[0]
    margin = 1.96 * gains.std() / 10
    assert row.low < gains.mean() - margin < gains.mean() + margin < row.high
    assert row.high - row.low == pytest.approx(2 * margin, rel=0.1)
    assert [row.difference, row.low, row.high] == pytest.approx(
        interval(replicate_means(gains, range(100)), 100)
    )
    assert row.n_patients == 100


def test_one_patient_gives_no_interval_and_one_method_no_rows():
    old, new = answers("old", ["a"], [0.5]), answers("new", ["a"], [0.75])
    row = differences(pd.concat([old, new]), CHEST).iloc[0]
    assert row.difference == 0.25
    assert np.isnan([row.low, row.high]).all()
    assert differences(old, CHEST).empty


def test_methods_scored_on_other_patients_are_refused():
    with pytest.raises(InputError, match="same slices"):
        differences(pd.concat([answers("old", ["a"], [0.5]), answers("new", ["b"], [0.5])]), CHEST)
