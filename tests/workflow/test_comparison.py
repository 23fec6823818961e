"""A study with methods of every kind, built in and plugged in, trained and not."""

import json

import numpy as np
import pytest

import ctuq
from ctuq.errors import InputError
from ctuq.io.records import Records
from ctuq.io.tables import read_table, select
from ctuq.pipeline.trial import rehearse
from ctuq.report.results import Results
from ctuq.study.settings.layers import from_file, from_pair
from ctuq.study.settings.resolve import resolve
from tests.docs.pages import DOCS
from tests.workflow.bench import TINY, Bench

KINDS = DOCS / "examples/kinds.yaml"
SMALL = {"enabled": True, "widths": [8], "steps": 20, "batch_size": 4, "crop": 16}
METHODS = {"tv": {"enabled": True, "iterations": 50}, "deep_ensemble": SMALL}
METHODS |= {name: {"enabled": False} for name in ("fbpconvnet", "dps")}
IMAGES, INTERVALS, SAMPLERS = {"fbp", "tv", "blur"}, {"range"}, {"deep_ensemble", "jitter"}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    options = ["--configfile", TINY, "--configfile", KINDS, f"--set=methods={json.dumps(METHODS)}"]
    options += ["--set=comparison={leaderboard: true, toolbox_pixels: 2000}", "--set=shift.kinds=[metal]"]
    options += ["--set=scan.snr_db=30"]  # with less noise, such small images need no penalty at all
    options += ["--set=rcps.epsilon=0.3"]
    bench = Bench(tmp_path_factory.mktemp("kinds"), options=options)
    bench.run("tables")
    return bench.study


def table(study, name, **where):
    return select(read_table(study / f"tables/{name}.csv"), **where)


def test_each_kind_enters_the_tables_that_apply_to_it(study):
    everything = IMAGES | INTERVALS | SAMPLERS
    expected = dict.fromkeys(["ssim", "rcps", "leaderboard"], everything) | {"shift": INTERVALS | SAMPLERS}
    expected |= dict.fromkeys(["calibration", "toolbox", "recalibration"], SAMPLERS)
    assert {name: set(table(study, name)["method"]) for name in expected} == expected
    assert {path.name for path in (study / "models").iterdir()} == {"tv", "deep_ensemble"}


def test_one_image_gets_intervals_of_constant_width(study):
    (rule,) = table(study, "rcps", method="blur", chosen=True).to_dict("records")
    reach, records = rule["lambda"], Records(sorted(study.glob("predictions/blur/test-*.npy")))
    missed = np.mean([np.abs(one["mean"] - one["truth"]) > reach for one in records])
    assert rule["test_risk"] == pytest.approx(missed, abs=1e-3)
    assert 0 < missed < 0.3


def test_the_leaderboard_repeats_the_tables_with_intervals_around_them(study):
    board, results = table(study, "leaderboard").set_index("method"), Results(study)
    assert board["ssim_pred"].is_monotonic_decreasing
    expected = results.guaranteed.set_index("method")[["test_risk", "mean_width_hu"]]
    expected["ssim_pred"] = results.answers["ssim_pred"]
    expected["body_mace"] = table(study, "calibration", member="ensemble", region="body").set_index("method")[
        "mace"
    ]
    np.testing.assert_allclose(board[expected.columns], expected.loc[board.index], rtol=1e-5)
    assert set(board["metal_auroc"].dropna().index) == INTERVALS | SAMPLERS


def test_tv_runs_with_the_weight_that_validated_best(study):
    tries = read_table(study / "models/tv/seed-0/history.csv")
    assert len(tries) >= 3
    assert tries["validation_ssim"].idxmax() == len(tries) - 1
    assert tries["weight"].min() < tries["weight"].iloc[-1] < tries["weight"].max()


@pytest.mark.parametrize("method", ["tv", "range"])
def test_each_kind_reconstructs_a_scan_with_intervals(study, method):
    found = ctuq.load_study(study).reconstruct(study / "data/phantoms/phantom-0000", method=method).maps
    assert found.keys() & {"mean", "lower", "upper", "epistemic"} == {"mean", "lower", "upper"}


@pytest.mark.parametrize(("method", "can_flag"), [("deep_ensemble", False), ("range", True)])
def test_a_sampler_of_one_member_says_that_it_cannot_flag(study, method, can_flag):
    done = ctuq.load_study(study).reconstruct(study / "data/phantoms/phantom-0000", method=method)
    assert done.summary["flagged"].notna().tolist() == [can_flag]
    assert any("No slice can be flagged" in note for note in done.notes) != can_flag


@pytest.mark.parametrize(
    ("method", "change", "cure"),
    [("blur", "gives=samples", "gives=image"), ("range", "learns=true", "learns=false")],
)
def test_settings_that_misstate_a_plugins_kind_are_refused(method, change, cure):
    layers = [from_file(KINDS), from_pair(f"methods.{method}.{change}"), from_pair("data.size=32")]
    with pytest.raises(InputError, match=f"Set methods.{method}.{cure}"):
        rehearse(method, resolve("smoke", layers).model_dump(mode="json"))
