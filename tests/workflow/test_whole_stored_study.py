"""A whole study of each released format does all that it did. store_study.py says what the archives hold."""

import json
import shutil
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import ctuq
from ctuq.methods.registry import METHODS
from ctuq.study.migrations.files import FORMAT
from ctuq.study.settings.layers import merge
from ctuq.study.settings.resolve import preset_layer
from tests.api.scenes import ctuq_command, with_most_lung
from tests.workflow.bench import CHECKOUT, Bench, contents
from tests.workflow.store_study import COMMAND, OTHER_VIEWS, SCAN, STORED

ARCHIVES = sorted(STORED.glob("*.tar.xz"))
ONE_IMAGE = ("fbp", "tv", "fbpconvnet")
# Running on in the present format is what all other tests of the workflow do.
earlier_formats = pytest.mark.parametrize(
    "stored",
    [path for path in ARCHIVES if path.name != f"format-{FORMAT}.tar.xz"],
    ids=lambda path: path.name,
    indirect=True,
)


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.name)
def stored(request, tmp_path, monkeypatch):
    """Runs the command that made the study."""
    shutil.unpack_archive(request.param, tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    search_path = {"PYTHONPATH": f"{CHECKOUT / 'workflow'}:{tmp_path}"}
    yield Bench(tmp_path, preset=COMMAND[1], options=COMMAND[2:4], name="study", variables=search_path)
    sys.modules.pop("diffusion", None)


def tables(folder):
    """Of a status, only the first word and the numbers are kept, since a release may reword it."""
    found = {path.name: pd.read_csv(path) for path in (folder / "tables").glob("*.csv")}
    if (rcps := found.get("rcps.csv")) is not None:
        rcps["status"] = rcps["status"].str.findall(r"^\w+|\d+").str.join(" ")
    return found


def rows_of_the_release(table, stored):
    """Without the methods, procedures and bounds that are newer than the `stored` table."""
    if "bound" not in table:
        return table
    known = [table[key].isin(stored[key]) for key in ("method", "procedure", "bound")]
    return table[np.all(known, axis=0)].reset_index(drop=True)


def check_maps(stored, folder, expected, left_out=(), without_lambda=()):
    methods = {path.stem.partition("-")[2] for path in (stored.folder / "maps").glob(f"{expected}-*")}
    sinogram = np.load(stored.study / "measurements" / "test-0.npy")["sinogram"][0]
    study = ctuq.load_study(stored.folder / folder)
    assert set(study.methods) == methods - set(left_out)
    for method in study.methods:
        done = study.reconstruct(sinogram, method=method)
        assert not any("void" in note for note in done.notes)
        scan = study.reconstruct(with_most_lung(stored.folder / "site"), method=method)
        # A method that gives one image has a λ only from a leaderboard or from `ctuq calibrate`.
        rules = stored.folder / (expected if folder == "pack" else folder) / "scores" / method / "rules.json"
        has_lambda = method not in ONE_IMAGE or (rules.exists() and method not in without_lambda)
        assert scan.summary["guaranteed"].item() == has_lambda
        with np.load(stored.folder / "maps" / f"{expected}-{method}.npz") as maps:
            for name in ["mean"] if method in without_lambda else maps:
                np.testing.assert_allclose(done.maps[name], maps[name], atol=0.1, err_msg=f"{method} {name}")


@pytest.mark.parametrize("folder", ["study", "calibrated"])
def test_its_pack_reconstructs_as_it_did(stored, folder):
    ctuq_command("pack", stored.folder / folder, "--out", stored.folder / "pack")
    check_maps(stored, "pack", folder, left_out=["diffusion"])  # the plug-in


@pytest.mark.parametrize("stored", ARCHIVES[1:], ids=lambda path: path.name, indirect=True)
def test_the_pack_that_its_release_made_opens_whole(stored):
    """Packs came with format 2. Format 3 added other acquisitions, and the λ of methods with one image."""
    version = json.loads((stored.study / "study.json").read_text())["format"]
    pack = ctuq.load_study(shutil.copy(STORED / f"format-{version}.ctuq", stored.folder / "pack"))
    check_maps(stored, "pack", "study", ["diffusion"], ONE_IMAGE if version == 2 else ())
    assert pack.tables.keys() >= {"ssim", "calibration", "rcps"}
    for name, table in pack.tables.items():
        built_in = ctuq.load_study(stored.study).tables[name].query("method != 'diffusion'")
        pd.testing.assert_frame_equal(table, built_in.reset_index(drop=True))
    if version > 2:
        done = pack.reconstruct(stored.folder / SCAN, scan={"views": OTHER_VIEWS})
        assert done.summary["guaranteed"].item()
        for name, values in np.load(stored.folder / "maps" / "other_views.npz").items():
            np.testing.assert_allclose(done.maps[name], values, atol=0.1, err_msg=name)


@pytest.mark.parametrize("folder", ["study", "calibrated"])
def test_every_method_reconstructs_as_it_did_and_nothing_is_written(stored, folder):
    before = contents(stored.folder / folder)
    check_maps(stored, folder, folder)
    assert ctuq.load_study(stored.folder / folder).tables.keys() == {
        name[:-4] for name in tables(stored.folder / folder)
    }
    assert contents(stored.folder / folder) == before


@pytest.mark.parametrize("folder", ["study", "calibrated"])
def test_it_is_recalibrated_as_it_was(stored, folder):
    """A second calibration takes the same path for every method, so one stands for all."""
    site, new = stored.folder / "site", stored.folder / "new"
    methods = [] if folder == "study" else ["--method=dps"]
    within = ctuq.load_study(stored.folder / "calibrated").settings["rcps"]["within"]
    ctuq_command(
        "calibrate", stored.folder / folder, "--data", site, "--within", within, "--out", new, *methods
    )
    now, then = (tables(one)["rcps.csv"] for one in (new, stored.folder / "calibrated"))
    left_out = set(then["method"]) - {"dps"} if methods else set()
    then = then[~then["method"].isin(left_out)].reset_index(drop=True)
    now = rows_of_the_release(now, then)
    columns = then.columns if folder == "study" else then.columns.drop("risk_of_old_rule")
    in_hu = columns.str.endswith("_hu")
    for part, rounding in [(columns[in_hu], 0.01), (columns[~in_hu], 1e-3)]:
        pd.testing.assert_frame_equal(now[part], then[part], rtol=2e-3, atol=rounding)
    check_maps(stored, "new", "calibrated", left_out - {*ONE_IMAGE}, left_out)


@earlier_formats
def test_it_is_redrawn(stored):
    before = contents(stored.study / "tables")
    figures = {f"draw/{path.stem}" for path in (stored.study / "figures").glob("*.png")}
    run = stored.run("figures")
    assert run.jobs >= figures | {"report"}
    ssim = tables(stored.study)["ssim.csv"].query("method == 'fbp'")["ssim_pred"].item()
    assert f"{ssim:.4f}" in run.out
    assert contents(stored.study / "tables") == before
    assert not (stored.study / "kept").exists()


def test_a_table_cut_short_is_named_even_without_the_receipts(stored):
    path = stored.study / "tables" / "rcps.csv"
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:-1]))
    assert "rcps.csv was cut short" in stored.refusal("figures")
    shutil.rmtree(stored.study / "receipts")
    assert "rcps.csv was cut short" in stored.refusal("figures")


@earlier_formats
def test_its_command_redoes_every_step_but_trains_only_what_has_changed(stored):
    due = stored.due("--set=methods.dps.learning_rate=0.1")
    assert {due[job] for job in ("index/0", "infer/dps-0", "calibrate/dps", "tabulate", "report")} == {"code"}
    # The other trainings wait to see whether their slices come out the same.
    assert (due["train/dps-0"], due["train/fbpconvnet-0"], due["train/diffusion-0"]) == (
        "settings",
        None,
        None,
    )


@earlier_formats
def test_its_models_outlast_the_rounding_of_todays_projector_but_no_other_noise(stored):
    models, path = contents(stored.study / "models/dps"), stored.study / "measurements" / "train-0.npy"
    trained_otherwise = {job for job, cause in stored.due("train").items() if cause and "crps" in job}
    before = np.load(path)["sinogram"]
    assert {job for job in stored.run("train").jobs if job.startswith("train")} <= trained_otherwise
    assert 0 < np.abs(np.load(path)["sinogram"] - before).max() < 1e-4
    assert contents(stored.study / "models/dps") == models
    stored.run("data", "--set=scan.snr_db=50.01")
    assert stored.due("train", "--set=scan.snr_db=50.01")["train/dps-0"] == "inputs"


@earlier_formats
def test_its_command_keeps_its_models_though_the_preset_and_all_versions_have_changed(stored, monkeypatch):
    changes = {"ensemble": {"seeds": [0, 1, 2]}, "methods": {"dps": {"learning_rate": 1e-3}}}
    preset = merge(preset_layer(COMMAND[1]), changes)
    monkeypatch.setattr("ctuq.pipeline.request.preset_layer", lambda _: preset)
    for name, spec in METHODS.items():
        monkeypatch.setitem(METHODS, name, replace(spec, version=1000))
    assert stored.due("train").items() >= {("train/dps-0", "settings"), ("train/fbpconvnet-0", "code")}

    models, before = contents(stored.study / "models"), tables(stored.study)
    stored.options = [*stored.options, "--set=comparison.toolbox_pixels=0"]  # seconds for each sampler
    run = stored.run("tables", "--accept-models")
    assert not [job for job in run.jobs if job.startswith("train")]
    assert contents(stored.study / "models") == models
    assert not (stored.study / "kept").exists()
    description = json.loads((stored.study / "study.json").read_text())
    built_in = {f"models/{path.parent.name}/{path.name}" for path in stored.study.glob("models/*/seed-*")}
    assert description["accepted_models"].keys() == {name for name in built_in if "diffusion" not in name}
    assert description["accepted_data"] == ["export", "extract", "generate", "index", "simulate", "split"]
    # Before format 3, the exact mean of deep_ensemble was taken for that of its draws.
    ssim = before["ssim.csv"]
    exact = ssim["method"] == "deep_ensemble"
    ssim.loc[exact, "spread_skill"] *= np.sqrt(ssim["collapse_ratio_ideal"] - 1)
    ssim.loc[exact, "collapse_ratio_ideal"] = 2
    for name in ("ssim.csv", "rcps.csv"):
        now = rows_of_the_release(tables(stored.study)[name], before[name])[before[name].columns]
        pd.testing.assert_frame_equal(now, before[name], rtol=2e-3, atol=5e-3)
    check_maps(stored, "study", "study")
    assert not stored.due("tables", "--accept-models")


@earlier_formats
def test_its_checkpoints_are_taken_up_and_temperature_and_data_jobs_retrain_nothing(stored):
    weights = stored.study / "models/crps/seed-0/weights.pt"
    before = weights.read_bytes()
    weights.unlink()
    changes = ["--set=methods.crps.temperature=0.5", "--set=compute.data_jobs=2"]
    stored.run("data", "--accept-models", *changes)
    run = stored.run("train", "--accept-models", *changes)
    assert [job for job in run.jobs if job.startswith("train")] == ["train/crps-0"]
    assert "train/crps-0: resumed from the checkpoint at step 40 of 40" in run.out
    assert weights.read_bytes() == before


def test_it_names_no_place(stored):
    for folder in ("study", "calibrated"):
        assert not [name for name, content in contents(stored.folder / folder).items() if b"/tmp/" in content]
