"""Apply a method to new slices, one at a time, and deliver the results as files or as arrays."""

import tempfile
from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd

from ctuq.apply.delivery import deliver
from ctuq.apply.guarantee import guarantee
from ctuq.apply.inputs import Inputs
from ctuq.apply.loaded_method import Method
from ctuq.apply.notices import RESEARCH_ONLY, cautions
from ctuq.apply.series import SeriesFiles, series_folder
from ctuq.apply.viewer import Viewer
from ctuq.datasets.index import describe_notices
from ctuq.io.output_folder import OutputFolder
from ctuq.io.records import Records
from ctuq.io.tables import as_stored, write_csv
from ctuq.io.text import as_text
from ctuq.stats.bounds import delta_of

SUMMARY, SKIPPED, VIEWER = "summary.csv", "skipped.csv", "viewer.html"

# Called after each slice with how many are done, of how many.
Progress = Callable[[int, int], None]


@dataclass(frozen=True)
class Reconstruction:
    """What `Study.reconstruct` returns.

    Attributes:
        summary: A row for each slice, as in summary.csv.
        skipped: The file, frame and reason of each file or slice that was left out.
        maps: (slices, H, W) arrays in the domain's unit, in the summary's order. Empty if they went to files.
        notes: What the results do and do not promise, in sentences.
        resumed: How many slices an interrupted run had already sampled.
    """

    summary: pd.DataFrame
    skipped: pd.DataFrame
    maps: dict[str, np.ndarray]
    notes: list[str]
    resumed: int = 0


def into_memory(method: Method, inputs: Inputs, progress: Progress) -> Reconstruction:
    rows, stacks = [], defaultdict(list)
    for item in inputs.items(method):
        maps, row = deliver(method, item, method.predict(item.scanner, item.measured))
        for name, values in maps.items():
            stacks[name].append(values)
        rows.append(row | {"folder": ""})
        progress(len(rows), len(inputs))
    return _result(method, inputs, rows, {name: np.stack(stack) for name, stack in stacks.items()})


def into_folder(
    method: Method, inputs: Inputs, out: OutputFolder, formats: Collection[str], progress: Progress
) -> Reconstruction:
    """An interrupted run loses only its writing, which is quick: each slice's sampling is kept."""
    out.check([SUMMARY, SKIPPED, VIEWER, *map(series_folder, range(1, inputs.series_count + 1))])
    rows, resumed, total = [], 0, len(inputs)
    with out.staging(resumable=True), tempfile.TemporaryFile("w+", dir=out.stage) as spool:
        viewer = Viewer(
            spool, total, inputs.native_size(method) or method.scanner.geometry.size, method.domain
        )
        series = groupby(inputs.items(method), key=lambda item: (item.place.patient, item.place.series))
        for number, (_, items) in enumerate(series, start=1):
            folder = series_folder(number)
            with SeriesFiles(out.stage / folder, method.name, formats, method.domain) as files:
                for item in items:
                    path, found = method.predict_into(out.scratch, item.scanner, item.measured)
                    maps, row = deliver(method, item, Records([path])[0])
                    files.add(item.place, maps)
                    truth = item.measured.get("truth")
                    viewer.add(maps if truth is None else maps | {"truth": method.domain.to_unit(truth)})
                    rows.append(row | {"folder": folder})
                    resumed += found
                    progress(len(rows), total)
        done = _result(method, inputs, rows, {}, resumed)
        write_csv(done.summary, out.stage / SUMMARY)
        write_csv(done.skipped, out.stage / SKIPPED)
        viewer.write(out.stage / VIEWER, done.summary, done.skipped, done.notes)
        out.publish(_facts(method) | {"notes": done.notes}, marker=SUMMARY)
    return done


def _result(
    method: Method, inputs: Inputs, rows: list[dict[str, Any]], maps: dict[str, np.ndarray], resumed: int = 0
) -> Reconstruction:
    summary = as_stored(pd.DataFrame(rows).astype({"flagged": "boolean"}), method.domain.vocabulary)
    notes = [guarantee(method, [row["other_measurement"] for row in rows]), *cautions(method)]
    if len(inputs.scans):
        notes.append("Each scan's sparse measurement was simulated, with the scan itself as the truth.")
    notes += map(as_text, describe_notices(inputs.scans))
    if not all(sinograms.has_spacing for sinograms in inputs.sinograms.values()):
        notes.append("Sinograms without pixel_mm are given a nominal spacing of 1 mm.")
    notes = [*map(method.domain.vocabulary.prose, notes), *inputs.notes(), RESEARCH_ONLY]
    return Reconstruction(summary, inputs.skipped_table(), maps, notes, resumed)


def _facts(method: Method) -> dict[str, Any]:
    return {
        "study": as_text(method.study.folder.name),
        "method": method.name,
        "study_files": method.files,
        "void": method.changed,
        "epsilon": method.fitted.get("epsilon"),
        "delta": delta_of(method.fitted["bound"], method.fitted["delta"]) if method.fitted else None,
        "rule": method.fit,
        "review": method.review,
    }
