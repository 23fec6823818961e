"""Whether a stored study's tables are those that the command line asks for, so that a redraw is enough."""

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from ctuq.pipeline.scan_source import Scans
from ctuq.study.code import plugin_code, tracked_digest
from ctuq.study.receipts import Receipt, differing, read_receipts
from ctuq.study.result_files import FACTS, check_results, lacking
from ctuq.study.settings.layers import Layer, flatten
from ctuq.study.settings.resolve import overlay, validate
from ctuq.study.settings.schema import Settings
from ctuq.study.stored import StoredStudy

# Settings that say where things are or how fast to go. Files are compared by their content instead.
_FILES = ("data.path", "data.splits", "nodules.annotations")
_PLACES = (*_FILES, "download.folder", "download.base_url", "download.attempts")
_PACE = ("compute.", "cluster.")


def obstacle_to_redrawing(
    folder: Path, stored: StoredStudy | None, preset: str | None, layers: Sequence[Layer]
) -> str | None:
    """Return why the study must be run rather than redrawn, if it must. Damaged tables raise InputError."""
    if (message := lacking(folder, stored.settings if stored else None)) or stored is None:
        return message
    if preset not in (None, stored.preset):
        return f"{folder} was made with the preset {stored.preset}, not {preset}. Name that one, or none."
    if difference := next(_differences(stored, layers), None):
        return (
            f"{folder} was made with {difference}. Leave the settings out to redraw it as it is, or leave "
            "the target out to bring it up to date."
        )
    check_results(stored)
    return None


def _differences(stored: StoredStudy, layers: Sequence[Layer]) -> Iterator[str]:
    if not any(layers):
        return
    preset = validate(stored.description["preset_settings"]).model_dump(mode="json")
    asked = overlay(preset | {"methods": preset["methods"] | stored.settings.plugins}, layers)
    old, new = (flatten(settings.model_dump(mode="json")) for settings in (stored.settings, asked))
    for name in asked.specs.keys() - stored.settings.specs.keys():
        yield f"no method {name}"
    for key in differing(new, old):
        without_effect = key in _PLACES or (key.startswith(_PACE) and key != "compute.mixed_precision")
        if not without_effect and not key.endswith(".sampler") and ".tracked_files" not in key:
            yield f"{key}={json.dumps(old.get(key))}, not {json.dumps(new.get(key))}"
    given = {key for layer in layers for key in flatten(layer)}
    for key, value in new.items():
        names_files = key in _FILES or key.endswith(".sampler") or ".tracked_files" in key
        if names_files and key in given:
            same = _same_content(stored, asked, key) if value and old.get(key) else None
            if not (value == old.get(key) if same is None else same):
                yield f"other files than {key}={json.dumps(value)} gives now"


def _same_content(stored: StoredStudy, asked: Settings, key: str) -> bool | None:
    """Tell whether the files that `key` names are those that the study read, or None without receipts."""
    receipts = read_receipts(stored.folder)
    if not any(name.startswith("index/") for name in receipts):
        return None
    if not _tables_follow_from(receipts):
        return False
    if key.startswith("methods."):
        method = key.split(".")[1]
        if method not in stored.methods:  # it was switched off, so no table depends on its files
            return True
        options = asked.options(method)
        trainings = [receipts[f"train/{method}-{seed}"] for seed in stored.settings.seeds(method)]
        trainings = trainings or [receipts[f"infer/{method}-0"]]
        class_name = options["sampler"].rpartition(":")[2]
        return all(
            plugin_code(method, options).items() <= receipt.code.items()
            and (receipt.content, receipt.settings["sampler_class"])
            == (tracked_digest(method, options), class_name)
            for receipt in trainings
        )
    cut = stored.settings.compute
    scans = Scans(asked.model_copy(update={"compute": cut}), stored.folder, stored.folder / ".snakemake")
    if key == "data.splits":
        return receipts["split"].content == scans.splits_digest()
    if key == "nodules.annotations":
        return "annotate" in receipts and receipts["annotate"].content == scans.annotations_digest()
    if asked.measured:
        return receipts["load"].content == scans.discs_digest()
    parts = [(receipts.get(f"index/{part}"), str(part)) for part in range(cut.data_jobs)]
    return all(receipt and receipt.content == scans.digest(part) for receipt, part in parts)


def _tables_follow_from(receipts: Mapping[str, Receipt]) -> bool:
    """Return False if a job behind the tables has since given another result, as in a stopped run."""
    makers = {path: receipt for receipt in receipts.values() for path in receipt.outputs}
    waiting, seen = [FACTS], {"study.json"}
    while waiting:
        if (maker := makers.get(waiting.pop())) is None:
            return False
        if any(
            path in makers and makers[path].outputs[path] != known for path, known in maker.inputs.items()
        ):
            return False
        waiting += maker.inputs.keys() - seen
        seen |= maker.inputs.keys()
    return True
