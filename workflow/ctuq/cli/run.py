"""`ctuq run`."""

from argparse import Namespace
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ctuq.errors import InputError
from ctuq.layout import PRESETS, TARGETS
from ctuq.pipeline.launcher import launch
from ctuq.pipeline.request import Request, make_request
from ctuq.pipeline.sweeps.grid import read_grid
from ctuq.pipeline.sweeps.sweep import Command, ablate, sweep
from ctuq.study.settings.layers import from_file, from_mapping, from_pair
from ctuq.study.settings.resolve import resolve

_DEFAULT = "demo"


def run(arguments: Namespace) -> None:
    preset, targets = _preset_and_targets(arguments.words)
    paths = {"data.path": arguments.data, "data.splits": arguments.splits}
    paths = {key: path for key, path in paths.items() if path is not None}
    layers = [
        *map(from_file, arguments.configfile),
        *map(from_pair, arguments.set),
        from_mapping(paths, Path()),
    ]

    def request_for(changes: Mapping[str, Any], out: Path | None) -> Request:
        own = [*layers, from_mapping(changes, Path())]
        request = make_request(preset, _DEFAULT, out, own, targets, arguments.accept_models)
        request.slurm = arguments.slurm
        request.settings_files = [path.resolve() for path in arguments.configfile]
        return request

    command = Command(
        (arguments.out or Path("results", preset or _DEFAULT)).resolve(),
        targets or ["all"],
        arguments.flags,
        arguments.dry_run,
        request_for,
        lambda changes: resolve(preset or _DEFAULT, [*layers, from_mapping(changes, Path())]),
    )
    if arguments.over:
        grid = read_grid(arguments.over)
        if twice := sorted(paths.keys() & grid[0].keys()):
            raise InputError(
                f"--over varies {twice[0]}, which --data or --splits sets as well. Leave that out."
            )
        return sweep(command, grid)
    request = request_for({}, arguments.out)
    ran = launch(request, command.targets, command.dry_run, command.flags)
    headline = request.study / "headline.txt"
    if ran and headline.exists() and (request.redraw or {"all", "report"} & {*command.targets}):
        print(f"\n{headline.read_text(encoding='utf-8').rstrip()}\n\nReport: {request.study / 'report.html'}")
    if request.settings.comparison.ablation and "all" in command.targets and not command.flags:
        ablate(command, request.settings)


def _preset_and_targets(typed: Sequence[str]) -> tuple[str | None, list[str]]:
    words = list(typed)
    preset = words.pop(0) if words and words[0] in PRESETS else None
    for word in words:
        if word in PRESETS:
            raise InputError(f"Name one preset, before any target, as in: ctuq run {word} figures")
        if word not in TARGETS:
            raise InputError(
                f"{word!r} is neither a preset ({', '.join(PRESETS)}) nor a target ({', '.join(TARGETS)})."
            )
    return preset, words
