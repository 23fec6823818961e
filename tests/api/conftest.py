import shutil
from pathlib import Path

import pytest

import ctuq
from ctuq.data.index.table import read_index
from tests.api.scenes import copy_study, with_most_lung


@pytest.fixture(scope="session")
def study(smoke_study):
    return ctuq.load_study(smoke_study)


@pytest.fixture
def copied(smoke_study, tmp_path) -> Path:
    return copy_study(smoke_study, tmp_path / "a copy")


@pytest.fixture(scope="session")
def scans_of(smoke_study, tmp_path_factory):
    """`scans_of(*splits)` is a new folder with the study's own files of those splits."""
    slices = read_index(smoke_study / "data" / "slices.csv")

    def gather(*splits: str) -> Path:
        folder = tmp_path_factory.mktemp("scans")
        for file in slices.loc[slices["split"].isin(splits), "file"]:
            (folder / file).parent.mkdir(exist_ok=True)
            shutil.copyfile(smoke_study / "data" / "phantoms" / file, folder / file)
        return folder

    return gather


@pytest.fixture(scope="session")
def few_patients(scans_of) -> Path:
    """Nine calibration patients, who are just enough for conformal risk control."""
    folder = scans_of("calibration")
    for patient in sorted(folder.iterdir())[9:]:
        shutil.rmtree(patient)
    return folder


@pytest.fixture(scope="session")
def chest_slice(scans_of) -> Path:
    return with_most_lung(scans_of("test"))
