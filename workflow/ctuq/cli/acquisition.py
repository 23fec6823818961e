"""From --set and --over to the `scan` that a study's methods take."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

from ctuq.errors import InputError
from ctuq.pipeline.sweeps.grid import read_grid
from ctuq.study.settings.layers import flatten, from_pair, merge


def changes(pairs: Sequence[str]) -> dict[str, Any]:
    """Return the settings of --set by dotted key."""
    return flatten(reduce(merge, map(from_pair, pairs), {}))


def grid(pairs: Sequence[str], over: Sequence[str]) -> list[dict[str, Any]]:
    """Return the settings of each acquisition: those that --over varies, and then those of --set."""
    fixed, varied = changes(pairs), read_grid(over)
    if twice := sorted(fixed.keys() & varied[0].keys()):
        raise InputError(f"--over varies {twice[0]}, which --set sets as well. Leave that out.")
    return [own | fixed for own in varied]
