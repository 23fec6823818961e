"""config.yaml, a preset and the user's layers, merged and checked."""

import copy
import difflib
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from typing import Any

from pydantic import ValidationError

from ctuq.errors import InputError
from ctuq.layout import EXTENDS, PRESETS, ROOT
from ctuq.methods.registry import FBP
from ctuq.study.settings.layers import Layer, flatten, from_file, merge, methods_of
from ctuq.study.settings.limits import check_limits
from ctuq.study.settings.schema import Settings


def resolve(preset: str, layers: Iterable[Layer] = ()) -> Settings:
    """Return the settings of a new run. Later layers win."""
    settings = overlay(preset_layer(preset), layers)
    check_limits(settings)
    return settings


def preset_layer(preset: str) -> Layer:
    """Return every setting, with the value that it has in `preset`."""
    if preset not in PRESETS:
        raise InputError(f"There is no preset {preset!r}. Choose one of {', '.join(PRESETS)}.")
    names = [name for name in (EXTENDS.get(preset), preset) if name]
    files = [ROOT / "config.yaml", *(ROOT / "workflow" / "presets" / f"{name}.yaml" for name in names)]
    return validate(reduce(merge, map(from_file, files))).model_dump(mode="json")


def overlay(base: Layer, layers: Iterable[Layer]) -> Settings:
    """Lay a user's `layers` over `base`, which holds every setting, and validate the result."""
    layers = copy.deepcopy(list(layers))
    given = {name for layer in layers for name, method in methods_of(layer).items() if "sampler" in method}
    plugins = given | {name for name, method in methods_of(base).items() if "sampler" in method}
    # A plug-in takes nothing from a built-in method of its name, and only its keys keep their case.
    built_in = {name: method for name, method in base["methods"].items() if name not in plugins}
    kept = {
        name: method for name, method in base["methods"].items() if name in built_in or "sampler" in method
    }
    for layer in layers:
        for name in methods_of(layer).keys() - plugins:
            layer["methods"][name] = {key.lower(): value for key, value in layer["methods"][name].items()}
    merged = reduce(merge, layers, base | {"methods": kept})
    for name in merged["methods"] if isinstance(merged["methods"], dict) else ():
        if name == FBP or not re.fullmatch(r"[a-z][a-z0-9_]{0,99}", name):
            raise InputError(
                f"methods.{name[:100]}: a method's name is up to 100 letters, digits and _, and is not {FBP}."
            )
        if name not in built_in and name not in plugins:
            raise InputError(
                f"There is no method {name}. Did you mean methods.{_nearest(name, list(kept))}? "
                f"A method of your own needs methods.{name}.sampler=FILE.py:CLASS."
            )
    defaults = flatten(base | {"methods": built_in})
    _check_switches(flatten(merged), defaults)
    settings = validate(merged, list(defaults))
    # A preset's `lesion` gives way where the user's other settings rule it out.
    rcps, chosen = settings.rcps, any("rcps.procedure" in flatten(layer) for layer in layers)
    if (
        rcps.procedure == "lesion"
        and not chosen
        and not (settings.has_nodules and "lesion" in rcps.procedures)
    ):
        rcps.procedure = "additive"
    return settings


def validate(layer: Layer, known: Sequence[str] = ()) -> Settings:
    """Return `layer` as typed settings. The error for an unknown key suggests the nearest of `known`."""
    try:
        return Settings.model_validate(layer)
    except ValidationError as error:
        raise InputError(_explain(error.errors()[0], list(known or Settings.model_fields))) from error


def _check_switches(given: Mapping[str, Any], defaults: Mapping[str, Any]) -> None:
    """Refuse `yes` or `true` for a number, which pydantic would take as 1."""
    for key, default in defaults.items():
        values = given[key] if isinstance(given.get(key), list) else [given.get(key)]
        if not isinstance(default, bool) and any(isinstance(value, bool) for value in values):
            raise InputError(f"The setting {key} is not a switch, so it cannot be true, false, yes or no.")


def _nearest(key: str, known: list[str]) -> str:
    same_end = [other for other in known if other.rpartition(".")[2] == key.rpartition(".")[2]]
    return difflib.get_close_matches(key[:100], same_end or known, n=1, cutoff=0)[0]


def _explain(error: Mapping[str, Any], known: list[str]) -> str:
    key = ".".join(part for part in error["loc"] if isinstance(part, str) and not part.startswith("<"))
    message = error["msg"].removeprefix("Value error, ")
    if error["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
        typed = next(iter(flatten({key: error["input"]})), key)
        return f"There is no setting {typed[:200]}. Did you mean {_nearest(typed, known)}?"
    if error["type"] in ("model_type", "dataclass_type"):
        return f"{key} is a section, not a value. Set one of its keys, such as {_nearest(key + '.', known)}."
    if isinstance(error["input"], dict) and error["type"] == "value_error":
        return f"The setting {key}.{message}."
    message = re.sub("^(Input|String|List|Tuple|Field)", "it", message)
    return f"The setting {key} is {str(error['input'])[:80]}, but {message}."
