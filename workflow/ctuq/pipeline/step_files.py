"""The inputs and outputs that the steps of the evaluation share. Their paths are FOLDER/METHOD/…."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ctuq.data.index.table import read_index
from ctuq.domains.choice import domain_of
from ctuq.io.storage import atomic, read_json
from ctuq.io.tables import read_table, write_table
from ctuq.models.calibration.calibration import Calibration
from ctuq.models.prediction import Predictions, read_predictions
from ctuq.pipeline.steps.job import Job


def by_method(job: Job, name: str) -> dict[str, list[Path]]:
    """Group the paths of the input `name` by their method."""
    groups: dict[str, list[Path]] = {}
    for path in job.inputs[name]:
        groups.setdefault(path.parts[1], []).append(path)
    return groups


def predictions(job: Job, name: str) -> dict[str, Predictions]:
    return {method: read_predictions(paths) for method, paths in by_method(job, name).items()}


def patients(job: Job, split: str = "test") -> list[str]:
    """Return the patient of each of the split's slices."""
    return read_index(job.input(f"{split}_slices"))["patient"].tolist()


def calibrations(job: Job) -> dict[str, Calibration]:
    procedure = job.settings.get("rcps", {}).get("procedure", "additive")
    return {path.parts[1]: Calibration.from_json(read_json(path), procedure) for path in job.inputs["rules"]}


def scores(job: Job) -> dict[str, dict[str, pd.DataFrame]]:
    """Read the input `scores`, by the table's name and then by method."""
    tables: dict[str, dict[str, pd.DataFrame]] = defaultdict(dict)
    for path in job.inputs["scores"]:
        tables[path.stem][path.parts[1]] = read_table(path)
    return tables


def write_tables(job: Job, tables: Mapping[str, pd.DataFrame]) -> None:
    """Write each table of the output `tables` as CSV, Markdown and LaTeX."""
    for stem in {path.with_suffix("") for path in job.outputs["tables"]}:
        write_table(tables[stem.name], stem, domain_of(job.settings).vocabulary)


def write_arrays(job: Job, name: str, arrays: Mapping[str, Any]) -> None:
    with atomic(job.output(name)) as partial:
        np.savez_compressed(partial, **arrays)
