"""The Python interface neither changes torch's global state nor depends on it."""

import copy
import json
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from operator import delitem, iadd, ior, setitem

import numpy as np
import pytest
import torch
import yaml

import ctuq
from ctuq.methods.sampler import Sampler
from ctuq.physics.projector import Projector
from tests.api.scenes import measured

BACKENDS = torch.backends
PRECISIONS = [
    BACKENDS,
    BACKENDS.cudnn.conv,
    BACKENDS.cuda.matmul,
    BACKENDS.mkldnn.conv,
    BACKENDS.mkldnn.matmul,
]


@contextmanager
def changed(change, value, default):
    change(value)
    try:
        yield
    finally:
        change(default)


def flag(owner, name, value):
    return changed(lambda one: setattr(owner, name, one), value, getattr(owner, name))


@contextmanager
def medium_precision():
    with changed(torch.set_float32_matmul_precision, "medium", "highest"):
        yield
    BACKENDS.cuda.matmul.fp32_precision = BACKENDS.mkldnn.matmul.fp32_precision = "none"


HABITS = {
    "float64": lambda: changed(torch.set_default_dtype, torch.float64, torch.float32),
    "bfloat16": lambda: changed(torch.set_default_dtype, torch.bfloat16, torch.float32),
    "ieee convolutions": lambda: flag(BACKENDS.cudnn.conv, "fp32_precision", "ieee"),
    "medium precision": medium_precision,
    "autocast": lambda: torch.autocast("cpu", torch.bfloat16),
    "inference mode": torch.inference_mode,
    "default device": lambda: changed(torch.set_default_device, "meta", None),
    "deterministic": lambda: changed(torch.use_deterministic_algorithms, True, False),
    "flushing": lambda: changed(torch.set_flush_denormal, True, False),
    "three threads": lambda: changed(torch.set_num_threads, 3, 1),
}


def process_state():
    """What any thread sees."""
    return (
        torch.get_rng_state().numpy().tobytes(),
        id(np.random.get_bit_generator()),
        torch.get_num_threads(),
        torch.get_default_dtype(),
        [one.fp32_precision for one in PRECISIONS],
        (BACKENDS.cudnn.enabled, BACKENDS.cudnn.benchmark, torch.are_deterministic_algorithms_enabled()),
    )


def thread_state():
    modes = torch.is_autocast_enabled("cpu"), torch.is_inference_mode_enabled(), torch.is_grad_enabled()
    return process_state(), modes, sys.float_info.min / 2, repr(torch.ones(1))


def in_a_new_thread(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


@cache
def usual_maps(study, method):
    return study.reconstruct(measured(study.path)["sinogram"][0], method=method).maps


@pytest.mark.slow
@pytest.mark.parametrize("habit", HABITS)
def test_a_callers_habit_changes_no_map_and_is_kept(study, habit):
    expected, seen = usual_maps(study, "crps"), []
    with HABITS[habit]():
        before = thread_state()
        done = ctuq.load_study(study.path).reconstruct(
            measured(study.path)["sinogram"][0],
            method="crps",
            progress=lambda *_: seen.append(thread_state()),
        )
        assert [*seen, thread_state()] == [before, before]
    # A processor that has bfloat16 multiplies in float64 instead, which rounds otherwise.
    tolerance = 0.05 if habit == "medium precision" else 0
    for name, values in expected.items():
        np.testing.assert_allclose(done.maps[name], values, rtol=0, atol=tolerance, err_msg=name)


@pytest.mark.slow
def test_samples_and_measures_of_a_scan_are_the_same_under_all_habits_at_once(study):
    scan, mask = next((study.path / "data/phantoms").glob("*/000.dcm")), np.zeros((1, 64, 64), int)
    mask[0, 20:30, 20:30] = 1
    samples, regions = study.sample(scan, "dps"), study.measure(scan, mask, "dps")
    with ExitStack() as stack:
        for habit in HABITS.keys() - {"bfloat16", "medium precision"}:
            stack.enter_context(HABITS[habit]())
        np.testing.assert_array_equal(ctuq.load_study(study.path).sample(scan, "dps"), samples)
        assert study.measure(scan, mask, "dps").equals(regions)


def test_another_thread_sees_no_change_while_networks_are_built_probed_and_sampled(study, monkeypatch):
    seen, counts = [], []

    def watch(owner, name):
        plain = getattr(owner, name)

        def watched(*arguments, **options):
            seen.append(in_a_new_thread(process_state))
            counts.append((name, torch.get_num_threads()))
            return plain(*arguments, **options)

        monkeypatch.setattr(owner, name, watched)

    for place in [(Sampler, "load_state_dict"), (Sampler, "sample"), (Projector, "backproject_distinct")]:
        watch(*place)
    with HABITS["three threads"](), medium_precision():
        before = in_a_new_thread(process_state)
        ctuq.load_study(study.path).reconstruct(measured(study.path)["sinogram"][0], method="crps")
        assert all(state == before for state in [*seen, in_a_new_thread(process_state)])
    assert {name for name, _ in counts} == {"load_state_dict", "sample", "backproject_distinct"}
    assert {count for name, count in counts if name == "sample"} == {1}


EDITS = {
    "a key": lambda study: setitem(study.settings, "seed", 1),
    "a nested key": lambda study: setitem(study.settings["rcps"], "epsilon", 0.2),
    "an attribute": lambda study: setattr(study.settings["rcps"], "epsilon", 0.2),
    "update": lambda study: study.settings["methods"]["crps"].update(temperature=2),
    "union": lambda study: ior(study.settings["scan"], {"views": 9}),
    "deletion": lambda study: delitem(study.settings, "scan"),
    "a list's item": lambda study: setitem(study.settings["ensemble"]["seeds"], 0, 7),
    "append": lambda study: study.settings["ensemble"]["seeds"].append(7),
    "addition": lambda study: iadd(study.settings["ensemble"]["seeds"], [7]),
    "all": lambda study: setattr(study, "settings", {}),
}


@pytest.mark.parametrize("edit", EDITS)
def test_a_change_of_the_settings_is_refused_with_what_to_do_instead(study, edit):
    with pytest.raises(TypeError, match="ctuq run --set"):
        EDITS[edit](study)


def test_the_settings_read_as_plain_data_and_their_copies_can_be_edited(study):
    plain = json.loads(json.dumps(study.settings))
    assert plain["rcps"] == json.loads((study.path / "study.json").read_text())["settings"]["rcps"]
    assert (study.settings, repr(study.settings)) == (plain, repr(plain))
    assert yaml.safe_dump(study.settings) == yaml.dump(study.settings) == yaml.safe_dump(plain)
    for own in (copy.deepcopy(study.settings), pickle.loads(pickle.dumps(study.settings))):
        own["ensemble"]["seeds"].append(7)
        assert own != study.settings == plain
