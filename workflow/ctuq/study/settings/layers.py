"""Turn settings files and KEY=VALUE pairs into layers: nested mappings that override the preset."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ctuq.errors import InputError
from ctuq.io.storage import user_path
from ctuq.methods.registry import PLUGIN_KEYS
from ctuq.study.settings.yaml_text import parse

Layer = dict[str, Any]
MOST_BYTES = 1_000_000
_PATHS = [("data", "path"), ("data", "splits"), ("download", "folder"), ("download", "catalogue")]
_PATHS += [("nodules", "annotations")]


def from_file(path: Path) -> Layer:
    """Read a settings file. Its relative paths start at its own folder."""
    try:
        with path.open("rb") as file:
            text = file.read(MOST_BYTES + 1)
    except OSError as error:
        raise InputError(f"The settings file {path} cannot be read: {error.strerror}.") from error
    if len(text) > MOST_BYTES:
        raise InputError(f"The settings file {path} is larger than the limit of {MOST_BYTES:,} bytes.")
    content = parse(text, str(path))
    if not isinstance(content, Mapping | None):
        raise InputError(f"{path} must hold settings as `key: value` lines, as config.yaml does.")
    return from_mapping(content or {}, path.parent)


def from_pair(pair: str) -> Layer:
    """Read the KEY=VALUE of --set, whose value is YAML."""
    key, equals, value = pair.partition("=")
    if not equals or not key.strip():
        raise InputError(f"--set takes KEY=VALUE, such as scan.views=36, not {pair!r}.")
    return from_mapping({key: parse(value, f"The value of --set {key}")}, Path())


def as_typed(value: Any) -> str:
    """Write a value as --set takes it."""
    if isinstance(value, float) and float(f"{value:g}") == value:
        return f"{value:g}"
    return value if isinstance(value, str) else json.dumps(value)


def as_cell(value: Any) -> Any:
    """Return a value for a table: a number or a word as it is, and anything else as it is typed."""
    return as_typed(value) if isinstance(value, list) or value is None else value


def from_mapping(content: Mapping[Any, Any], folder: Path) -> Layer:
    """Nest the dotted keys of `content`, and resolve its relative paths from `folder`."""
    layer = _nested(content, ())
    for section, key in _PATHS:
        if isinstance(layer.get(section), dict) and layer[section].get(key) is not None:
            layer[section][key] = _anchored(layer[section][key], folder)
    for method in methods_of(layer).values():
        if ".py:" in str(method.get("sampler")):
            method["sampler"] = _anchored(method["sampler"], folder)
        if isinstance(files := method.get("tracked_files"), dict):
            method["tracked_files"] = {name: _anchored(path, folder) for name, path in files.items()}
        elif files is not None:
            listed = files if isinstance(files, list) else [files]
            method["tracked_files"] = [_anchored(path, folder) for path in listed]
    return layer


def methods_of(layer: Layer) -> dict[str, dict[str, Any]]:
    """Return the layer's sections under `methods`. The schema refuses whatever else is there."""
    methods = layer["methods"] if isinstance(layer.get("methods"), dict) else {}
    return {name: method for name, method in methods.items() if isinstance(method, dict)}


def _anchored(path: object, folder: Path) -> str:
    return str((folder / user_path(str(path))).resolve())


def _nested(content: Mapping[Any, Any], place: tuple[str, ...]) -> Layer:
    layer: Layer = {}
    for key, value in content.items():
        names = place
        for name in map(str.strip, str(key).split(".")):
            # A method's keys may be a plug-in's arguments, whose case matters. `resolve` sees to the others.
            argument = len(names) >= 2 and names[0] == "methods" and name.lower() not in PLUGIN_KEYS
            names += (name if argument else name.lower(),)
        if len(names) > 8:
            raise InputError(f"The setting {'.'.join(names)[:200]} is nested too deeply.")
        value = _nested(value, names) if isinstance(value, Mapping) else value
        for name in reversed(names[len(place) :]):
            value = {name: value}
        _merge_into(layer, value)
    return layer


def merge(base: Layer, over: Layer) -> Layer:
    """Return `base` overridden by `over`. A section whose lines are all commented out changes nothing."""
    return _merge_into(dict(base), over)


def _merge_into(layer: Layer, over: Layer) -> Layer:
    for key, value in over.items():
        if isinstance(layer.get(key), dict) and isinstance(value, dict | None):
            value = merge(layer[key], value or {})
        layer[key] = value
    return layer


def flatten(layer: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Turn {"scan": {"views": 72}} into {"scan.views": 72}."""
    flat: dict[str, Any] = {}
    for key, value in layer.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {prefix + key: value}
    return flat


def nest(flat: Mapping[str, Any]) -> Layer:
    """Undo `flatten`."""
    nested: Layer = {}
    for key, value in flat.items():
        *sections, name = key.split(".")
        section = nested
        for part in sections:
            section = section.setdefault(part, {})
        section[name] = value
    return nested
