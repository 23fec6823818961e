"""Apply a method to new slices, one at a time, and deliver the results as files or as arrays."""

import tempfile
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd

from ctuq.apply.delivery import Row, deliver, summary_table
from ctuq.apply.inputs import Inputs, Item, as_text
from ctuq.apply.loaded_method import Method
from ctuq.apply.notices import RESEARCH_ONLY, cautions, guarantee
from ctuq.apply.series import SeriesFiles, series_folder
from ctuq.apply.viewer import Viewer
from ctuq.datasets.index import describe_notices
from ctuq.domains.chest.units import to_hu
from ctuq.io.output_folder import OutputFolder
from ctuq.io.records import Records
from ctuq.io.tables import write_csv

SUMMARY, SKIPPED, VIEWER = "summary.csv", "skipped.csv", "viewer.html"

# Called after each slice with how many are done, of how many.
Progress = Callable[[int, int], None]


@dataclass(frozen=True)
class Reconstruction:
    """`summary` has a row for each slice, and `skipped` for each file or slice that was left out.

    `maps` holds (slices, H, W) arrays in HU, in the summary's order; it is empty if they went to files.
    `notes` say what the results do and do not promise. `resumed` counts the slices of an interrupted run.
    """

    summary: pd.DataFrame
    skipped: pd.DataFrame
    maps: dict[str, np.ndarray]
    notes: list[str]
    resumed: int = 0


def into_memory(method: Method, inputs: Inputs, progress: Progress) -> Reconstruction:
    rows: list[Row] = []
    stacks = defaultdict(list)
    for item in inputs.items(method.scanner, method.study.settings.seed):
        maps, row = deliver(method, item, method.predict(item.measured), folder="")
        for name, hu in maps.items():
            stacks[name].append(hu)
        rows.append(row)
        progress(len(rows), len(inputs))
    arrays = {name: np.stack(stack) for name, stack in stacks.items()}
    return Reconstruction(summary_table(rows), inputs.skipped_table(), arrays, _notes(method, inputs))


def into_folder(
    method: Method, inputs: Inputs, out: OutputFolder, formats: Collection[str], progress: Progress
) -> Reconstruction:
    """An interrupted run loses only its writing, which is quick: each slice's sampling is kept."""
    out.check([SUMMARY, SKIPPED, VIEWER, *map(series_folder, range(1, inputs.series_count + 1))])
    rows: list[Row] = []
    resumed, total = 0, len(inputs)
    with out.staging(resumable=True), tempfile.TemporaryFile("w+", dir=out.stage) as spool:
        viewer = Viewer(spool, total, method.scanner.geometry.size)
        for folder, items in _series(method, inputs):
            with SeriesFiles(out.stage / folder, method.name, formats) as files:
                for item in items:
                    path, found = method.predict_into(out.scratch, item.measured)
                    maps, row = deliver(method, item, Records([path])[0], folder)
                    files.add(item.place, maps)
                    truth = item.measured.get("truth")
                    viewer.add(maps if truth is None else maps | {"truth": to_hu(truth)})
                    rows.append(row)
                    resumed += found
                    progress(len(rows), total)
        done = Reconstruction(
            summary_table(rows), inputs.skipped_table(), {}, _notes(method, inputs), resumed
        )
        write_csv(done.summary, out.stage / SUMMARY)
        write_csv(done.skipped, out.stage / SKIPPED)
        viewer.write(out.stage / VIEWER, done.summary, done.skipped, done.notes)
        out.publish(_facts(method) | {"notes": done.notes}, marker=SUMMARY)
    return done


def _series(method: Method, inputs: Inputs) -> Iterator[tuple[str, Iterator[Item]]]:
    items = inputs.items(method.scanner, method.study.settings.seed)
    groups = groupby(items, key=lambda item: (item.place.patient, item.place.series))
    return ((series_folder(number), group) for number, (_, group) in enumerate(groups, start=1))


def _notes(method: Method, inputs: Inputs) -> list[str]:
    notes = [guarantee(method), *cautions(method)]
    if len(inputs.scans):
        notes.append("Each scan's sparse measurement was simulated, with the scan itself as the truth.")
    notes += map(as_text, describe_notices(inputs.scans))
    if not all(sinograms.has_spacing for sinograms in inputs.sinograms.values()):
        notes.append("Sinograms without pixel_mm are given a nominal spacing of 1 mm.")
    return [*notes, RESEARCH_ONLY]


def _facts(method: Method) -> dict[str, Any]:
    return {
        "study": as_text(method.study.folder.name),
        "method": method.name,
        "study_files": method.files,
        "void": method.changed,
        "epsilon": method.fitted.get("epsilon"),
        "delta": method.fitted.get("delta"),
        "rule": method.rule,
        "review": method.review,
    }
