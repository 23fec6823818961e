"""A program written against a release keeps working. surface.py says how a release is recorded."""

import json
from pathlib import Path

import pytest

from ctuq.layout import PRESETS, TARGETS
from tests.promises.surface import surface

RELEASED = json.loads(Path(__file__).with_name("surface.json").read_text())


@pytest.fixture(scope="module")
def today(smoke_study, tmp_path_factory):
    return surface(smoke_study, tmp_path_factory.mktemp("surface"))


@pytest.mark.parametrize("group", RELEASED["names"])
def test_no_name_is_gone(today, group):
    assert set(today["names"][group]) >= set(RELEASED["names"][group])


@pytest.mark.parametrize("function", RELEASED["signatures"])
def test_every_call_still_binds_with_the_same_defaults(today, function):
    released, now = RELEASED["signatures"][function], today["signatures"][function]
    positional = [one for one in released if one[1].startswith("POSITIONAL")]
    assert now[: len(positional)] == positional
    assert [one for one in released if one not in now] == []
    assert [
        name for name, kind, default in now if [name, kind, default] not in released and default is None
    ] == []


def test_presets_and_targets_stay():
    assert set(PRESETS) >= {"smoke", "demo", "cpu", "paper", "htc", "compare"}
    assert set(TARGETS) >= {"all", "data", "train", "scores", "tables", "figures", "report"}
