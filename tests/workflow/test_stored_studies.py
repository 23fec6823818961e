"""Studies that earlier versions wrote still open. See store_study.py."""

import re
import shutil

import numpy as np
import pytest

import ctuq
from tests.workflow.bench import contents
from tests.workflow.store_study import STORED


@pytest.fixture(params=[1])
def stored(request):
    return STORED / f"format-{request.param}"


def test_its_figures_would_be_redrawn(stored, empty):
    """test_whole_stored_study.py draws those of this format."""
    shutil.copytree(stored / "study", empty.study)
    empty.options = []
    due = empty.due("figures")
    assert {"draw/metal-dps", "draw/risk", "report"} <= due.keys()
    assert {job.partition("/")[0] for job in due} == {"draw", "report"}


def test_it_reconstructs_as_it_did(stored):
    study = ctuq.load_study(stored / "study")
    assert study.methods == ["fbp", "fbpconvnet", "dps", "crps"]
    assert set(study.tables["ssim"]["method"]) == set(study.methods)
    with np.load(stored / "reconstructed.npz") as expected:
        maps = {
            method: study.reconstruct(expected["sinogram"], method=method).maps for method in study.methods
        }
        for key in set(expected) - {"sinogram"}:
            method, name = key.split("-", 1)
            np.testing.assert_allclose(maps[method][name], expected[key], atol=0.1, err_msg=key)


def test_it_is_small_and_names_no_place(stored):
    files = contents(stored)
    assert sum(map(len, files.values())) < 700_000
    for name, content in files.items():
        if name.endswith((".json", ".csv")):
            assert not re.search(rb'(^|[",\s])/\w+/', content), name
