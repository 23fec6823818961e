"""Apply a method to new slices, and deliver the results as files or as arrays."""

import tempfile
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd

from ctuq.api import draws
from ctuq.api.guarantee import label, no_guarantee_reason, statement, why_void, withdrawal
from ctuq.api.input_conditions import InputConditions
from ctuq.api.loaded_method import Method
from ctuq.api.map_files import SeriesFiles, series_folder
from ctuq.api.notices import RESEARCH_ONLY, cautions, whose_calibration
from ctuq.api.region_table import RegionTable
from ctuq.api.summary import deliver
from ctuq.api.workers import Task, Workers
from ctuq.data.index.indexing import describe_notices
from ctuq.data.inputs import Inputs, Item
from ctuq.data.masks.regions import Mask
from ctuq.data.output_unit import output_domain
from ctuq.io.output_folder import OutputFolder
from ctuq.io.records import Record
from ctuq.io.tables import as_stored, write_csv
from ctuq.io.text import as_text
from ctuq.models.calibration.scope import SCOPE, Reason
from ctuq.report.viewer.labels import aliases_of, with_labels
from ctuq.report.viewer.viewer import Viewer
from ctuq.uq.bounds import delta_of

SUMMARY, SKIPPED, VIEWER, REGIONS = "summary.csv", "skipped.csv", "viewer.html", "regions.csv"

# Called after each slice with how many are done, of how many.
Progress = Callable[[int, int], None]


@dataclass(frozen=True)
class Reconstruction:
    """What `Study.reconstruct` returns.

    Attributes:
        summary: A row for each slice, as in summary.csv.
        skipped: The file, frame and reason of each file or slice that was left out.
        maps: (slices, H, W) arrays in `unit`, in the summary's order. Empty if they went to files.
        notes: What the results do and do not promise, in sentences.
        resumed: How many slices an interrupted run had already sampled.
        regions: A row for each quantity of each region, as in regions.csv. None without a mask.
        unit: Of the values: HU, /mm, or /pixel for sinograms that state no pitch.
    """

    summary: pd.DataFrame
    skipped: pd.DataFrame
    maps: dict[str, np.ndarray]
    notes: list[str]
    resumed: int = 0
    regions: pd.DataFrame | None = None
    unit: str = "HU"


class _Slices:
    """What is kept of each slice as it is done. With a `mask`, its regions are measured."""

    def __init__(self, method: Method, inputs: Inputs, mask: Mask | None, progress: Progress) -> None:
        self._method, self._inputs, self.mask, self._progress = method, inputs, mask, progress
        self.domain = output_domain(method.domain, inputs)
        self._conditions = InputConditions(method, inputs)
        self.rows: list[dict[str, Any]] = []
        self.reasons: list[Reason | None] = []
        self.regions = None if mask is None else RegionTable(method, self.domain, mask.too_small)

    def tasks(self) -> Iterator[Task]:
        for row, item in enumerate(self._inputs.items(self._method)):
            measured = item.measured
            if self.mask:
                empty = np.zeros(item.place.image.shape, np.uint16)
                measured = {**measured, "labels": self.mask.labels.get(row, empty)}
            yield Task(item.scanner, measured, item)

    def add(self, item: Item, record: Record, folder: str = "") -> dict[str, np.ndarray]:
        """Returns the slice's maps."""
        conditions = self._conditions(item) if self._method.fit else None
        self.reasons.append(no_guarantee_reason(self._method, conditions))
        maps, row = deliver(self._method, item, record, self.domain, self.reasons[-1])
        if self.regions and self.mask:
            self.regions.add(record, row, self._inputs.pixel_mm(item), self.mask.parts[len(self.rows)])
        self.rows.append(row | {"folder": folder})
        self._progress(len(self.rows), len(self._inputs))
        return maps


def into_memory(
    method: Method, inputs: Inputs, mask: Mask | None, progress: Progress, keep_maps: bool = True
) -> Reconstruction:
    slices, stacks = _Slices(method, inputs, mask, progress), defaultdict(list)
    with Workers(method) as workers:
        for result in workers.predict(method, slices.tasks(), len(inputs)):
            maps = slices.add(result.task.item, result.record)
            for name, values in maps.items() if keep_maps else ():
                stacks[name].append(values)
    return _result(method, inputs, slices, {name: np.stack(stack) for name, stack in stacks.items()})


def into_folder(
    method: Method,
    inputs: Inputs,
    mask: Mask | None,
    out: OutputFolder,
    formats: Collection[str],
    save_samples: bool,
    progress: Progress,
) -> Reconstruction:
    """An interrupted run loses little: each slice's sampling is kept once it counts as done."""
    asked = [REGIONS] * (mask is not None) + [draws.FOLDER] * save_samples
    out.check([SUMMARY, SKIPPED, VIEWER, *asked, *map(series_folder, range(1, inputs.series_count + 1))])
    slices, resumed, total = _Slices(method, inputs, mask, progress), 0, len(inputs)
    with (
        out.staging(resumable=True),
        tempfile.TemporaryFile("w+", dir=out.stage) as spool,
        Workers(method) as workers,
    ):
        if save_samples:
            draws.check_disk(method, total, out.scratch)
        viewer = Viewer(
            spool, total, inputs.native_size(method) or method.scanner.geometry.size, slices.domain
        )
        results = workers.predict(method, slices.tasks(), total, save_samples, out.scratch)
        series = groupby(results, key=lambda one: (one.task.item.place.patient, one.task.item.place.series))
        started = datetime.now()
        for number, (_, own) in enumerate(series, start=1):
            folder, first = series_folder(number), len(slices.rows)
            with SeriesFiles(
                out.stage / folder, method.name, formats, slices.domain, number, started
            ) as files:
                for (_, measured, item), record, _, found in own:
                    truth = measured.get("truth")
                    if save_samples:
                        draws.write_draws(out.stage, len(slices.rows), slices.domain, item, record)
                    maps = slices.add(item, record, folder)
                    files.add(item.place, maps, " ".join(statement(method, slices.reasons[-1:])))
                    maps |= {} if truth is None else {"truth": slices.domain.to_unit(truth)}
                    parts = mask.parts[len(slices.rows) - 1] if mask else {}
                    viewer.add(
                        maps, measured.get("labels"), parts, record["samples"] if save_samples else None
                    )
                    resumed += found
                files.label(label(method, slices.reasons[first:]))
        done = _result(method, inputs, slices, {}, resumed)
        write_csv(done.summary, out.stage / SUMMARY)
        write_csv(done.skipped, out.stage / SKIPPED)
        if done.regions is not None:
            write_csv(done.regions, out.stage / REGIONS)
        warnings = _warnings(method, slices.reasons)
        aliases = aliases_of(method, inputs, mask.file if mask else "", done.summary)
        viewer.write(
            out.stage / VIEWER, done.summary, done.skipped, done.regions, done.notes, warnings, aliases
        )
        out.publish(_facts(method, slices.reasons) | {"unit": done.unit, "notes": done.notes}, marker=SUMMARY)
    return done


def _result(
    method: Method, inputs: Inputs, slices: _Slices, maps: dict[str, np.ndarray], resumed: int = 0
) -> Reconstruction:
    rows, types = slices.rows, {"flagged": "boolean", "peak_row": "Int64", "peak_column": "Int64"}
    summary = as_stored(pd.DataFrame(rows).astype(types), slices.domain.vocabulary)
    summary = with_labels(summary, method.domain.subject)
    notes = [*statement(method, slices.reasons), *cautions(method)]
    if len(inputs.scans):
        low, high = method.domain.low, f"{method.domain.high:g} {method.domain.unit}"
        notes.append(
            "Each scan's sparse measurement was simulated, with the scan itself as the truth. Its values "
            f"were first cut to between {low:g} and {high}, so {high} stands for that or more, as in metal."
        )
    if not all(sinograms.has_spacing for sinograms in inputs.sinograms.values()):
        notes.append("Sinograms that state no pixel size are given a nominal spacing.")
    notes = [
        *map(method.domain.vocabulary.prose, notes),
        *map(as_text, describe_notices(inputs.scans)),
        *inputs.notes(),
        *(slices.mask.notes if slices.mask else ()),
        *whose_calibration(method),
        RESEARCH_ONLY,
    ]
    regions = slices.regions.table() if slices.regions else None
    return Reconstruction(summary, inputs.skipped_table(), maps, notes, resumed, regions, slices.domain.unit)


def _warnings(method: Method, reasons: list[Reason | None]) -> list[str]:
    """Those of the notes that must not be overlooked."""
    return [
        method.domain.vocabulary.prose(note) for note in (*withdrawal(method, reasons), *cautions(method))
    ]


def _facts(method: Method, reasons: list[Reason | None]) -> dict[str, Any]:
    void = why_void(reasons)
    return {
        "study": as_text(method.study.path.name),
        "method": method.name,
        "study_files": method.files,
        "void": void and method.domain.vocabulary.prose(void),
        "epsilon": method.fitted.get("epsilon"),
        "delta": delta_of(method.fitted["bound"], method.fitted["delta"]) if not all(reasons) else None,
        "within": {**method.fitted, **(method.fit or {})}.get("within"),
        "scope": method.fitted.get(SCOPE),
        "rule": method.fit,
        "review": method.review,
    }
