"""Fixtures that tests of every part share."""

import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def test_data() -> Path:
    """The folder with the real scans (chest-ct, odd, luna16), which are not part of the repository."""
    if named := os.environ.get("CTUQ_TEST_DATA"):
        if not (Path(named) / "chest-ct").is_dir():
            pytest.fail(f"CTUQ_TEST_DATA is {named}, which holds no chest-ct folder.")
        return Path(named).resolve()
    beside = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not (beside / "chest-ct").is_dir():
        pytest.skip("needs real scans: set CTUQ_TEST_DATA to the folder that holds chest-ct, odd and luna16")
    return beside
