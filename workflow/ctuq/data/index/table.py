"""The columns of an index, and reading one. Steps that only need its rows import no reader of scans."""

from pathlib import Path

import pandas as pd

from ctuq.io.tables import read_table

OK = "ok"
# Slices that lie closer than this are at one position.
SAME_POSITION_MM = 0.005
PUBLIC_COLUMNS = ["patient", "series", "file", "z", "rows", "cols", "pixel_mm", "mean_hu", "status"]
COLUMNS = [*PUBLIC_COLUMNS, "frame", "digest", "data_file"]
# What patients and series are inferred from. Only the parts of an index hold these.
CLUES = ["grid", "study_uid", "reference_uid", "person", "acquisition", "moment"]
PART_COLUMNS = [*COLUMNS, "patient_from", "notice", *CLUES]

NUMBERS = {"z": "float64", "rows": "Int64", "cols": "Int64", "pixel_mm": "float64", "mean_hu": "float64"}
TYPES = dict.fromkeys(PART_COLUMNS, "str") | NUMBERS | {"frame": "int64"}


def read_index(path: Path) -> pd.DataFrame:
    return read_table(path, TYPES | {"split": "str"})
