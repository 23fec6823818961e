"""Apply a study's method to new slices, and return the results as arrays or write them as files."""

import posixpath
import tempfile
from collections.abc import Callable, Collection, Generator, Iterator
from contextlib import closing
from dataclasses import asdict, replace
from datetime import datetime
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ctuq.api import draws, notes
from ctuq.api.map_files import SeriesFiles, series_folder
from ctuq.api.summary import Reconstruction, maps_of, stack_maps, summary_row, summary_table
from ctuq.data.index.indexing import describe_notices
from ctuq.data.inputs import Inputs, MeasuredSlice
from ctuq.data.masks.regions import Mask
from ctuq.data.output_unit import output_domain
from ctuq.domains.domain import Domain
from ctuq.evaluation.nodules.region_table import Inserted, RegionTable
from ctuq.io.output_folder import OutputFolder
from ctuq.io.records import NEAR
from ctuq.io.tables import write_csv
from ctuq.io.text import as_text
from ctuq.layout import SHIPPED
from ctuq.models.calibrated import CalibratedModel, Result
from ctuq.models.calibration.scope import Reason
from ctuq.report.viewer.labels import SERIES, with_labels
from ctuq.report.viewer.stacks import position_of
from ctuq.report.viewer.viewer import Viewer
from ctuq.study.loading import StoredModel

SUMMARY, SKIPPED, VIEWER, REGIONS = "summary.csv", "skipped.csv", "viewer.html", "regions.csv"

# Called after each slice with how many are done, of how many.
Progress = Callable[[int, int], None]


class Run:
    """One method on one input. With a `mask`, its regions are measured. `options` ask for its acquisition."""

    def __init__(
        self,
        loaded: StoredModel,
        inputs: Inputs,
        mask: Mask | None,
        progress: Progress,
        options: str = "",
        check_views: bool | None = None,
    ) -> None:
        self._calibrate = notes.how_to_calibrate(loaded, options)
        self._loaded, self._inputs, self._mask, self._progress = loaded, inputs, mask, progress
        self._model, self._domain = loaded.model, output_domain(inputs)
        if _width_means_nothing(loaded, inputs, self._domain):
            self._model = replace(self._model, calibration=None, others=())
        # An FBP that is finer than the rays which methods get has nothing to be checked with.
        self._check_views = check_views if inputs.size == inputs.target.size else False
        # All slices have intervals, or none has.
        checks_all = inputs.views_can_tell and (check_views or not len(inputs.scans))
        self._has_intervals = bool(self._model.fit or (checks_all and not loaded.predictor.plugin))
        self._unchecked: list[str] = []
        nodules = loaded.study.settings.nodules
        inserted = Inserted(nodules.diameters_mm, nodules.slab_diameters_mm, inputs.target.nominal_pixel_mm)
        self._regions = mask and RegionTable(self._domain, inserted, loaded.predictor.alpha, mask.too_small)
        self._rows: list[dict[str, Any]] = []
        self._reasons: list[Reason | None] = []
        # For each slice, the method with the calibration that suits it.
        self._suited: list[CalibratedModel] = []

    def into_memory(self, keep_maps: bool = True) -> Reconstruction:
        maps = []
        for result in self._results():
            self._add(result)
            if keep_maps:
                maps.append(maps_of(result, self._domain))
        return self._reconstruction(stack_maps(maps))

    def into_folder(self, out: OutputFolder, formats: Collection[str], save_samples: bool) -> Reconstruction:
        """Write the files. An interrupted run loses little, since each slice's prediction is kept."""
        names = [SUMMARY, SKIPPED, VIEWER, *map(series_folder, range(1, self._inputs.series_count + 1))]
        out.check([*names, *([REGIONS] if self._mask else []), *([draws.FOLDER] if save_samples else [])])
        total = len(self._inputs)
        with out.staging(resumable=True), tempfile.TemporaryFile("w+", dir=out.stage) as spool:
            if save_samples:
                draws.check_disk(self._loaded.predictor, self._inputs, out.scratch)
            viewer = Viewer(spool, total, self._inputs.size, self._domain)
            with closing(self._results(save_samples, out.scratch)) as results:
                resumed = self._write_maps(results, out.stage, formats, viewer)
            done = self._reconstruction({}, resumed)
            for name, table in {SUMMARY: done.summary, SKIPPED: done.skipped, REGIONS: done.regions}.items():
                if table is not None:
                    write_csv(table, out.stage / name)
            model = self._used()[0]
            warnings = [*notes.withdrawal(model, self._reasons, self._calibrate), *notes.cautions(model)]
            warnings += self._view_check() if any(self._unchecked) else []
            tables, aliases = (done.summary, done.skipped, done.regions), self._aliases(done.summary)
            viewer.write(out.stage / VIEWER, *tables, done.notes, warnings, aliases)
            out.publish(self._facts() | {"unit": done.unit, "notes": done.notes}, marker=SUMMARY)
        return done

    def _results(
        self, keep_samples: bool = False, cache: Path | None = None
    ) -> Generator[Result, None, None]:
        given = self._slices(), len(self._inputs), keep_samples, cache, self._check_views
        with closing(self._model.predict(*given)) as results:
            for result in results:
                yield result if self._has_intervals else result._replace(interval=None)

    def _slices(self) -> Iterator[MeasuredSlice]:
        for row, one in enumerate(self._inputs.slices()):
            if self._mask:
                marks = {"labels": self._mask.labels(row, side := len(one.place.image))}
                if "z_mm" in one.measured and np.isfinite(self._mask.gaps_mm[row]).any():
                    marks[NEAR] = self._mask.labels(row, side, near=True)
                one = one._replace(measured={**one.measured, **marks})
            yield one

    def _add(self, result: Result, folder: str = "") -> None:
        if self._regions and self._mask:
            pixel_mm, row = self._inputs.pixel_mm(result.slice.place), len(self._rows)
            self._regions.add(result, pixel_mm, self._mask.parts[row], self._mask.gaps_mm[row])
        self._rows.append(summary_row(result, self._domain, folder))
        self._reasons.append(result.no_guarantee)
        self._unchecked.append(result.unchecked)
        self._suited.append(result.model)
        self._progress(len(self._rows), len(self._inputs))

    def _used(self, first: int = 0) -> list[CalibratedModel]:
        """Return the calibrations that cover slices from `first` on, or the nearest if none is covered."""
        slices = zip(self._suited[first:], self._reasons[first:], strict=True)
        return [*dict.fromkeys(model for model, reason in slices if not reason)] or [self._suited[first]]

    def _write_maps(
        self, results: Iterator[Result], stage: Path, formats: Collection[str], viewer: Viewer
    ) -> int:
        """Write each series' files and feed the viewer. Return the number of slices that were resumed."""
        model, domain, started, resumed = self._model, self._domain, datetime.now(), 0
        series = groupby(results, key=lambda one: (one.slice.place.patient, one.slice.place.series))
        for number, (_, own) in enumerate(series, start=1):
            folder, first = series_folder(number), len(self._rows)
            with SeriesFiles(stage / folder, model.name, formats, domain, number, started) as files:
                for row, result in enumerate(own, start=first):
                    maps, measured = maps_of(result, domain), result.slice.measured
                    if result.prediction.samples is not None:
                        draws.write_draws(stage, row, domain, result)
                    self._add(result, folder)
                    statement = notes.statement(result.model, [result.no_guarantee], self._calibrate)
                    files.add(result.slice.place, maps, " ".join(statement))
                    if "truth" in measured:
                        maps["truth"] = domain.to_unit(measured["truth"])
                    parts = self._mask.parts[row] if self._mask else {}
                    position = position_of(result.slice.place, self._inputs)
                    viewer.add(maps, measured.get("labels"), parts, result.prediction.samples, position)
                    resumed += result.resumed
                files.label(notes.label(self._used(first)[0], self._reasons[first:]))
        return resumed

    def _reconstruction(self, maps: dict[str, np.ndarray], resumed: int = 0) -> Reconstruction:
        summary = with_labels(summary_table(self._rows, self._domain), self._domain.subject)
        regions, skipped = self._regions and self._regions.table(), self._inputs.skipped_table()
        return Reconstruction(
            summary, skipped, maps, list(self._notes()), resumed, regions, self._domain.unit
        )

    def _notes(self) -> Iterator[str]:
        (model, *others), inputs = self._used(), self._inputs
        yield from notes.statement(model, self._reasons, self._calibrate)
        for other in others:
            yield f"Other slices have another calibration. {notes.statement(other, [None])[0]}"
        yield from self._view_check()
        yield from notes.cautions(model)
        if len(inputs.scans):
            low, high = model.domain.low, f"{model.domain.high:g} {model.domain.unit}"
            yield (
                "Each scan's sparse measurement was simulated, with the scan itself as the truth. Its values "
                f"were first cut to between {low:g} and {high}, so {high} stands for that or more, as in "
                "metal."
            )
        if not inputs.has_spacing:
            kind = "Images" if inputs.in_memory and len(inputs.scans) else "Sinograms"
            yield f"{kind} that state no pixel size are given a nominal spacing."
        yield from map(as_text, describe_notices(inputs.scans))
        yield from inputs.notes()
        yield from self._mask.notes if self._mask else ()
        if model.fit:
            yield notes.whose_calibration(replace(self._loaded, model=model))
        yield notes.RESEARCH_ONLY

    def _view_check(self) -> Iterator[str]:
        checked = [row for row in self._rows if np.isfinite(row["estimated_rmse_hu"])]
        reference = any(np.isfinite(row["reference_noise_hu"]) for row in checked)
        overhang = any(one.overhanging for one in self._inputs.sinograms.values())
        return notes.view_check(len(checked), self._unchecked, len(self._rows), reference, overhang)

    def _aliases(self, summary: pd.DataFrame) -> dict[str, str]:
        """Return the viewer's neutral label for each name that a note can hold."""
        aliases = dict.fromkeys(map(as_text, self._inputs.references), "its reference")
        aliases |= dict(zip(summary["file"], summary[SERIES], strict=True))
        aliases = {posixpath.basename(file): label for file, label in aliases.items()} | aliases
        if self._mask and self._mask.file:
            aliases[f"the mask {self._mask.file}"] = "the mask"
        if (path := self._loaded.study.path).parent != SHIPPED.resolve():
            aliases[f"the study {as_text(path.name)}"] = "the study that was used"
        return aliases

    def _facts(self) -> dict[str, Any]:
        """Return the content of reconstruct.json."""
        (model, *others), target = self._used(), self._inputs.target
        guarantee = model.calibration and model.calibration.guarantee
        return {
            "study": as_text(self._loaded.study.path.name),
            "method": model.name,
            "study_files": self._loaded.files,
            "void": notes.sum_up(self._reasons),
            "epsilon": guarantee and guarantee.epsilon,
            "delta": guarantee.confidence_delta if guarantee and not all(self._reasons) else None,
            "within": guarantee and guarantee.within,
            "scope": model.scope and asdict(model.scope),
            "rule": model.fit and model.fit.to_json(),
            "review": asdict(model.review) if model.review else {},
            "other_calibrations": [
                {"scope": one.scope and asdict(one.scope), "rule": one.fit and one.fit.to_json()}
                for one in others
            ],
            "scan": target.scan.model_dump(mode="json"),
        }


def _width_means_nothing(loaded: StoredModel, inputs: Inputs, shown: Domain) -> bool:
    """Tell whether the method has one constant width, set on another grid or scale than the input's own."""
    scope, per_pixel = loaded.model.scope, shown.unit != inputs.target.domain.unit
    at_this_size = scope and scope.measured and scope.size == inputs.size
    own_scale = (inputs.native_size and not at_this_size) or (per_pixel and scope and scope.pixel_mm)
    any_density = not shown.bounded and inputs.sinograms and scope and not scope.measured
    return bool((inputs.target.fbp_only and own_scale) or (any_density and loaded.probe.kind == "image"))
