"""Score a study's trained methods on a user's scans, under each of several acquisitions."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import pandas as pd

from ctuq.api.calibration_set import nodule_inserter, only
from ctuq.data.inputs import Inputs
from ctuq.evaluation.acquisition import score_acquisition
from ctuq.io.tables import as_stored, write_table
from ctuq.report import sweep_results
from ctuq.report.results import Results
from ctuq.study.acquisitions import SIZE, Acquisition, distinct_settings
from ctuq.study.loading import StoredModel
from ctuq.study.recalibrated import ChosenSlices

# The first is written last.
FILES = [*sweep_results.FILES["sweep"], *(f"tables/nodules.{suffix}" for suffix in ("csv", "md", "tex"))]
FILES += ChosenSlices.FILES


@dataclass(frozen=True)
class Evaluation:
    """What `evaluate` returns.

    Attributes:
        sweep: A row for each acquisition and method, as in tables/sweep.csv.
        nodules: A row for each of those, and each kind and size of inserted nodule.
        slices: The `rows` that were scored, the patients who were `left_out`, and what was `skipped`.
    """

    sweep: pd.DataFrame
    nodules: pd.DataFrame
    slices: ChosenSlices


def evaluate(
    models: Sequence[StoredModel],
    found: Inputs,
    chosen: ChosenSlices,
    acquisitions: Sequence[Acquisition],
    progress: Callable[[int, int], None],
    cache: Path | None = None,
    out: Path | None = None,
) -> Evaluation:
    """Predict the `chosen` slices, without nodules and with. The FILES go to any `out`."""
    study, domain, done = models[0].study, found.target.domain, count(1)
    each, slices = distinct_settings(acquisitions, study.settings, found), len(chosen.rows)
    keys = [key for one in acquisitions for key in one.changes] or [SIZE]
    if any(one.scan.oversample != study.settings.scan.oversample for one in each):
        keys.append("scan.oversample")
    varied = Acquisition(dict.fromkeys(keys))
    rows: list[dict[str, Any]] = []
    nodules = []
    for settings in each:
        for loaded in models:
            inputs = only(found, chosen.rows, loaded.target.under(settings.scan, settings.data.size))
            data = loaded.model.calibration_set(
                inputs.slices(),
                slices,
                found.grouped,
                nodule_inserter(inputs, settings),
                cache,
                lambda: progress(next(done), slices * len(models) * len(each)),
            )
            names = varied.cells(settings) | {"method": loaded.model.name}
            figures, in_nodules = score_acquisition(loaded.model, data)
            rows.append(names | figures)
            nodules.append(_named(in_nodules, names))
    table, by_nodule = pd.DataFrame(rows), pd.concat(nodules, ignore_index=True)
    if out:
        chosen.write(out, domain.vocabulary)
        results = Results(study.folder)
        results.stored = study
        # A setting that is the same throughout is no axis of the figure.
        keys = sorted(varied.changes, key=lambda key: table[key].nunique() < 2)
        sweep_results.write_sweep("sweep", table, keys, dict.fromkeys(table["method"], results), out)
        write_table(by_nodule, out / "tables" / "nodules", domain.vocabulary)
    return Evaluation(as_stored(table, domain.vocabulary), as_stored(by_nodule, domain.vocabulary), chosen)


def _named(table: pd.DataFrame, names: Mapping[str, Any]) -> pd.DataFrame:
    return table.assign(**names)[[*names, *table.columns]]
