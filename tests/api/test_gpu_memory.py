"""`reconstruct` and `calibrate` on a stand-in for a GPU that is too small."""

import pytest
import torch

import ctuq
from ctuq.errors import InputError
from ctuq.methods.sampler import Sampler
from tests.api.scenes import edit_json, measured, refusal


@pytest.fixture
def _room_for_two_draws(monkeypatch):
    sample = Sampler.sample

    def limited(model, condition, index, latents):
        if len(latents) > 2:
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return sample(model, condition, index, latents)

    monkeypatch.setattr(Sampler, "sample", limited)


@pytest.mark.slow
@pytest.mark.usefixtures("_room_for_two_draws")
def test_both_commands_name_a_setting_that_helps(study, copied, scans_of, tmp_path):
    scans = scans_of("calibration", "test")
    for words in (["reconstruct", copied, scans], ["calibrate", copied, "--data", scans]):
        message = refusal(*words, "--out", tmp_path / words[0])
        assert "The GPU ran out of memory. Lower compute.batch_draws" in message
        assert str(copied / "study.json") in message

    # A study that required a GPU is applied without one.
    change = {"batch_draws": 2, "require_gpu": True}
    edit_json(copied / "study.json", lambda study: study["settings"]["compute"].update(change))
    assert len(ctuq.load_study(copied).reconstruct(measured(study.path)["sinogram"][0]).summary) == 1


def test_weights_that_do_not_fit_on_the_gpu_are_not_called_damaged(study, monkeypatch):
    def load(*_, **__):
        raise torch.OutOfMemoryError("CUDA out of memory.")

    monkeypatch.setattr(torch, "load", load)
    with pytest.raises(InputError, match=r"^The GPU ran out of memory"):
        ctuq.load_study(study.path).reconstruct(measured(study.path)["sinogram"][0])


def test_a_callers_cudnn_setting_is_kept(study, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", False)
    ctuq.load_study(study.path).reconstruct(measured(study.path)["sinogram"][0])
    assert not torch.backends.cudnn.benchmark
