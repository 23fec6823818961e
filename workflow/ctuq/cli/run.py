"""`ctuq run`."""

from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from ctuq.errors import InputError
from ctuq.layout import PRESETS, TARGETS
from ctuq.pipeline.launcher import launch
from ctuq.pipeline.request import make_request
from ctuq.study.settings.layers import from_file, from_mapping, from_pair


def run(arguments: Namespace, flags: Sequence[str]) -> None:
    words = list(arguments.words)
    preset = words.pop(0) if words and words[0] in PRESETS else None
    for word in words:
        if word in PRESETS:
            raise InputError(f"Name one preset, before any target, as in: ctuq run {word} figures")
        if word not in TARGETS:
            raise InputError(
                f"{word!r} is neither a preset ({', '.join(PRESETS)}) nor a target ({', '.join(TARGETS)})."
            )
    paths = {"data.path": arguments.data, "data.splits": arguments.splits}
    layers = [
        *map(from_file, arguments.configfile),
        *map(from_pair, arguments.set),
        from_mapping({key: path for key, path in paths.items() if path is not None}, Path()),
    ]
    request = make_request(preset, "demo", arguments.out, layers, words, arguments.accept_models)
    request.slurm, request.settings_files = arguments.slurm, [path.resolve() for path in arguments.configfile]
    ran, headline = (
        launch(request, words or ["all"], arguments.dry_run, flags),
        request.study / "headline.txt",
    )
    if ran and headline.exists() and (request.redraw or not words or {"all", "report"} & {*words}):
        print(f"\n{headline.read_text(encoding='utf-8').rstrip()}\n\nReport: {request.study / 'report.html'}")
