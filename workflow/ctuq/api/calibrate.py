"""Set a study's λ and review threshold again on a site's own patients, in a new study folder."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from itertools import groupby, tee
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd

from ctuq.api.input_conditions import InputConditions
from ctuq.api.loaded_method import Method
from ctuq.api.site import check_enough, describe_units, only, scans_or_pairs
from ctuq.api.workers import Task, Workers
from ctuq.data.index.indexing import describe_notices
from ctuq.data.inputs import Inputs, Item, from_paths
from ctuq.data.nodule_slices import with_nodules
from ctuq.data.output_unit import output_domain
from ctuq.data.patients.splits import spread_slices
from ctuq.errors import InputError
from ctuq.evaluation.coverage.intervals import assess, calibrate, chosen_fit
from ctuq.evaluation.coverage.shifts import IN_BODY, review_threshold, shift_peak
from ctuq.io.output_folder import OutputFolder
from ctuq.io.records import Record, Records
from ctuq.io.storage import write_json
from ctuq.io.tables import stack
from ctuq.io.text import as_text
from ctuq.layout import probe_file
from ctuq.models.calibration.scope import SCOPE, Conditions, Scope, mostly_show_organ
from ctuq.models.prediction import uncertainties_of
from ctuq.models.probe import write_probe
from ctuq.study.recalibrated import PARTS, Recalibration, copy_networks
from ctuq.study.seen import describe_namesakes, leaked_patients, read_seen
from ctuq.study.settings.resolve import preset_layer
from ctuq.study.stored import StoredStudy
from ctuq.uq.bounds import units_needed

_FIT = ["procedure", "bound", "epsilon", "delta", "n_units", "lambda", "lambda_hu"]
# The patients who set λ cannot also test it, so their figures must not go under a test's names.
_RENAMED = {
    "test_risk_before": "calibration_risk_before",
    "test_risk": "calibration_risk",
    "mean_width_hu": "calibration_width_hu",
}
_IN_BODY = {"body_risk": "calibration_body_risk", "body_width_hu": "calibration_body_width_hu"}


def recalibrate(
    folder: Path,
    data: Path,
    new: Path,
    methods: Sequence[str],
    changes: Mapping[str, Any],
    progress: Callable[[int, int], None],
    centre_bin: float | None = None,
) -> Recalibration:
    """`methods` are the samplers to keep, by default all. `changes` replace settings of `rcps` and `data`."""
    study, out = StoredStudy.read(folder), OutputFolder(new, "calibrate")
    if out.path.is_relative_to(study.folder):
        raise InputError(f"{new} is the study or lies inside it, which stays untouched. Give another --out.")
    out.check(PARTS)
    settings = _new_settings(study, methods, changes)
    dropped = {name for name, options in settings["methods"].items() if not options.get("enabled", True)}
    loaded = [Method(study, name) for name in study.methods if name not in dropped]

    first = next(method for method in loaded if method.spec.has_intervals)
    given = from_paths([data], first.target, out.earlier(), centre_bin)
    seen, (found, slices) = read_seen(study), scans_or_pairs(data, given)
    unfit = leaked_patients(slices, seen)
    scans = slices[~slices["patient"].isin(unfit)]
    check_enough(data, scans, len(unfit), settings["rcps"])
    caps = dict.fromkeys(sorted(set(scans["patient"])), settings["data"]["slices_per_patient"])
    chosen = spread_slices(scans, caps, settings["seed"]).assign(split="calibration")

    shown = output_domain(first.domain, found)

    with out.staging(resumable=True), Workers(*loaded) as workers:
        # For each sampler and slice, the files of its `_versions`.
        files: dict[Method, list[list[Path]]] = {method: [] for method in loaded if method.spec.has_intervals}
        tasks = (
            Task(item.scanner, version, (number, item))
            for number, item in enumerate(only(found, chosen).items(first))
            for version in _versions(first, found, item)
        )
        streams = [
            workers.predict(method, own, len(chosen), folder=out.scratch)
            for method, own in zip(files, tee(tasks, len(files)), strict=True)
        ]
        patients, conditions, conditions_of = [], [], InputConditions(first, found)
        # Each step of the streams is one version, with a result for each sampler.
        for _, of_one_slice in groupby(zip(*streams, strict=True), lambda results: results[0].task.item[0]):
            _, item = (versions := list(of_one_slice))[0][0].task.item
            for paths, results in zip(files.values(), zip(*versions, strict=True), strict=True):
                paths.append([cast(Path, result.path) for result in results])
            patients.append(item.place.patient)
            conditions.append(conditions_of(item))
            progress(len(patients), len(chosen))
        scope = _scope(first, chosen, conditions, patients)
        _without_nodules_if_too_few(settings["rcps"], files[first], patients)
        tables, reviews = {}, {}
        for method, paths in files.items():
            sets = [Records(own) for own in zip(*paths, strict=True)]
            tables[method.name], reviews[method.name] = _fit(
                method, sets, patients, settings, scope, out.stage
            )
        for method in loaded:
            copy_networks(study, method.name, settings, method.files, method.tracked, out.stage)
        prose = first.domain.vocabulary.prose
        left_out = {as_text(patient): as_text(prose(reason)) for patient, reason in unfit.items()}
        notices = found.notes() if found.sinograms else describe_notices(chosen)
        notes = describe_units(scans), notices + describe_namesakes(scans, seen)
        rcps = stack(tables)
        rcps[[name for name in rcps if name.endswith("_hu")]] *= shown.span / first.domain.span
        done = Recalibration(
            rcps, reviews, settings, chosen, left_out, found.skipped_table(), *notes, scope, shown
        )
        done.write(study, seen, out.stage)
        out.publish({}, marker="study.json")
    return done


def _new_settings(study: StoredStudy, methods: Sequence[str], changes: Mapping[str, Any]) -> dict[str, Any]:
    samplers, settings = study.settings.with_intervals, study.settings.model_dump(mode="json")
    kept = [*map(study.choose, methods)] or samplers
    if plain := [name for name in kept if name not in samplers]:
        raise InputError(f"{plain[0]} has no intervals to calibrate. Choose from {', '.join(samplers)}.")
    for name in set(samplers) - set(kept):
        settings["methods"][name]["enabled"] = False
    if settings["rcps"]["within"] == "image":  # as in every study of an earlier format
        settings["rcps"]["within"] = preset_layer(study.preset)["rcps"]["within"]
    for key, value in changes.items():
        settings["rcps" if key in settings["rcps"] else "data"][key] = value
    settings["rcps"]["procedures"] = [settings["rcps"]["procedure"]]
    return settings


def _versions(method: Method, inputs: Inputs, item: Item) -> list[Record]:
    """The slice as it was measured, and if the study inserts nodules, with those as well."""
    settings, lesions = method.study.settings, method.domain.lesions
    if not (settings.has_nodules and lesions):
        return [item.measured]
    pixel_mm = inputs.pixel_mm(item) or settings.nominal_pixel_mm
    diameters_mm = settings.nodules.diameters_mm
    changed = with_nodules(lesions, item.scanner, item.measured, pixel_mm, diameters_mm, settings.seed)
    # Labels without a region still have the organ measured.
    return [{**item.measured, "labels": np.zeros_like(changed["labels"])}, changed]


def _scope(method: Method, slices: pd.DataFrame, conditions: list[Conditions], patients: list[str]) -> Scope:
    if conditions[0].measured:
        return Scope.of_sinograms(conditions, patients, method.domain)
    shows_organ = mostly_show_organ([one.shows_organ for one in conditions], patients)
    return Scope.of_simulation(method.study.settings.model_dump(), slices, shows_organ)


def _without_nodules_if_too_few(rcps: dict[str, Any], files: list[list[Path]], patients: list[str]) -> None:
    """Put `scaled` in the place of `lesion` where the patients have no lung, as in scans of the abdomen.

    No loss decides this, so the guarantee holds. `files` are those of each slice's `_versions`.
    """
    if rcps["procedure"] != "lesion":
        return
    inserted = zip(patients, Records([versions[-1] for versions in files]), strict=True)
    with_nodules = {patient for patient, record in inserted if record["labels"].any()}
    bounds = {rcps["bound"], rcps["fallback_bound"] or rcps["bound"]}
    if len(with_nodules) < min(units_needed(rcps["epsilon"], rcps["delta"], bound) for bound in bounds):
        rcps |= {"procedure": "scaled", "procedures": ["scaled"]}


def _fit(
    method: Method,
    sets: Sequence[Records],
    patients: Sequence[str],
    settings: Mapping[str, Any],
    scope: Scope,
    stage: Path,
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Write a sampler's λ, review threshold and probe. Return its rows of the table, and the threshold.

    `sets` are of the slices' `_versions`.
    """
    levels = {key: value for key, value in settings["rcps"].items() if key != "procedure"}
    records, domain = sets[0], method.domain
    levels |= {"seed": settings["seed"], "with_nodules": sets[1] if sets[1:] else None}
    fitted = calibrate(records, patients, domain=domain, **levels)
    fitted[SCOPE] = asdict(scope)
    if (fit := chosen_fit(fitted, settings["rcps"]["procedure"])) is None:
        status = next(one["status"] for one in fitted["rules"] if one["chosen"])
        raise InputError(f"The calibration of {method.name} is {status}. Add patients, or raise --epsilon.")
    peaks = [shift_peak(record, domain, uncertainties_of(record)[0]).score for record in records]
    review = review_threshold(peaks, patients, settings["shift"]["false_alarm"]) | IN_BODY
    for path, content in zip(method.study.calibration_files(method.name), (fitted, review), strict=True):
        write_json(stage / path, content)
    write_probe(stage / probe_file(method.name), method.probe, fit, method.domain)

    def assessed(fits: dict[str, Any]) -> pd.DataFrame:
        return assess(fits | {"curves": {}}, records, patients, method.domain)["rcps"]

    figures = assessed(fitted)
    table = figures[_FIT].assign(**dict.fromkeys(_RENAMED, np.nan))
    table = table.join(
        figures.filter(["status", "chosen", "n_needed", *_RENAMED, "lesion_bound"]).rename(columns=_RENAMED)
    )
    # These patients had no part in the first λ, so they do test that one.
    old = assessed(method.fitted | {"rules": [method.fit]})["test_risk"].iloc[0] if method.fit else np.nan
    in_body = figures[[*_IN_BODY]].rename(columns=_IN_BODY)
    return table.assign(risk_of_old_rule=old).join(in_body), review
