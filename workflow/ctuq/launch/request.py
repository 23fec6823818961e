"""What the user asked for, from the launcher's arguments or from plain Snakemake's config."""

import json
import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from ctuq.config.resolve import resolve
from ctuq.config.schema import Plugin, Settings
from ctuq.config.sources import Layer, flatten, from_mapping
from ctuq.errors import InputError
from ctuq.launch.scans import Scans
from ctuq.layout import PACKAGE, ROOT
from ctuq.models.registry import locate
from ctuq.provenance import SUMMARISED, read_study

# Every Snakemake process of a run, also on a compute node, takes the request from this variable.
VARIABLE = "CTUQ_REQUEST"
# The exit status of a staged run that wants the target `data` made first.
DATA_FIRST = 75
_PLACES = ("data.path", "data.splits", "download.", "compute.", "cluster.")


class Request(BaseModel):
    """`redraw` draws from the stored tables alone. `staged` lets the run stop to refresh the data first."""

    preset: str
    study: Path
    settings: Settings
    accept_models: bool = False
    redraw: bool = False
    staged: bool = False
    slurm: bool = False

    def check(self) -> None:
        """Refuse what is plainly wrong before the study folder is made."""
        if self.redraw:
            return
        Scans(self.settings, self.study).check()
        for name, method in self.settings.methods.enabled().items():
            if isinstance(method, Plugin):
                locate(name, method.model_dump())

    def export(self) -> None:
        """For the jobs, which start in the study folder and must run this very copy of the package."""
        os.environ[VARIABLE] = self.model_dump_json()
        paths = [] if ROOT.is_relative_to(PACKAGE) else [PACKAGE.parent]
        paths += [Path(path).resolve() for path in os.environ.get("PYTHONPATH", "").split(os.pathsep) if path]
        os.environ["PYTHONPATH"] = os.pathsep.join(dict.fromkeys(map(str, paths)))


def make_request(
    preset: str, study: Path | None, layers: Sequence[Layer], targets: Collection[str], accept_models: bool
) -> Request:
    settings = resolve(preset, layers)
    study = (study or Path("results", preset)).expanduser().resolve()
    if Scans(settings, study).kind == "luna16" and settings.download.folder is None:
        settings.download.folder = str(Path("downloads").resolve())
    if study.exists() and not study.is_dir():
        raise InputError(f"{study} is a file. Give a folder for the study.")
    stored = read_study(study) if (study / "study.json").exists() else None
    if stored and "recalibrated" in stored:
        raise InputError(f"{study} was made by `ctuq calibrate`. Give another folder with --out.")
    if targets and set(targets) <= {"figures", "report"}:
        obstacle = _obstacle_to_redrawing(study, stored, settings if any(layers) else None)
        if stored and not obstacle:
            settings = resolve("paper", [stored["settings"]])
            return Request(preset=stored["preset"], study=study, settings=settings, redraw=True)
        if "figures" in targets or (stored and not (study / "receipts").is_dir()):
            raise InputError(obstacle)
    # A forgotten word on the command line must not replace the paper's models with the demo's.
    if stored and stored["preset"] != preset and any(study.glob("models/*/*/*.pt")):
        raise InputError(
            f"{study} holds models of the preset {stored['preset']}, which {preset} would replace. "
            f"Run the preset {stored['preset']}, or give another folder with --out."
        )
    return Request(preset=preset, study=study, settings=settings, accept_models=accept_models)


def lacking(study: Path, files: Iterable[str]) -> str | None:
    """The message for a redraw of a study that lacks some of `files`."""
    if missing := [name for name in files if not (study / name).exists()]:
        return (
            f"Figures are drawn from a finished study's study.json, tables/ and summary/, and {study} lacks "
            f"{', '.join(missing)}. Copy that part of the study there, or run it without a target."
        )
    return None


def _obstacle_to_redrawing(
    study: Path, stored: Mapping[str, Any] | None, asked: Settings | None
) -> str | None:
    if message := lacking(study, ["study.json", "tables", "summary"]) or lacking(study, [SUMMARISED]):
        return message
    if stored is None or asked is None:
        return None
    theirs = flatten(stored["settings"])
    for key, value in flatten(asked.model_dump(mode="json")).items():
        if not key.startswith(_PLACES) and not key.endswith(".sampler") and theirs.get(key, value) != value:
            return (
                f"{study} was made with {key}={json.dumps(theirs[key])}, not {json.dumps(value)}. Leave the "
                "settings out to redraw it as it is, or leave the target out to bring it up to date."
            )
    return None


def from_snakemake(config: Mapping[str, Any], targets: Callable[[], Collection[str]]) -> Request:
    """`config` holds settings, and may hold `preset`, `out` and `accept_models`."""
    if VARIABLE in os.environ:
        return Request.model_validate_json(os.environ[VARIABLE])
    layer = dict(config)
    preset, out = str(layer.pop("preset", "paper")), layer.pop("out", None)
    accept = str(layer.pop("accept_models", False)).lower() in ("true", "yes", "1")
    request = make_request(preset, out and Path(str(out)), [from_mapping(layer, Path())], targets(), accept)
    request.export()
    return request
