"""Figures come from a small part of the study, and never start a download or a training."""

import shutil
import zipfile

import pytest

from tests.api.scenes import edit_json
from tests.workflow.bench import CHECKOUT, TINY, contents


@pytest.fixture
def part(original, empty):
    """What a user copies from the cluster, on a machine that has neither the scans nor the settings."""
    for name in ("tables", "summary"):
        shutil.copytree(original.study / name, empty.study / name)
    shutil.copy(original.study / "study.json", empty.study)
    empty.options = []
    return empty


def test_a_partial_copy_gives_the_same_figures(part, original):
    run = part.run("figures")
    assert {job.split("/")[0] for job in run.jobs} == {"draw", "report"}
    assert contents(part.study / "figures") == contents(original.study / "figures")
    assert run.out.endswith(f"Report: {part.study / 'report.html'}\n")
    assert not {"data", "models", "downloads"} & {path.name for path in part.folder.rglob("*")}


def test_what_is_missing_or_set_otherwise_is_named(part):
    assert "was made with" in part.refusal("figures", "--set", "rcps.epsilon=0.2")
    (part.study / "summary" / "examples.npz").unlink()
    assert "lacks summary/examples.npz" in part.refusal("figures")
    shutil.rmtree(part.study / "summary")
    for target in ("figures", "report"):
        assert "lacks summary." in part.refusal(target)
    assert not part.logs()


def test_snakemakes_own_report_holds_the_tables_and_figures(finished):
    assert not finished.run("--", "--report", finished.folder / "snakemake.zip").jobs
    with zipfile.ZipFile(finished.folder / "snakemake.zip") as archive:
        names = {name.rpartition("/")[2] for name in archive.namelist()}
    assert {"report.html", "ssim.csv", "risk.png"} <= names


def test_other_settings_scans_or_splits_are_never_answered_with_the_old_numbers(finished, scans):
    example = ("--configfile", CHECKOUT / "docs/examples/diffusion.yaml")
    assert "was made with no method diffusion" in finished.refusal("figures", *example)
    assert "Training: 1 × diffusion" in finished.run("report", "--dry-run", *example).out
    assert "compute.mixed_precision=false" in finished.refusal(
        "figures", "--set=compute.mixed_precision=true"
    )

    shutil.copy(finished.study / "data" / "slices.csv", finished.folder / "splits.csv")
    assert "other files than data.splits" in finished.refusal("figures", "--splits", "splits.csv")

    # Scans are judged by their content, not by their place.
    moved = scans.rename(finished.folder / "moved")
    assert "Redrawing" in finished.run("figures", "--dry-run", "--data", moved).out
    moved.rename(scans)
    shutil.rmtree(scans / "phantom-0000")
    assert "other files than data.path" in finished.refusal("figures")

    finished.preset = "demo"
    assert "made with the preset smoke, not demo" in finished.refusal("figures")


@pytest.mark.parametrize(
    "name", ["tables/rcps.csv", "summary/losses.csv", "summary/examples.npz", "summary/facts.json"]
)
def test_a_file_that_was_cut_short_is_named_and_not_drawn(part, name):
    whole = (part.study / name).read_bytes()
    (part.study / name).write_bytes(whole[: whole.rindex(b"\n", 0, -2) + 1])
    assert f"{name} was cut short or edited" in part.refusal("report")


def test_splits_that_only_a_stopped_run_has_used_are_not_those_of_the_tables(finished):
    table = (finished.study / "data" / "slices.csv").read_text().replace(",test\n", ",calibration\n", 1)
    (finished.folder / "splits.csv").write_text(table)
    finished.run("data", "--splits", "splits.csv", "--", "--until", "split_patients")
    assert "other files than" in finished.refusal("figures", "--splits", "splits.csv")


def test_a_setting_that_was_taken_out_or_edited_in_study_json_is_noticed(part):
    (part.folder / "fewer.yaml").write_text(TINY.read_text().replace("scan: {views: 16}\n", ""))
    assert "scan.views=16, not 72" in part.refusal("figures", "--configfile", "fewer.yaml")
    path = part.study / "study.json"
    path.write_text(path.read_text().replace('"epsilon": 0.1', '"epsilon": 0.01'))
    assert "study.json was cut short or edited" in part.refusal("figures")


def test_the_files_of_a_plugin_that_is_switched_off_do_not_stop_a_redraw(finished):
    off = {"sampler": "lab.nets:Mine", "enabled": False}
    edit_json(finished.study / "study.json", lambda study: study["settings"]["methods"].update(mine=off))
    assert "draw/risk" in finished.due("figures", f"--set=methods.mine={off}")
