"""From `--over KEY=[A,B]` to the conditions of a sweep."""

import hashlib
import json
import math
import re
from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any

from ctuq.errors import InputError
from ctuq.study.acquisitions import MOST_CONDITIONS
from ctuq.study.settings.layers import as_typed, flatten, from_mapping
from ctuq.study.settings.yaml_text import parse

_LONGEST_NAME = 80


def read_grid(options: Sequence[str]) -> list[dict[str, Any]]:
    """Return each condition's values by dotted key. The last key changes fastest."""
    axes: dict[str, list[Any]] = {}
    for option in options:
        typed, _, text = option.partition("=")
        values = parse(text, f"The value of --over {typed}")
        if not (typed.strip() and isinstance(values, list) and values):
            raise InputError(f"--over takes KEY=[A,B], such as 'scan.views=[18,36]', not {option[:200]!r}.")
        if any(isinstance(value, dict) for value in values):
            raise InputError(f"--over {typed} lists whole sections. Name one setting in it.")
        (key,) = flatten(from_mapping({typed: None}, Path()))
        if axes.setdefault(key, values) is not values:
            raise InputError(f"--over names {key} twice. Give all its values in one list.")
    if (count := math.prod(map(len, axes.values()))) > MOST_CONDITIONS:
        sizes = " × ".join(f"{len(values):,}" for values in axes.values())
        total = f"{sizes} = {count:,}" if len(axes) > 1 else sizes
        raise InputError(
            f"The grid has {total} conditions, and the limit is {MOST_CONDITIONS}. Give fewer values."
        )
    return [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]


def folder_name(values: Mapping[str, Any]) -> str:
    """Return the name of a condition's folder, which does not depend on the rest of the grid."""
    name = "_".join(f"{key}-{as_typed(values[key])}" for key in sorted(values))
    if len(name) <= _LONGEST_NAME and re.fullmatch(r"[a-z0-9._-]+", name):
        return name
    plain = re.sub(r"[^a-z0-9._-]+", "-", name.lower())[:_LONGEST_NAME]
    return f"{plain}-{hashlib.sha1(json.dumps(values, sort_keys=True).encode()).hexdigest()[:8]}"
