"""Another acquisition than the study's own: a user's changes to the grid and to the settings of `scan`."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ctuq.errors import InputError
from ctuq.io.array_like import without_torch
from ctuq.study.settings.layers import as_cell, as_typed, flatten, nest
from ctuq.study.settings.resolve import overlay
from ctuq.study.settings.schema import Settings
from ctuq.study.stored import StoredStudy

if TYPE_CHECKING:  # it needs torch
    from ctuq.data.inputs import Inputs

SIZE, NATIVE = "data.size", "native"
# In one sweep, calibration or evaluation.
MOST_CONDITIONS = 64

# Settings by their names under `scan`, such as {"views": 36}, and perhaps a `size`.
Changes = Mapping[str, Any]


@dataclass(frozen=True)
class Acquisition:
    """The `changes` to a study's settings, by dotted key. The size may still be NATIVE.

    At another size the simulation's grid stays near `simulation_side`, so that no scan is enlarged.
    """

    changes: dict[str, Any]
    simulation_side: int | None = None

    @classmethod
    def of(cls, study: StoredStudy, scan: Changes | None, size: int | str | None) -> "Acquisition":
        if not isinstance(scan, Mapping | None):
            raise InputError(f"scan must be a dict of settings, such as {{'views': 36}}, not {scan!r:.80}.")
        changes = {} if size is None else {SIZE: _plain(size)}
        for typed, value in (scan or {}).items():
            key = str(typed).strip().lower()
            key = SIZE if key == "size" else key if "." in key else f"scan.{key}"
            if key == "scan.kind" or not (key == SIZE or key.startswith("scan.")):
                raise InputError(
                    f"{key[:80]} belongs to the training. Only the size and the other settings under scan, "
                    "such as scan.views, can change afterwards."
                )
            if key in changes:
                raise InputError(f"{key} is given twice. Remove one.")
            changes[key] = _plain(value)
        return cls(changes, study.simulation_side)

    def settings(self, own: Settings, inputs: "Inputs | None" = None) -> Settings:
        """Return the study's `own` settings with these changes. `inputs` have the native size."""
        if not self.changes:
            return own
        changes, size = dict(self.changes), own.data.size
        if self.is_native:
            changes[SIZE] = _native_size(inputs, size) if inputs else size
        new = overlay(own.model_dump(mode="json"), [nest(changes)])
        if new.data.size != size and new.scan.kind == "denoising":
            raise InputError("This study denoises images, and so takes no other size.")
        if new.data.size != size and self.simulation_side and "scan.oversample" not in changes:
            finer = min(max(self.simulation_side // new.data.size, 1), 8)
            new.scan = new.scan.model_copy(update={"oversample": finer})
        for key, other in new.scan.without_effect().items():
            if f"scan.{key}" in changes:
                raise InputError(f"scan.{key} has no effect, since scan.{other} overrules it. Leave one out.")
        if cause := new.scan.conflict(new.data.size):
            raise InputError(f"The settings do not fit together: {cause}.")
        return new

    @property
    def is_native(self) -> bool:
        return str(self.changes.get(SIZE)).strip().lower() == NATIVE

    def cells(self, settings: Settings) -> dict[str, Any]:
        """Return the changed keys with their checked values in `settings`, as a table shows them."""
        flat = flatten(settings.model_dump(mode="json", include={"data", "scan"}))
        return {key: as_cell(flat[key]) for key in self.changes}

    def options(self, settings: Settings) -> str:
        """Return the words that ask a command for it, each after a space."""
        words = [
            ["--size", str(value)] if key == SIZE else ["--set", f"{key}={as_typed(value)}"]
            for key, value in self.cells(settings).items()
        ]
        return "".join(f" {shlex.join(pair)}" for pair in words)


def several(
    study: StoredStudy, scan: Changes | Sequence[Changes] | None, size: int | str | None
) -> list[Acquisition]:
    """Return an acquisition for each entry of `scan`, or one for a single dict."""
    listed = scan if isinstance(scan, list | tuple) else [scan]
    if not 0 < len(listed) <= MOST_CONDITIONS:
        raise InputError(f"scan lists {len(listed):,} acquisitions. Give 1 to {MOST_CONDITIONS}.")
    return [Acquisition.of(study, one, size) for one in listed]  # type: ignore[arg-type]


def distinct_settings(acquisitions: Sequence[Acquisition], own: Settings, inputs: "Inputs") -> list[Settings]:
    """Return the `settings` of each, and refuse two that are the same."""
    each = [one.settings(own, inputs) for one in acquisitions]
    for number, (one, settings) in enumerate(zip(acquisitions, each, strict=True)):
        if settings in each[:number]:
            raise InputError(f"The acquisition{one.options(settings)} is given twice. Remove one.")
    return each


def _native_size(inputs: "Inputs", own: int) -> int:
    if inputs.sinograms:
        if len(inputs.scans) or not all(one.found.native_size for one in inputs.sinograms.values()):
            raise InputError(
                "Only scans have a native size, and a scanner's own files when they are alone. The input "
                "holds other sinograms, so give a number."
            )
        return own  # they have their grid already
    sides = sorted({int(side) for side in inputs.scans[["rows", "cols"]].max(axis=1)})
    if len(sides) > 1:
        raise InputError(
            f"The scans have {sides[0]} to {sides[-1]} pixels a side, so none is native. Give a number."
        )
    return sides[0]


def _plain(value: Any) -> Any:
    value = list(value) if isinstance(value, range | tuple) else without_torch(value)
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value
