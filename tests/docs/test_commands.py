"""The manual's commands that need users' files or hours still parse, and their settings are valid."""

import re
import shlex
from argparse import Namespace

import numpy as np
import pytest

import ctuq
from ctuq.cli import run
from ctuq.cli.arguments import parse
from ctuq.pipeline.sweeps.grid import read_grid
from ctuq.study.settings.layers import from_mapping, from_pair
from ctuq.study.settings.resolve import resolve
from tests.docs.pages import DOCS, PAGES, blocks
from tests.workflow.rehearse_paper import SETTINGS


def ctuq_commands():
    for page in PAGES:
        for block in re.findall(r"(?ms)^```sh\n(.*?)^```$", page.read_text("utf-8")):
            for line in block.replace("\\\n", " ").splitlines():
                if re.match(r"ctuq |\./run(?! test| docs| benchmark)", line):
                    yield line.replace("./run", "ctuq run").partition("#")[0].strip()


@pytest.mark.parametrize("line", sorted(set(ctuq_commands())))
def test_a_command_is_understood(line, tmp_path, monkeypatch):
    name, arguments = parse(shlex.split(line)[1:])
    if name != "run":
        pairs = [*map(from_pair, getattr(arguments, "pairs", []))]
        for condition in read_grid(getattr(arguments, "over", [])):
            resolve("cpu", [*pairs, from_mapping(condition, tmp_path)])
        return
    for folder in ("docs", "results/reference"):
        (tmp_path / folder).parent.mkdir(exist_ok=True)
        (tmp_path / folder).symlink_to(DOCS.parent / folder)
    (tmp_path / "cluster.yaml").write_text(blocks("how-to/cluster.md", "yaml")[0])
    monkeypatch.chdir(tmp_path)
    checked = []

    def request(preset, default, _, layers, *__):
        return Namespace(settings=resolve(preset or default, layers), study=tmp_path)

    monkeypatch.setattr(run, "sweep", lambda command, grid: checked.extend(map(command.settings, grid)))
    monkeypatch.setattr(run, "make_request", request)
    monkeypatch.setattr(run, "launch", lambda request, *_: checked.append(request.settings))
    monkeypatch.setattr(run, "ablate", lambda *_: None)
    run.run(arguments)
    assert checked


def test_the_rehearsal_has_the_papers_networks_and_measurement(tmp_path):
    paper, rehearsal = resolve("paper"), resolve("paper", [from_mapping(SETTINGS, tmp_path)])
    assert (rehearsal.scan, rehearsal.data.size) == (paper.scan, paper.data.size)
    for method in ("fbpconvnet", "dps"):
        assert rehearsal.options(method)["widths"] == paper.options(method)["widths"]


@pytest.mark.slow
def test_the_sinogram_that_the_manual_saves_is_reconstructed_where_it_lies(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    angles = -3.0 * np.arange(60)
    geometry = ctuq.Geometry(256, 1.4, angles_degrees=angles, bins=725, bin_mm=0.7, centre_bin=369.5)
    rows, columns = np.indices((256, 256))
    water = np.hypot(rows - 100, columns - 150) < 60
    (block,) = blocks("how-to/sinograms.md", "python")
    exec(block, {"np": np, "sinogram": ctuq.Projector(geometry)(0.0192 * water)})
    (mean,) = ctuq.load_study("chest").reconstruct("patient.npz", method="fbp").maps["mean"]
    assert ((mean > -500) == water).mean() > 0.99


@pytest.mark.slow
def test_the_readmes_notebook_gives_intervals_that_hold():
    geometry = ctuq.Geometry(size=256, pixel_mm=1.4, angles_degrees=range(0, 180, 5))
    radius = np.hypot(*np.indices((256, 256)) - 127.5)
    truth = 0.02 * (radius < np.random.default_rng(0).uniform(80, 120, (41, 1, 1)))
    y = ctuq.Projector(geometry)(truth)
    names = {"y": y[1:], "truth": truth[1:], "patients": range(40), "new_y": y[:1]}
    exec(*blocks("../README.md", "python"), names)
    maps = names["mine"].reconstruct(y[:1]).maps
    assert ((truth[0] < maps["lower"]) | (truth[0] > maps["upper"])).mean() < 0.1
