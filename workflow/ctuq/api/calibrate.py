"""Set a study's λ and review thresholds again, on a user's own patients."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ctuq.api.calibration_set import check_enough, describe_units, only, scans_or_pairs
from ctuq.data.index.indexing import describe_notices
from ctuq.data.inputs import Inputs, MeasuredSlice
from ctuq.data.nodule_slices import with_nodules
from ctuq.data.output_unit import output_domain
from ctuq.data.patients.splits import spread_slices
from ctuq.domains.domain import Domain, Lesions
from ctuq.errors import InputError
from ctuq.evaluation.coverage.tally import assess
from ctuq.io.records import Record
from ctuq.io.tables import stack
from ctuq.io.text import as_text
from ctuq.models.calibrated import CalibrationSet
from ctuq.models.calibration.calibration import Calibration
from ctuq.models.calibration.fitting import RiskControl
from ctuq.models.calibration.procedures import LESION
from ctuq.study.loading import StoredModel
from ctuq.study.recalibrated import NewCalibration, Recalibration
from ctuq.study.seen import describe_namesakes, leaked_patients
from ctuq.study.settings.resolve import preset_layer, validate
from ctuq.study.settings.schema import Settings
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


def new_settings(study: StoredStudy, methods: Sequence[str], changes: Mapping[str, Any]) -> Settings:
    """Keep `methods` and those that give one image. `changes` replace settings of `rcps` and `data`."""
    settings = study.settings.model_dump(mode="json")
    for name in set(study.settings.with_intervals) - set(methods):
        settings["methods"][name]["enabled"] = False
    if settings["rcps"]["within"] == "image":  # as in every study of an earlier format
        settings["rcps"]["within"] = preset_layer(study.preset)["rcps"]["within"]
    for key, value in changes.items():
        settings["rcps" if key in settings["rcps"] else "data"][key] = value
    settings["rcps"]["procedures"] = [settings["rcps"]["procedure"]]
    checked = validate(settings)
    if checked.rcps.procedure == LESION and not checked.has_nodules:
        raise InputError("The procedure lesion needs a study that inserts nodules. Choose another.")
    return checked


def recalibrate(
    models: Sequence[StoredModel],
    given: Inputs,
    settings: Settings,
    seen: frozenset[str],
    progress: Callable[[int, int], None],
    cache: Path | None = None,
    grouped: bool = True,
) -> Recalibration:
    """Calibrate `models` on the scans or pairs that were `given`, but for patients whom they have `seen`."""
    found, rows = scans_or_pairs(given)
    leaked = leaked_patients(rows, seen)
    rows = rows[~rows["patient"].isin(leaked)]
    check_enough(given, rows, len(leaked), settings.rcps.model_dump())
    caps = dict.fromkeys(sorted(set(rows["patient"])), settings.data.slices_per_patient)
    chosen = spread_slices(rows, caps, settings.seed).assign(split="calibration")
    domain, shown, done = given.target.domain, output_domain(found), count(1)
    risk, methods, tables = RiskControl(**settings.rcps.model_dump()), {}, {}
    for loaded in models:
        inputs = only(found, chosen, replace(given.target, fbp_only=loaded.target.fbp_only))
        lesions = domain.lesions if settings.has_nodules else None
        data = loaded.model.calibration_set(
            inputs.slices(),
            len(chosen),
            partial(_with_nodules, lesions, inputs, settings) if lesions else None,
            cache,
            lambda: progress(next(done), len(chosen) * len(models)),
        )
        data, risk = data._replace(scope=replace(data.scope, grouped=grouped)), _possible(risk, data)
        model = loaded.model.calibrate(data, risk, settings.shift.false_alarm, settings.seed)
        assert model.calibration
        methods[model.name] = NewCalibration(model.calibration, model.review, loaded.identity(model))
        table = calibration_table(model.calibration, data, domain, loaded.model.calibration)
        table[[name for name in table if name.endswith("_hu")]] *= shown.span / domain.span
        tables[model.name] = table
    rcps = settings.rcps.model_copy(update={"procedure": risk.procedure, "procedures": list(risk.procedures)})
    notices = found.notes() if found.sinograms else describe_notices(chosen)
    return Recalibration(
        settings.model_copy(update={"rcps": rcps}),
        methods,
        stack(tables),
        shown.unit,
        shown.vocabulary,
        chosen,
        {as_text(patient): as_text(domain.vocabulary.prose(reason)) for patient, reason in leaked.items()},
        found.skipped_table(),
        describe_units(rows),
        notices + describe_namesakes(rows, seen),
        seen,
    )


def calibration_table(
    new: Calibration, data: CalibrationSet, domain: Domain, old: Calibration | None = None
) -> pd.DataFrame:
    """Return the rows of the table `rcps`, with what the `new` and the `old` intervals give on `data`."""

    def assessed(calibration: Calibration) -> pd.DataFrame:
        return assess(replace(calibration, curves={}), data.predictions, data.patients, domain)["rcps"]

    figures = assessed(new)
    table = figures[_FIT].assign(**dict.fromkeys(_RENAMED, np.nan))
    kept = figures.filter(["status", "chosen", "n_needed", *_RENAMED, "lesion_bound"]).rename(
        columns=_RENAMED
    )
    # These patients had no part in the old λ, so they do test that one.
    old_risk = assessed(replace(old, fits=[old.chosen]))["test_risk"].iloc[0] if old else np.nan
    return (
        table.join(kept).assign(risk_of_old_rule=old_risk).join(figures[[*_IN_BODY]].rename(columns=_IN_BODY))
    )


def _with_nodules(lesions: Lesions, inputs: Inputs, settings: Settings, one: MeasuredSlice) -> Record:
    pixel_mm = inputs.pixel_mm(one.place) or inputs.target.nominal_pixel_mm
    return with_nodules(
        lesions, one.scanner, one.measured, pixel_mm, settings.nodules.diameters_mm, settings.seed
    )


def _possible(risk: RiskControl, data: CalibrationSet) -> RiskControl:
    """Put `scaled` in the place of `lesion` where the patients have no lung, as in scans of the abdomen.

    No loss decides this, so the guarantee holds.
    """
    if risk.procedure != LESION:
        return risk
    inserted = zip(data.patients, data.with_nodules or (), strict=True)
    patients = len({patient for patient, one in inserted if one.extras["labels"].any()})
    if patients >= units_needed(risk.epsilon, risk.delta, risk.bound_for(patients, risk.bound)):
        return risk
    return replace(risk, procedure="scaled", procedures=["scaled"])
