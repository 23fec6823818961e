"""`ctuq run --over`, and the ablation of `crps`: the conditions, and the table that joins their results."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ctuq.errors import InputError
from ctuq.io.output_folder import OutputFolder
from ctuq.pipeline.request import Request
from ctuq.pipeline.sweeps.conditions import announce, run_conditions
from ctuq.pipeline.sweeps.grid import folder_name
from ctuq.study.settings.layers import as_cell, as_typed, flatten
from ctuq.study.settings.schema import Settings
from ctuq.uq.quantiles import order_statistics

_WITH_TABLES = {"all", "tables", "figures", "report"}


@dataclass(frozen=True)
class Command:
    """What the user typed. `request(changes, folder)` and `settings(changes)` add further settings to it."""

    out: Path
    targets: Sequence[str]
    flags: Sequence[str]
    dry_run: bool
    request: Callable[[Mapping[str, Any], Path], Request]
    settings: Callable[[Mapping[str, Any]], Settings]


def sweep(command: Command, grid: Sequence[Mapping[str, Any]]) -> None:
    """Check the settings of every condition in `grid`, and then run them all."""
    conditions, values = {}, []
    for typed in grid:
        changes = {"comparison.ablation": False, **typed}
        try:
            flat = flatten(command.settings(changes).model_dump(mode="json"))
        except InputError as error:
            raise InputError(f"With {_title(typed)}: {error}") from error
        values.append(own := {key: flat.get(key, value) for key, value in typed.items()})
        if (title := _title(own)) in conditions:
            raise InputError(f"--over gives {title} twice. Remove one.")
        conditions[title] = command.request(changes, command.out / "conditions" / folder_name(own))
    _run("sweep", command, conditions, command.targets, values)


def ablate(command: Command, settings: Settings) -> None:
    """Train one member of `crps` as it is, and without each of its parts."""
    parts: dict[str, dict[str, Any]] = {
        "all parts": {},
        "no sinogram": {"iterations": 0, "robust": False, "last_move": 0},
        "no gradient input": {"gradient_input": False},
        "no last move": {"last_move": 0},
        "no robust move": {"robust": False},
        "no varied texture": {"varied_texture": 0},
        "no region score": {"region_weight": 0},
    }
    ensemble = settings.ensemble
    alone: dict[str, Any] = {
        f"methods.{name}.enabled": False for name in settings.methods.enabled() if name != "crps"
    }
    alone |= {"ensemble.seeds": ensemble.seeds[:1], "ensemble.samples": _enough_samples(settings)}
    alone |= {"methods.crps.temperature": 1, "shift.kinds": ["metal"] if "metal" in settings.shifts else []}
    alone |= {"rcps.procedures": [*dict.fromkeys(["additive", settings.rcps.procedure])]}
    alone |= {"comparison.leaderboard": True, "comparison.toolbox_pixels": 0, "comparison.ablation": False}
    alone |= {"comparison.divisions": 0}
    conditions = {}
    for part, options in parts.items():
        changes = alone | {f"methods.crps.{name}": value for name, value in options.items()}
        folder = command.out / "ablation" / part.replace(" ", "-")
        conditions[f"Ablation, {part}"] = command.request(changes, folder)
    _run("ablation", command, conditions, ["tables"], [{"variant": part} for part in parts])


def _run(
    name: str,
    command: Command,
    conditions: Mapping[str, Request],
    targets: Sequence[str],
    values: Sequence[Mapping[str, Any]],
) -> None:
    if command.dry_run:
        announce(conditions, targets)
        return
    from ctuq.report.sweep_results import FILES, write_results  # pandas and matplotlib

    folder = OutputFolder(command.out, name)
    folder.check(FILES[name])
    run_conditions(conditions, targets, command.flags, command.out)
    if _WITH_TABLES.isdisjoint(targets):
        return
    with folder.staging(resumable=False):
        studies = [request.study for request in conditions.values()]
        shown = write_results(
            name,
            [{key: as_cell(value) for key, value in own.items()} for own in values],
            studies,
            folder.stage,
        )
        folder.publish({}, marker=FILES[name][0])
    print(f"\n{shown}\n\nTable: {folder.path / FILES[name][0]}")


def _enough_samples(settings: Settings) -> int:
    """Return the least sample count, from the study's own up, that gives one member quantiles."""
    samples = settings.ensemble.samples
    while True:
        try:
            order_statistics(samples * settings.options("crps")["heads"], settings.ensemble.alpha)
        except InputError:
            samples += 1
        else:
            return samples


def _title(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{key}={as_typed(value)}" for key, value in values.items())
