"""Studies that earlier versions wrote still open. See store_study.py."""

import re
import shutil

import numpy as np
import pandas as pd
import pytest

import ctuq
from tests.workflow.bench import contents
from tests.workflow.store_study import STORED


@pytest.fixture(params=[1])
def stored(request):
    return STORED / f"format-{request.param}"


def test_its_figures_are_redrawn(stored, empty):
    shutil.copytree(stored / "study", empty.study)
    empty.options = []
    run = empty.run("figures")
    assert {"draw/metal-dps", "draw/risk", "report"} <= run.jobs
    ssim = pd.read_csv(stored / "study" / "tables" / "ssim.csv").query("method == 'fbp'")["ssim_pred"].item()
    assert f"{ssim:.4f}" in run.out
    assert contents(empty.study / "tables") == contents(stored / "study" / "tables")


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
