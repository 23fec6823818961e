"""Training that is stopped, breaks down or runs out of disk."""

import os
import resource
import signal

import pytest
import torch

from ctuq.domains.chest.chest import CHEST
from ctuq.errors import InputError
from ctuq.methods.building import load
from ctuq.methods.training.batches import Batches
from ctuq.methods.training.checkpoints import Checkpoint
from ctuq.methods.training.loop import Training
from ctuq.methods.training.validation import validate
from tests.methods.small import METHODS, model_of, slices
from tests.physics.scenes import scanner

STAGES = {"stage_steps": [4, 4, 4], "pool_slices": 4, "pool_steps": 5}
SHORT = {"fbpconvnet": {"steps": 12}, "dps": {"warm_steps": 5, "steps": 7, "batch_norm": True}}
SHORT |= {"crps": STAGES, "crps_shared": STAGES}


class Killed(BaseException):
    """Stands for SIGKILL: the loop gets no chance to save."""


def kill():
    raise Killed


def training(folder, method="fbpconvnet", key="key", seconds=0, events=None, mixed=False, **changes):
    """Return a training and the list of what it says. `events` maps a step to what happens before it."""
    model, said = model_of(method, **SHORT[method] | changes), []
    take_step = model.train_step

    def train_step(step):
        (events or {}).get(step.number, lambda: None)()
        return take_step(step)

    model.train_step = train_step
    run = Training(
        model,
        Batches(slices(), scanner(), seed=0),
        Checkpoint(folder / "checkpoint.pt", key),
        lambda: validate(model, slices()[:1], scanner(), CHEST),
        validations=3,
        checkpoint_seconds=seconds,
        mixed_precision=mixed,
        report=said.append,
    )
    return run, said


def finish(run):
    history = [{**row, "seconds": None} for row in run.run().history]
    return {name: tensor.numpy().tobytes() for name, tensor in run.model.state_dict().items()}, history


@pytest.mark.slow
@pytest.mark.parametrize("method", METHODS)
def test_a_killed_training_ends_with_the_same_bits_as_an_unbroken_one(method, tmp_path):
    unbroken = finish(training(tmp_path / "unbroken", method, seconds=3600)[0])
    for number in (3, 4, 6, 9):
        with pytest.raises(Killed):
            training(tmp_path, method, events={number: kill})[0].run()
    resumed, said = training(tmp_path, method)
    assert finish(resumed) == unbroken
    assert said[0] == "resumed from the checkpoint at step 9 of 12"
    assert [row["step"] for row in unbroken[1]] == [4, 8, 12]


def test_sigterm_saves_the_step_in_hand_and_exits(tmp_path):
    events = {6: lambda: os.kill(os.getpid(), signal.SIGTERM)}
    handler = signal.getsignal(signal.SIGTERM)
    with pytest.raises(SystemExit, match="143"):
        training(tmp_path, seconds=3600, events=events)[0].run()
    assert signal.getsignal(signal.SIGTERM) == handler
    assert load(tmp_path / "checkpoint.pt")["progress"]["steps"] == 7
    assert finish(training(tmp_path)[0]) == finish(training(tmp_path / "unbroken")[0])


def test_a_checkpoint_that_was_set_aside_comes_back_with_its_key(tmp_path):
    first = finish(training(tmp_path, key="old")[0])
    assert finish(training(tmp_path, key="new", learning_rate=1e-2)[0]) != first
    # With this rate, only the stored checkpoint can give the first weights.
    assert finish(training(tmp_path, key="old", learning_rate=1e-2)[0]) == first


def test_a_checkpoint_of_other_settings_data_or_code_is_not_resumed(tmp_path):
    training(tmp_path, key="old", learning_rate=1e-2)[0].run()
    assert finish(training(tmp_path, key="new")[0]) == finish(training(tmp_path / "fresh")[0])


def test_a_nan_loss_fails_at_once_names_the_step_and_keeps_the_last_good_checkpoint(tmp_path):
    events = {}
    run, _ = training(tmp_path, events=events)
    events[5] = lambda: torch.nn.init.constant_(run.model.network.last.bias, torch.nan)
    with pytest.raises(InputError, match="mse became nan at step 6 of 12"):
        run.run()
    kept = load(tmp_path / "checkpoint.pt")
    assert kept["progress"]["steps"] == 5
    assert all(tensor.isfinite().all() for tensor in kept["model"].values())


def test_a_full_disk_leaves_the_last_good_checkpoint(tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    events = {7: lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))}
    try:
        with pytest.raises(InputError, match="disk is full"):
            training(tmp_path, events=events)[0].run()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [path.name for path in tmp_path.iterdir()] == ["checkpoint.pt"]
    assert load(tmp_path / "checkpoint.pt")["progress"]["steps"] == 7
    assert finish(training(tmp_path)[0]) == finish(training(tmp_path / "unbroken")[0])


@pytest.mark.slow
@pytest.mark.parametrize("method", METHODS)
def test_mixed_precision_trains_float32_weights_to_nearly_the_same_quality(method, tmp_path):
    plain, mixed = (training(tmp_path / str(on), method, seconds=3600, mixed=on)[0] for on in (False, True))
    errors = [run.run().history[-1]["validation_rmse_hu"] for run in (plain, mixed)]
    assert errors[0] != errors[1]
    assert errors[1] == pytest.approx(errors[0], rel=0.1)
    assert {parameter.dtype for parameter in mixed.model.parameters()} == {torch.float32}


def test_each_epoch_serves_every_slice_once_in_a_new_order():
    batches = Batches(slices(), scanner(), seed=0)
    served = [float(image.sum()) for _ in range(3) for image in batches.take(4).truth]
    assert sorted(served[:6]) == sorted(served[6:])
    assert len(set(served)) == 6
    assert served[:6] != served[6:]


def test_prefetching_serves_the_same_slices_when_the_size_or_the_place_changes():
    plain, ahead = (Batches(slices(), scanner(), seed=0, prefetch=on) for on in (False, True))
    for count, jump in [(4, 0), (4, 0), (2, 0), (2, 3), (2, 0)]:
        plain.position += jump
        ahead.position += jump
        assert torch.equal(plain.take(count).sinogram, ahead.take(count).sinogram)
