"""Set a study's λ and review threshold again on a site's own patients, in a new study folder."""

import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from ctuq.apply import site
from ctuq.apply.inputs import Inputs, as_text, from_paths
from ctuq.apply.loaded_method import Method
from ctuq.apply.site_fit import check_enough, fit
from ctuq.datasets.patients import describe_patients
from ctuq.domains.choice import domain_of
from ctuq.errors import InputError
from ctuq.evaluation.intervals import chosen_fit
from ctuq.evaluation.probe import write_probe
from ctuq.io.output_folder import OutputFolder
from ctuq.io.records import Records
from ctuq.io.storage import file_digest, write_json
from ctuq.io.tables import stack, write_csv, write_table
from ctuq.layout import SCANNER, probe_file
from ctuq.study.integrity import site_receipt
from ctuq.study.provenance import describe
from ctuq.study.receipts import Receipt, write_receipt
from ctuq.study.settings.layers import flatten
from ctuq.study.stored import StoredStudy

_PARTS = (
    "study.json",
    "report.html",
    "data",
    "figures",
    "measurements",
    "models",
    "receipts",
    "scores",
    "tables",
)


@dataclass(frozen=True)
class Recalibration:
    """`rcps` is the new table, `reviews` each sampler's threshold, and `left_out` the unfit patients."""

    rcps: pd.DataFrame
    reviews: dict[str, dict[str, Any]]
    settings: dict[str, Any]
    patients: int
    slices: int
    left_out: dict[str, str]
    skipped: pd.DataFrame
    patient_notes: list[str]


def recalibrate(
    folder: Path,
    data: Path,
    new: Path,
    *,
    methods: Sequence[str] = (),
    changes: Mapping[str, Mapping[str, Any]],
    progress: Callable[[int, int], None],
) -> Recalibration:
    """`methods` are the samplers to keep, by default all. `changes` replace settings, section by section."""
    study, out = StoredStudy.read(folder), OutputFolder(new, "calibrate")
    if out.path.is_relative_to(study.folder):
        raise InputError(
            f"{new} is the study or lies inside it, and that stays untouched. Give another --out."
        )
    out.check(_PARTS)
    samplers = list(dict.fromkeys(map(study.choose, methods))) or study.settings.samplers
    if plain := [name for name in samplers if name not in study.settings.samplers]:
        raise InputError(
            f"{plain[0]} has no intervals to calibrate. Choose from {', '.join(study.settings.samplers)}."
        )
    settings = _new_settings(study, samplers, changes)
    loaded = [
        Method(study, name)
        for name in study.methods
        if name in samplers or name not in study.settings.samplers
    ]

    seen, found = site.seen_slices(study), from_paths([data], None, out.earlier())
    left_out = site.unfit_patients(found.scans, seen)
    scans = found.scans[~found.scans["patient"].isin(left_out)]
    notes = describe_patients(scans)
    check_enough(data, scans["patient"].nunique(), len(left_out), settings["rcps"], notes)
    chosen = site.choose_slices(scans, settings["data"]["slices_per_patient"], settings["seed"])
    patients = chosen["patient"].tolist()

    with out.staging(resumable=True):
        records = _predict(loaded, replace(found, scans=chosen), out.scratch, progress)
        tables, reviews = {}, {}
        for method in loaded:
            if method.samples:
                rules, review, table = fit(method, records[method.name], patients, settings)
                tables[method.name], reviews[method.name] = table, review
                for path, content in zip(study.calibration_files(method.name), (rules, review), strict=True):
                    write_json(out.stage / path, content)
                rule = chosen_fit(rules, study.settings.rcps.procedure)
                write_probe(out.stage / probe_file(method.name), method.probe, rule, domain_of(settings))
            _copy_networks(method, settings, out.stage)
        reasons = {as_text(patient): as_text(reason) for patient, reason in left_out.items()}
        done = Recalibration(
            stack(tables),
            reviews,
            settings,
            len(set(patients)),
            len(chosen),
            reasons,
            found.skipped_table(),
            notes,
        )
        write_table(done.rcps, out.stage / "tables" / "rcps")
        write_csv(chosen, out.stage / site.SLICES)
        write_json(out.stage / site.SEEN, seen)
        write_json(out.stage / "data" / "left_out.json", done.left_out)
        write_csv(done.skipped, out.stage / "data" / "skipped.csv")
        write_json(out.stage / "study.json", _description(study, done))
        out.publish({}, marker="study.json")
    return done


def _new_settings(
    study: StoredStudy, samplers: Sequence[str], changes: Mapping[str, Mapping[str, Any]]
) -> dict[str, Any]:
    settings = study.settings.model_dump(mode="json")
    for section, values in changes.items():
        settings[section] |= values
    settings["rcps"]["procedures"] = [settings["rcps"]["procedure"]]
    for name in set(study.settings.samplers) - set(samplers):
        settings["methods"][name]["enabled"] = False
    return settings


def _predict(
    methods: Sequence[Method], inputs: Inputs, folder: Path, progress: Callable[[int, int], None]
) -> dict[str, Records]:
    paths: dict[Method, list[Path]] = {method: [] for method in methods if method.samples}
    for done, item in enumerate(inputs.items(methods[0].scanner, methods[0].study.settings.seed), start=1):
        for method, files in paths.items():
            files.append(method.predict_into(folder, item.measured)[0])
        progress(done, len(inputs))
    return {method.name: Records(files) for method, files in paths.items()}


def _copy_networks(method: Method, settings: Mapping[str, Any], stage: Path) -> None:
    """With a receipt that ties them to the new calibration."""
    networks = [SCANNER, *method.study.weights(method.name)]
    for path in networks:
        (stage / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(method.study.folder / path, stage / path)
    sections = ("seed", "ensemble.", "rcps.", "compute.mixed_precision", f"methods.{method.name}.")
    used = {
        key: value
        for key, value in flatten(settings).items()
        if key.startswith(sections) and not {"sampler", "tracked_files"} & set(key.split(".")[2:3])
    }
    inputs = {path: method.files[path] for path in networks}
    written = [*method.study.calibration_files(method.name), *[probe_file(method.name)] * method.samples]
    outputs = {path: file_digest(stage / path) for path in written}
    write_receipt(stage, site_receipt(method.name), Receipt(used, {}, method.tracked, inputs, outputs))


def _description(study: StoredStudy, done: Recalibration) -> dict[str, Any]:
    """What describes the training stays. What describes the calibration is new."""
    now = describe(study.preset, done.settings, {})
    facts = {"from": as_text(study.folder.name), "patients": done.patients, "slices": done.slices}
    facts |= {"patient_notes": done.patient_notes}
    facts |= {key: now[key] for key in ("commit", "packages", "hardware")}
    departures = [*now["departures"], "The intervals were set on other patients, and have not been tested."]
    return study.description | {
        "format": now["format"],
        "departures": departures,
        "recalibrated": facts,
        "settings": done.settings,
    }
