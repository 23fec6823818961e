"""`ctuq pack`: a study's networks and calibration, without its images, patient ids and paths."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ctuq.api.study import Study
from ctuq.errors import InputError
from ctuq.io.storage import atomic, temporary_folder, write_json
from ctuq.io.tables import write_csv
from ctuq.layout import SCANNER
from ctuq.methods.registry import FBP
from ctuq.models.calibrated import Calibrated
from ctuq.physics.scanner_file import read_spec, write_spec
from ctuq.study.loading import StoredModel, load_model
from ctuq.study.migrations.files import FORMAT
from ctuq.study.packed import is_pack, write_pack
from ctuq.study.recalibrated import write_model
from ctuq.study.seen import read_seen, write_seen
from ctuq.study.stored import StoredStudy

# Their rows are methods, never patients.
_TABLES = {
    "ssim",
    "calibration",
    "rcps",
    "shift",
    "cost",
    "nodules",
    "inventions",
    "quantities",
    "leaderboard",
}
_PLACES = {
    "data": ("path", "splits"),
    "download": ("folder", "base_url", "catalogue"),
    "nodules": ("annotations",),
    "cluster": ("account", "cpu_partition", "gpu_partition"),
}
_LONGEST_TEXT = 300


def pack(
    path: Path, out: Path, methods: Sequence[str] = (), calibrated_on: str = "", also: Sequence[Path] = ()
) -> list[str]:
    """Pack `methods`, by default all that are built in, and return them. `calibrated_on` names the data.

    The studies in `also` have the same networks, and add their calibrations.
    """
    study = StoredStudy.read(path)
    if out.exists() and (not is_pack(out) or out.resolve() == study.path):
        raise InputError(f"{out} is in the way, and is not an earlier pack to replace. Give another --out.")
    if len(calibrated_on := " ".join(calibrated_on.split())) > _LONGEST_TEXT:
        raise InputError(f"--calibrated-on takes at most {_LONGEST_TEXT} letters.")
    if also and not calibrated_on:
        raise InputError("With --also, say in --calibrated-on who the patients of all the calibrations are.")
    loaded = [load_model(study, name) for name in _chosen(study, methods)]
    for other in map(StoredStudy.read, also):
        loaded = _with_calibrations(loaded, other)
    names = [one.model.name for one in loaded]
    with temporary_folder() as folder:
        description = _description(study, names, calibrated_on)
        write_json(folder / "study.json", description)
        write_seen(read_seen(study), folder)
        write_spec(read_spec(study.folder / SCANNER), folder / SCANNER)
        for one in loaded:
            write_model(one, description["settings"], folder, in_pack=True)
        for title, table in Study(study.path).tables.items():
            if title in _TABLES:
                write_csv(table[table["method"].isin(names)], folder / "tables" / f"{title}.csv")
        with atomic(out) as partial:
            write_pack(folder, partial)
            # Its projector is built anew, so it is tried before anyone relies on it.
            if unlike := [
                name for name in names if load_model(StoredStudy.read(partial), name).model.changed
            ]:
                raise InputError(
                    f"Once packed, {unlike[0]} would give other results. Share the folder instead."
                )
    return names


def _with_calibrations(loaded: Sequence[StoredModel], other: StoredStudy) -> list[StoredModel]:
    """Add the calibrations of `other` to those methods that both have calibrated."""

    def sampler(one: StoredModel) -> list[Any]:
        name, settings = one.model.name, one.study.settings
        weights = [one.files[path] for path in one.study.weights(name)]
        drawing = settings.model_dump(
            include={"seed": True, "ensemble": True, "compute": {"mixed_precision"}}
        )
        return [weights, settings.options(name), drawing, one.model.changed]

    joined = list(loaded)
    for place, one in enumerate(loaded):
        if not (one.model.calibration and (name := one.model.name) in other.methods):
            continue
        if calibration := (theirs := load_model(other, name)).model.calibration:
            if sampler(theirs) != sampler(one):
                raise InputError(
                    f"{other.path} has another {name}, so its calibrations do not hold for this one."
                )
            others = [*one.model.others, Calibrated(calibration, theirs.model.review), *theirs.model.others]
            joined[place] = replace(one, model=replace(one.model, others=others))
    if joined == loaded:
        raise InputError(f"{other.path} has no calibration of a method that is packed. Leave it out.")
    return joined


def _chosen(study: StoredStudy, methods: Sequence[str]) -> list[str]:
    plugins = study.settings.plugins
    wanted = {*map(study.choose, methods)} or {name for name in study.methods if name not in plugins}
    if own := sorted(wanted & plugins.keys()):
        raise InputError(
            f"{own[0]} is a plug-in, and a pack holds no code. Share the study's folder instead."
        )
    if not any(map(study.calibration_files, wanted)):
        raise InputError(
            f"A pack needs a built-in method with intervals, and none is among {', '.join(sorted(wanted))}."
        )
    return [name for name in study.methods if name in {FBP, *wanted}]


def _description(study: StoredStudy, methods: Sequence[str], calibrated_on: str) -> dict[str, Any]:
    """Make study.json from a list of what may go in, so that nothing private slips through."""
    settings = study.settings.model_dump(mode="json")
    for section, keys in _PLACES.items():
        settings[section] |= dict.fromkeys(keys)
    settings["comparison"]["ablation"] = False
    settings["methods"] = {
        name: own | {"enabled": name in methods}
        for name, own in settings["methods"].items()
        if "sampler" not in own
    }
    packed = {"calibrated_on": calibrated_on or study.description.get("packed", {}).get("calibrated_on", "")}
    return {key: study.description[key] for key in ("preset", "commit", "packages", "hardware")} | {
        "format": FORMAT,
        "packed": packed | {"phantoms": study.calibrated_on_phantoms},
        "simulation_side": study.simulation_side,
        "departures": [],
        "accepted_models": {},
        "accepted_data": [],
        "settings": settings,
        "preset_settings": settings,
    }
