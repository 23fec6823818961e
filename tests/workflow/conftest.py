"""One tiny finished study, made from a folder of scans, which the tests copy and then change."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import yaml

from ctuq.data.phantoms import write_phantoms
from ctuq.domains.chest.chest import CHEST
from tests.workflow.bench import TINY, Bench

SCANS = 'l\'hôpital {de} "Genève"'


def _bench(folder: Path) -> Bench:
    return Bench(folder, options=["--configfile", TINY, "--data", SCANS])


@pytest.fixture(scope="session")
def original(build_once) -> Bench:
    """Never to be changed. Its scans are the phantoms that a run without --data generates, and a bad file."""

    def build(folder: Path) -> None:
        wanted = yaml.safe_load(TINY.read_text())["data"]["phantoms"]
        write_phantoms(
            folder / SCANS,
            CHEST,
            patients=wanted["patients"],
            slices=lambda _: 1,
            size=wanted["size"],
            seed=0,
        )
        whole = (folder / SCANS / "phantom-0000" / "000.dcm").read_bytes()
        (folder / SCANS / "coupé.dcm").write_bytes(whole[:-500])
        (folder / "output.txt").write_text(_bench(folder).run().out)

    return _bench(build_once("tiny", build))


@pytest.fixture
def finished(original, tmp_path) -> Bench:
    """A copy of the finished study and its scans, in which every modification time is new."""
    shutil.copytree(original.folder, tmp_path / "copy", copy_function=shutil.copy)
    return replace(original, folder=tmp_path / "copy", options=[*original.options], variables={})


@pytest.fixture
def scans(finished) -> Path:
    return finished.folder / SCANS


@pytest.fixture
def empty(tmp_path) -> Bench:
    """No study yet, and no --data."""
    return Bench(tmp_path)
