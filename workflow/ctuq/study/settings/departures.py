"""How a study's settings differ from the paper's. Listed apart from config.yaml, which users may edit."""

from collections.abc import Mapping
from typing import Any

from ctuq.study.settings.layers import flatten

_DPS_EPOCHS = 10
_WIDTHS = [32, 32, 64, 64, 128, 256, 512]
_PAPER: dict[str, dict[str, Any]] = {
    "data": {"size": 256, "train_slices": 11220, "slices_per_patient": 1, "splits": None}
    | {"patients": {"validation": 100, "calibration": 256, "test": 100}},
    "scan": {"kind": "ct", "views": 72, "arc_degrees": 360, "snr_db": 50, "beam": "parallel"}
    | {"noise": "gaussian", "oversample": 1, "field_mm": 360}
    | dict.fromkeys(["source_mm", "detector_mm", "angles_degrees", "bins", "bin_mm", "centre_bin"])
    | dict.fromkeys(["photons", "arcs_degrees"]),
    "ensemble": {"samples": 128},
    "rcps": {"epsilon": 0.1, "delta": 0.05, "bound": "hoeffding", "procedure": "additive", "within": "image"},
    "methods.fbpconvnet": {"enabled": True, "widths": [64, 128, 256, 512, 1024], "patch": 1, "crop": None}
    | {"epochs": 50, "steps": None, "batch_size": 16, "learning_rate": 1e-4, "weight_decay": 1e-4}
    | {"decay_rate": False, "zero_start": False},
    "methods.dps": {"enabled": True, "widths": _WIDTHS, "critic_widths": _WIDTHS, "patch": 1, "crop": None}
    | {"epochs": _DPS_EPOCHS, "steps": None, "batch_size": 16, "learning_rate": 2e-4}
    | {"critic_learning_rate": None, "weight_decay": 1e-4, "critic_steps": 5, "gradient_penalty": 10}
    | {"drift_penalty": 0.001, "batch_norm": True, "warm_steps": 0, "averaging": 0, "anchor": 0}
    | {"centre_critic": False},
}


def departures(settings: Mapping[str, Any]) -> list[str]:
    """Return a sentence for each section of `settings` that differs from the paper and the slides."""
    flat, found = flatten(settings), []
    if flat["data.source"] == "htc":
        found.append("The data are generated and measured discs, not LUNA16.")
    elif flat["data.path"] is not None:
        found.append("The scans come from a folder, not from the LUNA16 download.")
    elif flat["data.source"] == "phantoms":
        found.append("The data are generated phantoms, not LUNA16.")
    elif flat["download.archives"] < 10 or flat["download.catalogue"]:
        found.append("The scans are not all ten archives of LUNA16.")
    if len(flat["ensemble.seeds"]) != 5:
        found.append(f"The ensembles' size is {len(flat['ensemble.seeds'])}, not 5.")
    for section, published in _PAPER.items():
        if f"{section}.sampler" in flat:
            found.append(f"{section}: a plug-in has this name, so the paper's method was not run.")
            continue
        # A splits file takes the place of the patient counts.
        keys = [key for key in flatten(published) if not (key.startswith("patients") and flat["data.splits"])]
        changes = [
            "the splits come from a file"
            if key == "splits"
            else f"{key} is {_text(ours)}, not {_text(theirs)}"
            for key in keys
            if (ours := flat[f"{section}.{key}"]) != (theirs := flatten(published)[key])
        ]
        if changes:
            found.append(f"{section}: {'; '.join(changes)}.")
    return found + epoch_reading(settings)


def epoch_reading(settings: Mapping[str, Any]) -> list[str]:
    """Return a sentence on how DPS counts epochs, if it is run. The paper can be read in two ways."""
    dps = settings["methods"]["dps"]
    if "sampler" in dps or not dps["enabled"]:
        return []
    batches = dps["critic_steps"] + 1
    if dps["steps"] is None:
        passes, unset = dps["epochs"] * batches, ""
        counted = f"epochs={dps['epochs']:g} draws {passes:g} passes over the training slices"
    else:
        unset = " and methods.dps.steps=null"
        counted = f"steps={dps['steps']} draws {dps['steps'] * batches} batches"
    if dps["warm_steps"]:
        counted += " after the warm start"
    return [
        f"methods.dps: {counted}, since only generator "
        f"steps are counted and critic steps take batches too. The paper's {_DPS_EPOCHS} epochs are "
        f"methods.dps.epochs={_DPS_EPOCHS}{unset} if they count generator steps, and "
        f"methods.dps.epochs={_DPS_EPOCHS / batches}{unset} if they count all batches."
    ]


def _text(value: Any) -> str:
    if isinstance(value, list):
        shown = [*map(_text, value)]
        return f"[{', '.join(shown if len(shown) < 12 else [*shown[:2], '…', shown[-1]])}]"
    return "unset" if value is None else f"{value:g}" if isinstance(value, float) else str(value).lower()
