"""Which files belong together by their names. The Snakefile imports this: the standard library only."""

import re
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from ctuq.errors import InputError

_MEASURED = re.compile(r"(?:[_-](?:limited|sparse))?\.\w+$")
_REFERENCE = re.compile(r"[_-](?:full|reference)\.\w+$")
_LIMITED, _FULL, _MASK = "_limited.mat", "_full.mat", "_recon_fbp_seg.png"


def references(files: Iterable[str]) -> dict[str, list[str]]:
    """Map each NAME or NAME_limited among `files` to any NAME_full and NAME_reference beside it."""
    offered: dict[str, list[str]] = {}
    measured = {}
    for file in files:
        if found := _REFERENCE.search(file.lower()):
            offered.setdefault(file.lower()[: found.start()], []).append(file)
        else:
            measured[file] = _MEASURED.sub("", file.lower())
    return {file: offered[stem] for file, stem in measured.items() if stem in offered}


class Disc(NamedTuple):
    """A test disc of HTC 2022, such as `07a`, and its files."""

    name: str
    limited: str
    full: str
    mask: str


def challenge_discs(root: Path, files: Iterable[str]) -> list[Disc]:
    """List the discs among `files` that have a limited arc, by name. The training discs have none."""
    named = {file.lower(): file for file in files}
    discs: dict[str, Disc] = {}
    for stem in (file.removesuffix(_LIMITED) for file in named if file.endswith(_LIMITED)):
        limited, name = named[stem + _LIMITED], PurePosixPath(stem).name.removeprefix("htc2022_")
        if missing := [ending for ending in (_FULL, _MASK) if stem + ending not in named]:
            raise InputError(
                f"{root / limited} has no {limited[: -len(_LIMITED)]}{missing[0]} beside it, which gives its "
                "truth. Add that file, or take the disc out of the folder."
            )
        if name in discs:
            raise InputError(
                f"{root} holds the disc {name} twice: {discs[name].limited} and {limited}. Keep one."
            )
        discs[name] = Disc(name, limited, named[stem + _FULL], named[stem + _MASK])
    if len(discs) < 2:
        raise InputError(
            f"The study needs at least two measured discs, and {root} has {len(discs)}. Give --data the "
            f"folder with the test data of HTC 2022 (doi:10.5281/zenodo.8041800): files named *{_LIMITED}."
        )
    return [discs[name] for name in sorted(discs)]
