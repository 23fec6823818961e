import pandas as pd
import pytest

from ctuq.data.index.indexing import index_files
from ctuq.data.scans.slices import read_slices
from ctuq.domains.chest.chest import CHEST


@pytest.fixture(scope="session")
def real_slices(test_data):
    """The middle slice of each training patient, at 128 × 128."""
    root = test_data / "chest-ct"
    rows = pd.read_csv(root / "slices.csv").merge(pd.read_csv(root / "splits.csv")).query("split == 'train'")
    files = [group.file.iloc[len(group) // 2] for _, group in rows.groupby("patient")]
    return list(read_slices(root, index_files(root, files, CHEST), 128, CHEST))
