"""The guarantee outlives an edit that changes no result, and is void after one that does."""

import html
import json
import shutil
import sys

import pytest
import torch.nn.functional as F

import ctuq
from ctuq.methods.crps.cascade import Head
from ctuq.methods.sampler import Sampler
from ctuq.models.calibration.procedures import IntervalFit
from ctuq.physics import projector
from tests.api.scenes import codes, ctuq_command, edit_json, python, refusal, with_most_lung
from tests.conftest import SOURCES
from tests.workflow.store_study import STORED


@pytest.fixture
def told(tmp_path, capsys):
    """`told(study, method, source)` reconstructs a slice, and gives all that the user reads about it."""

    def reconstruct(study, method, source):
        out = tmp_path / "out"
        capsys.readouterr()
        ctuq_command("reconstruct", study, source, "--out", out, "--method", method)
        manifest = json.loads((out / "reconstruct.json").read_text())
        texts = capsys.readouterr().out, html.unescape((out / "viewer.html").read_text())
        return manifest["void"], [*texts, " ".join(manifest["notes"])]

    return reconstruct


def assert_holds(told):
    void, texts = told
    assert void is None
    for text in texts:
        assert "95% confidence" in text
        assert "is void" not in text
        assert "has changed" not in text


def assert_void(told, cause):
    void, texts = told
    assert cause in void
    for text in texts:
        assert "The guarantee is void" in text
        assert cause in text
        assert "confidence" not in text


@pytest.mark.slow
def test_edited_source_files_that_give_the_same_results_get_no_notice(study, chest_slice, tmp_path):
    shutil.copytree(SOURCES / "ctuq", tmp_path / "ctuq")
    for file in (tmp_path / "ctuq").glob("[emp]*/**/*.py"):
        file.write_text(file.read_text() + "\n\ndef _unused():\n    return 1\n")
    code = """
import ctuq, sys
assert ctuq.__file__.startswith(sys.argv[1])
print(*ctuq.load_study(sys.argv[2]).reconstruct(sys.argv[3]).notes, sep="\\n")
"""
    run = python(code, tmp_path, study.path, chest_slice, sources=tmp_path)
    assert run.stdout.splitlines() == study.reconstruct(chest_slice).notes, run.stderr
    assert "95% confidence" in run.stdout


def cooler(patch):
    latent = Head.latent
    patch.setattr(Head, "latent", lambda self, prepared, noise, _=1.0: latent(self, prepared, noise, 0.8))


def blurred(patch):
    sample = Sampler.sample

    def blur(*arguments):
        images = sample(*arguments)
        return 0.9 * images + 0.1 * F.avg_pool2d(images, 3, stride=1, padding=1)

    patch.setattr(Sampler, "sample", blur)


def softer_filter(patch):
    ramp = projector.ramp_filter
    patch.setattr(projector, "ramp_filter", lambda rays: F.avg_pool1d(ramp(rays), 3, stride=1, padding=1))


def narrower_rule(patch):
    interval = IntervalFit.interval

    def narrower(*arguments):
        lower, upper = interval(*arguments)
        return lower + 0.05 * (upper - lower), upper

    patch.setattr(IntervalFit, "interval", narrower)


@pytest.mark.slow
@pytest.mark.parametrize("change", [cooler, blurred, softer_filter, narrower_rule])
def test_a_change_of_behaviour_voids_the_guarantee(smoke_study, chest_slice, told, monkeypatch, change):
    change(monkeypatch)
    assert_void(told(smoke_study, "crps", chest_slice), "other results on a stored test image")


@pytest.mark.slow
def test_calibrate_sets_the_guarantee_anew_for_the_changed_behaviour(
    study, few_patients, chest_slice, told, tmp_path
):
    source, new = chest_slice, tmp_path / "new"
    with pytest.MonkeyPatch.context() as patch:
        blurred(patch)
        assert_void(told(study.path, "dps", source), "other results")
        ctuq_command(
            "calibrate", study.path, "--data", few_patients, "--out", new, "--method=dps", "--epsilon=0.4"
        )
        assert_holds(told(new, "dps", source))
    assert_void(told(new, "dps", source), "other results")
    assert_holds(told(study.path, "dps", source))


def test_a_temperature_edited_in_the_study_is_refused(study, copied, tmp_path):
    edit_json(copied / "study.json", lambda one: one["settings"]["methods"]["crps"].update(temperature=0.5))
    source = study.path / "measurements/test-0.npy"
    assert "temperature=0.5" in refusal("reconstruct", copied, source, "--out", tmp_path / "out")


class Plugin:
    """The stored study of format 1, with its diffusion sampler, to be edited and calibrated."""

    def __init__(self, folder, told):
        self.folder, self.study, self._told = folder, folder / "study", told

    def edit(self, old, new):
        path = self.folder / "diffusion.py"
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))
        sys.modules.pop("diffusion", None)

    def read_bias_from(self, path):
        path.write_text("0")
        self.edit("(fbp + ", f"(fbp + float(__import__('pathlib').Path({str(path)!r}).read_text()) + ")

    def calibrate(self):
        old, self.study = self.study, self.study.with_name(f"{self.study.name}+")
        ctuq_command(
            "calibrate", old, "--data", self.folder / "site", "--out", self.study, "--method=diffusion"
        )

    def told(self):
        return self._told(self.study, "diffusion", with_most_lung(self.folder / "site"))


@pytest.fixture
def plugin(tmp_path, told, monkeypatch):
    shutil.unpack_archive(STORED / "format-1.tar.xz", tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    sys.modules.pop("diffusion", None)
    yield Plugin(tmp_path, told)
    sys.modules.pop("diffusion", None)


@pytest.mark.slow
def test_a_plugin_is_judged_by_what_it_does_with_a_file_that_it_has_not_declared(plugin, tmp_path):
    plugin.calibrate()
    plugin.read_bias_from(tmp_path / "bias.txt")
    assert_holds(plugin.told())
    (tmp_path / "bias.txt").write_text("0.005")
    assert_void(plugin.told(), "a file that it reads")


@pytest.mark.slow
def test_any_change_of_a_tracked_file_voids_the_guarantee_until_calibrate_has_run(plugin, tmp_path):
    (table := tmp_path / "table.txt").write_text("1")
    edit_json(
        plugin.study / "study.json",
        lambda one: one["settings"]["methods"]["diffusion"].update(tracked_files=[str(table)]),
    )
    plugin.calibrate()
    assert_holds(plugin.told())
    table.write_text("22")
    assert_void(plugin.told(), "its tracked files have changed")
    plugin.calibrate()
    assert_holds(plugin.told())
    table.unlink()
    with pytest.raises(SystemExit, match=r"tracked_files names .*table.txt, which does not exist"):
        plugin.told()


@pytest.mark.slow
def test_a_plugin_that_draws_from_numpys_global_stream_keeps_its_guarantee(plugin):
    plugin.edit("(fbp + ", "(fbp + 0.01 * __import__('numpy').random.randn() + ")
    plugin.calibrate()
    assert_holds(plugin.told())


@pytest.mark.slow
@pytest.mark.parametrize(("start", "code"), [("(fbp + ", ""), ("(0 + fbp + ", "changed")])
def test_without_a_probe_any_change_of_a_plugins_code_voids_the_guarantee(plugin, start, code):
    plugin.edit("(fbp + ", start)
    result = ctuq.load_study(plugin.study).reconstruct(
        with_most_lung(plugin.folder / "site"), method="diffusion"
    )
    assert codes(result) == [code]
    assert ("its code has changed" in result.notes[0]) == bool(code)


SHRINKING = """
from pathlib import Path
import ctuq

class Shrinking(ctuq.Untrained, ctuq.ImageMethod):
    def reconstruct(self, measurement):
        return float(Path(__file__).with_name("factor.txt").read_text()) * measurement.fbp
"""


@pytest.mark.slow
def test_a_plugin_that_gives_one_image_is_calibrated_and_then_watched(
    copied, few_patients, chest_slice, tmp_path
):
    (tmp_path / "shrinking.py").write_text(SHRINKING)
    (tmp_path / "factor.txt").write_text("0.95")

    def with_plugin(study):
        own = {"sampler": f"{tmp_path}/shrinking.py:Shrinking", "gives": "image", "learns": False}
        study["settings"]["methods"]["own"] = own | {"enabled": True}
        study["settings"]["comparison"]["leaderboard"] = False

    edit_json(copied / "study.json", with_plugin)
    shutil.copyfile(copied / "receipts/infer/fbp-0.json", copied / "receipts/infer/own-0.json")
    study = ctuq.load_study(copied)
    assert codes(study.reconstruct(chest_slice, method="own")) == ["no intervals"]
    mine = study.calibrate(few_patients, method="own", bound="crc", procedure="scaled")
    studies = mine, mine.save(tmp_path / "saved")
    for one in studies:
        result = one.reconstruct(chest_slice)
        assert (codes(result), list(result.maps)) == ([""], ["mean", "lower", "upper"])
    (tmp_path / "factor.txt").write_text("0.9")
    assert [codes(one.reconstruct(chest_slice)) for one in studies] == [["changed"]] * 2
    with pytest.raises(ValueError, match="not the method that was calibrated"):
        mine.save(tmp_path / "again")
