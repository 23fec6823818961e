"""`ctuq run --over`."""

import psutil
import pytest

from ctuq.cli import run
from ctuq.io.tables import read_table, select
from ctuq.pipeline.request import Request
from ctuq.pipeline.sweeps import conditions
from ctuq.pipeline.sweeps import sweep as sweeps
from ctuq.pipeline.sweeps.grid import folder_name, read_grid
from ctuq.study.settings.resolve import resolve
from tests.api.scenes import ctuq_command, refusal
from tests.workflow.bench import contents, survivors


def logs(study):
    return {path: path.stat().st_mtime_ns for path in study.glob("conditions/*/logs/**/*.log")}


def test_conditions_share_their_work_and_a_later_value_runs_only_what_is_new(finished):
    own = contents(finished.study / "tables")
    first = finished.run("tables", "--over", "rcps.epsilon=[0.1, 0.3]")
    assert "rcps.epsilon=0.1 (tables, 1 of 2): 0 trainings" in first.out
    assert "rcps.epsilon=0.3 (tables, 2 of 2): 0 trainings" in first.out
    sweep = read_table(finished.study / "tables/sweep.csv")
    assert sweep.columns[:2].tolist() == ["rcps.epsilon", "method"]
    strict, loose = select(sweep, method="dps").to_dict("records")
    (alone,) = select(read_table(finished.study / "tables/rcps.csv"), chosen=True).to_dict("records")
    assert strict["mean_width_hu"] == alone["mean_width_hu"] > loose["mean_width_hu"]
    assert strict["ssim_pred"] == loose["ssim_pred"]
    assert own.items() <= contents(finished.study / "tables").items()
    assert (finished.study / "figures/sweep.pdf").is_file()

    before = logs(finished.study)
    finished.run("tables", "--over", "rcps.epsilon=[0.3, 0.2, 0.1]")
    assert before.items() < logs(finished.study).items()
    widths = select(read_table(finished.study / "tables/sweep.csv"), method="dps")["mean_width_hu"]
    assert widths.iloc[0] == loose["mean_width_hu"] < widths.iloc[1] < widths.iloc[2]


def test_other_views_train_again_on_the_same_slices(finished):
    said = finished.run(
        "tables", "--over", "scan.views=[8, 16]", "--set=methods.fbpconvnet.enabled=false"
    ).out
    few, usual = (finished.study / f"conditions/scan.views-{views}" for views in (8, 16))
    assert "scan.views=8 (tables, 1 of 2): 1 training" in said
    assert contents(few / "data/images") == contents(usual / "data/images")
    assert contents(usual / "models/dps") == contents(finished.study / "models/dps")
    ssim = select(read_table(finished.study / "tables/sweep.csv"), method="fbp")["ssim_pred"]
    assert ssim.iloc[0] < ssim.iloc[1]


def test_a_killed_sweep_stops_its_studies_with_a_checkpoint(finished):
    held = finished.trap("dps/seed-0/checkpoint.pt", passes=1)
    settings = "--set=compute.checkpoint_minutes=0", "--set=methods.fbpconvnet.enabled=false"
    with finished.start("train", "--over", "ensemble.samples=[20]", *settings, "--set=seed=1") as started:
        started.wait_until(held.exists)
        family = psutil.Process(started.process.pid).children(recursive=True)
        started.process.kill()
        assert not survivors(family)
        started.finish()
    (log,) = finished.study.glob("conditions/*/logs/train/dps-0.log")
    assert "stopped at step 2 of" in log.read_text()


def test_a_condition_that_is_only_redrawn_is_not_asked_for_its_data(tmp_path, monkeypatch):
    rounds = []
    monkeypatch.setattr(conditions, "_run_round", lambda own, targets, *_: rounds.append((*targets, *own)))
    new = Request(preset="smoke", study=tmp_path, settings=resolve("smoke"), slurm=True)
    both = {"new": new, "finished": new.model_copy(update={"redraw": True})}
    conditions.run_conditions(both, ["report"], [], tmp_path)
    assert rounds == [("data", "new"), ("report", "new", "finished")]


def test_a_repeated_option_makes_a_grid_whose_folders_keep_their_names():
    grid = read_grid(["scan.views=[18, 36]", "scan.snr_db=[40, 50.5]"])
    assert [tuple(one.values()) for one in grid] == [(18, 40), (18, 50.5), (36, 40), (36, 50.5)]
    assert folder_name(grid[1]) == folder_name(dict(reversed(grid[1].items())))
    names = [folder_name({"data.path": path}) for path in ("../a b", "../A b", "x" * 500)]
    assert len(set(names)) == 3
    assert all("/" not in name and len(name) < 100 for name in names)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ([f"scan.views={[*range(1, 14)]}", "seed=[1,2,3,4,5]"], "13 × 5 = 65 conditions"),
        (["scan.views=18"], "takes KEY=[A,B]"),
        (["scan.views=[]"], "takes KEY=[A,B]"),
        (["scan.veiws=[18]"], "scan.views"),
        (["scan.views=[18, -1]"], "With scan.views=-1"),
        (["scan.snr_db=[40, 40.0]"], "scan.snr_db=40 twice"),
        (["seed=[1]", "seed=[2]"], "names seed twice"),
    ],
)
def test_a_bad_grid_is_refused_before_any_work(tmp_path, options, cause):
    assert cause in refusal(
        "run", "smoke", f"--out={tmp_path / 'out'}", *(f"--over={one}" for one in options)
    )
    assert not (tmp_path / "out").exists()


def test_the_ablation_changes_one_part_of_the_studys_first_member_at_a_time(tmp_path, monkeypatch):
    """The studies themselves run as a sweep's do."""
    planned = []
    monkeypatch.setattr(run, "launch", lambda *_: False)
    monkeypatch.setattr(sweeps, "announce", lambda conditions, _: planned.extend(conditions.values()))
    ctuq_command("run", "compare", "--dry-run", "--set=data.source=phantoms", f"--out={tmp_path / 'out'}")
    whole, *others = (one.settings for one in planned)
    assert (list(whole.specs), whole.ensemble.seeds) == (["fbp", "crps"], [0])
    assert whole.options("crps") == resolve("compare").options("crps") | {"temperature": 1}
    changed = [
        {key for key, value in one.options("crps").items() if value != whole.options("crps")[key]}
        for one in others
    ]
    assert changed == [
        {"iterations", "robust", "last_move"},
        {"gradient_input"},
        *({key} for key in ("last_move", "robust", "varied_texture", "region_weight")),
    ]
