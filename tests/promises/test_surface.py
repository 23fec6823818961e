"""A program that follows the last release's user docs keeps working. released.yaml lists what they show."""

import inspect
import io
import json
import re
from contextlib import redirect_stdout, suppress
from operator import attrgetter
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import yaml

import ctuq
from ctuq.cli.main import main
from ctuq.layout import PRESETS, TARGETS
from ctuq.methods.training.batches import Batches
from tests.api.shapes import WATER_PER_MM, pairs
from tests.methods.small import slices
from tests.physics.scenes import scanner

RELEASED = yaml.safe_load(Path(__file__).with_name("released.yaml").read_text())


def printed(*words):
    out = io.TextIOWrapper(io.BytesIO(), "utf-8")
    with redirect_stdout(out), suppress(SystemExit):
        main([str(word) for word in words])
    out.seek(0)
    return out.read()


def missing(section, entry, found):
    return set(RELEASED[section][entry].split()) - set(found)


@pytest.fixture(scope="module")
def today(smoke_study, tmp_path_factory):
    """Use the package as the docs do. Return the exports, the objects that they give, and a `folder`."""
    folder, random = tmp_path_factory.mktemp("surface"), np.random.default_rng(0)
    (folder / "study").symlink_to(smoke_study)
    study, scan = ctuq.load_study(smoke_study), next(smoke_study.glob("data/phantoms/*/*.dcm"))
    mask = np.zeros((1, *[study.settings["data"]["size"]] * 2), int)
    mask[0, 28:31, 18:21] = 1
    study.reconstruct(scan, folder / "reconstruct", mask=mask)
    (folder / "inspect.csv").write_text(printed("inspect", scan, "--csv"))
    truth = random.uniform(size=(70, 16, 16))
    samples = truth[:, None, None] + 0.01 * random.normal(size=(70, 2, 10, 16, 16))
    np.savez(folder / "samples.npz", samples=samples, truth=truth)
    printed("score", folder / "samples.npz", "--out", folder / "score", "--no-figures")
    geometry, few = ctuq.Geometry(32, 11, range(0, 180, 10)), {"bound": "crc", "epsilon": 0.3}
    y, hu = pairs(geometry, range(4))
    attenuation = WATER_PER_MM * (1 + hu / 1000)
    recalibrated = study.calibrate(y, hu, geometry=geometry, method="fbp", procedure="additive", **few)
    recalibrated.save(folder / "calibrate")
    files = pd.read_csv(smoke_study / "data/slices.csv").query("split == 'test'")["file"]
    unseen, views = [smoke_study / "data/phantoms" / file for file in files], [{"views": 36}, {"views": 72}]
    step = ctuq.Step(0, 1, Batches(slices(), scanner(), seed=0), {})
    return SimpleNamespace(
        **{name: getattr(ctuq, name) for name in ctuq.__all__},
        ctuq=ctuq,
        folder=folder,
        study=study,
        chest=ctuq.load_study("chest"),
        general=ctuq.load_study("general"),
        result=study.reconstruct(scan),
        reconstruct_json=json.loads((folder / "reconstruct/reconstruct.json").read_bytes()),
        recalibrated=recalibrated,
        evaluation=study.evaluate(unseen, scan=views, method="crps", out=folder / "evaluate"),
        geometry=geometry,
        A=ctuq.Projector(geometry),
        conformal=ctuq.conformalize(lambda y, A: A.fbp(y), y, attenuation, geometry=geometry, **few),
        parts=ctuq.decompose(samples[0]),
        scores=ctuq.calibration_metrics(truth[0], truth[1] + 0.1, truth[2]),
        fit=ctuq.calibrate_rcps(truth - 0.1, truth + 0.1, truth),
        step=step,
        batch=step.slices.take(1),
        measurement=step.slices.take(1).measurement(),
    )


@pytest.mark.parametrize("function", RELEASED["arguments"])
def test_arguments_keep_their_place_and_default_and_new_ones_are_optional(today, function):
    released = inspect.signature(eval(f"lambda {RELEASED['arguments'][function]}: None")).parameters
    now = inspect.signature(attrgetter(function)(today)).parameters
    positional = [name for name, one in released.items() if one.kind != one.KEYWORD_ONLY]
    assert list(now)[: len(positional)] == positional
    assert [name for name in positional if now[name].kind != released[name].kind] == []
    assert {name: now[name].default for name in released} == {n: one.default for n, one in released.items()}
    assert [name for name, one in now.items() if name not in released and one.default is one.empty] == []


@pytest.mark.parametrize("owner", RELEASED["attributes"])
def test_attributes_stay(today, owner):
    assert not missing("attributes", owner, dir(attrgetter(owner)(today)))


@pytest.mark.parametrize("owner", RELEASED["keys"])
def test_keys_stay(today, owner):
    assert not missing("keys", owner, attrgetter(owner)(today))


@pytest.mark.parametrize("command", RELEASED["commands"])
def test_flags_and_their_choices_stay(command):
    text = printed(command, "--help")
    choices = ",".join(re.findall(r"\{([\w,]+)\}", text)).split(",")
    assert not missing("commands", command, [*re.findall(r"--[\w-]+", text), *choices])


@pytest.mark.parametrize("section", RELEASED["settings"])
def test_settings_stay(today, section):
    keys = pd.json_normalize(today.study.settings).columns
    prefix = f"{section}." if section else ""
    assert not missing(
        "settings", section, [key.removeprefix(prefix) for key in keys if key.startswith(prefix)]
    )


@pytest.mark.parametrize("file", RELEASED["columns"])
def test_columns_stay(today, file):
    assert not missing("columns", file, pd.read_csv(today.folder / file, nrows=0))


def test_presets_and_targets_stay():
    assert set(PRESETS) >= {"smoke", "demo", "cpu", "paper", "htc", "compare", "general"}
    assert set(TARGETS) >= {"all", "data", "train", "scores", "tables", "figures", "report"}
