"""config.yaml, a preset and the user's layers, merged and checked."""

import difflib
import re
from collections.abc import Iterable, Mapping
from functools import reduce
from typing import Any

from pydantic import ValidationError

from ctuq.config.schema import Settings
from ctuq.config.sources import Layer, flatten, from_file, merge
from ctuq.errors import InputError
from ctuq.layout import PRESETS, ROOT
from ctuq.models.registry import BUILT_IN


def resolve(preset: str, layers: Iterable[Layer] = ()) -> Settings:
    """Later layers win."""
    if preset not in PRESETS:
        raise InputError(f"There is no preset {preset!r}. Choose one of {', '.join(PRESETS)}.")
    base = merge(from_file(ROOT / "config.yaml"), from_file(ROOT / "workflow" / "presets" / f"{preset}.yaml"))
    merged = reduce(merge, layers, base)
    if isinstance(merged["methods"], dict):
        _check_method_names(merged["methods"])
    _check_switches(flatten(merged), flatten(base))
    try:
        return Settings.model_validate(merged)
    except ValidationError as error:
        raise InputError(_explain(error.errors()[0], list(flatten(base)))) from error


def _check_method_names(methods: Mapping[str, Any]) -> None:
    for name, method in methods.items():
        if name in BUILT_IN:
            continue
        if name == "fbp" or not re.fullmatch(r"[a-z][a-z0-9_]*", name):
            raise InputError(f"methods.{name}: a method's name is letters, digits and _, and is not fbp.")
        if not isinstance(method, dict) or "sampler" not in method:
            raise InputError(
                f"There is no method {name}. Did you mean methods.{_nearest(name, list(BUILT_IN))}? "
                f"A method of your own needs methods.{name}.sampler=FILE.py:CLASS."
            )


def _check_switches(given: Mapping[str, Any], defaults: Mapping[str, Any]) -> None:
    """pydantic would take `yes` for the number 1."""
    for key, default in defaults.items():
        values = given[key] if isinstance(given.get(key), list) else [given.get(key)]
        if not isinstance(default, bool) and any(isinstance(value, bool) for value in values):
            raise InputError(f"The setting {key} is not a switch, so it cannot be true, false, yes or no.")


def _nearest(key: str, known: list[str]) -> str:
    same_end = [other for other in known if other.rpartition(".")[2] == key.rpartition(".")[2]]
    return difflib.get_close_matches(key, same_end or known, n=1, cutoff=0)[0]


def _explain(error: Mapping[str, Any], known: list[str]) -> str:
    key = ".".join(part for part in error["loc"] if isinstance(part, str))
    message = error["msg"].removeprefix("Value error, ")
    if error["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
        typed = next(iter(flatten({key: error["input"]})), key)
        return f"There is no setting {typed}. Did you mean {_nearest(typed, known)}?"
    if error["type"] in ("model_type", "dataclass_type"):
        return f"{key} is a section, not a value. Set one of its keys, such as {_nearest(key + '.', known)}."
    if isinstance(error["input"], dict) and error["type"] == "value_error":
        return f"The setting {key}.{message}." if key else f"The settings do not fit together: {message}."
    message = re.sub("^(Input|String|List|Tuple|Field)", "it", message)
    return f"The setting {key} is {str(error['input'])[:80]}, but {message}."
