"""Settings as people write them: YAML files and KEY=VALUE pairs, each turned into a nested mapping."""

import re
from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Any

import yaml

from ctuq.errors import InputError
from ctuq.models.registry import BUILT_IN

Layer = dict[str, Any]
MOST_BYTES = 1_000_000
_PATHS = [("data", "path"), ("data", "splits"), ("download", "folder"), ("download", "catalogue")]


class _Loader(yaml.CSafeLoader):
    """YAML lets a repeated key silently replace the first, which would drop a setting."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, _ in node.value:
            if (name := str(key.value).lower()) in seen:
                raise yaml.MarkedYAMLError(problem=f"{key.value} is set twice", problem_mark=key.start_mark)
            seen.add(name)
        return super().construct_mapping(node, deep)

    def construct_integer(self, node: yaml.ScalarNode) -> int | str:
        """YAML 1.1 reads 036 as 30 and 1:30 as 90. As text, they mean what the setting's type says."""
        return node.value if re.match(r"[-+]?0\d|.*:", node.value) else self.construct_yaml_int(node)


_Loader.add_constructor("tag:yaml.org,2002:int", _Loader.construct_integer)
# YAML 1.1 reads 1e-4 as text, and a user's sampler has no schema that would turn it into a number.
_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"^[-+]?\d+\.?\d*[eE][-+]?\d+$"), list("-+0123456789")
)


def _parse(text: bytes | str, source: str) -> Any:
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        cure = "Write `key: value` lines, with plain spaces and no tabs"
        raise InputError(f"{source}{line} is not valid YAML: {error.problem}. {cure}.") from error
    except yaml.YAMLError as error:
        raise InputError(f"{source} is not UTF-8 text. Save it as UTF-8.") from error


def from_file(path: Path) -> Layer:
    try:
        with path.open("rb") as file:
            text = file.read(MOST_BYTES + 1)
    except OSError as error:
        raise InputError(f"The settings file {path} cannot be read: {error.strerror}.") from error
    if len(text) > MOST_BYTES:
        raise InputError(f"The settings file {path} is larger than the limit of {MOST_BYTES:,} bytes.")
    content = _parse(text, str(path))
    if not isinstance(content, Mapping | None):
        raise InputError(f"{path} must hold settings as `key: value` lines, as config.yaml does.")
    return from_mapping(content or {}, path.parent)


def from_pair(pair: str) -> Layer:
    key, equals, value = pair.partition("=")
    if not equals or not key.strip():
        raise InputError(f"--set takes KEY=VALUE, such as scan.views=36, not {pair!r}.")
    return from_mapping({key: _parse(value, f"The value of --set {key}")}, Path())


def from_mapping(content: Mapping[Any, Any], folder: Path) -> Layer:
    """Dotted keys become nested ones, and relative paths are taken from `folder`."""
    layer = _nested(content, ())
    for section, key in _PATHS:
        if isinstance(layer.get(section), dict) and layer[section].get(key) is not None:
            layer[section][key] = _anchored(str(layer[section][key]), folder)
    for method in layer["methods"].values() if isinstance(layer.get("methods"), dict) else ():
        if isinstance(method, dict) and ".py:" in str(method.get("sampler")):
            method["sampler"] = _anchored(method["sampler"], folder)
    return layer


def _anchored(path: str, folder: Path) -> str:
    return str((folder / Path(path).expanduser()).resolve())


def _nested(content: Mapping[Any, Any], place: tuple[str, ...]) -> Layer:
    layer: Layer = {}
    for key, value in content.items():
        names = place
        for name in map(str.strip, str(key).split(".")):
            # The keys inside a user's method are their class's arguments, whose case matters.
            own = len(names) >= 2 and names[0] == "methods" and names[1] not in BUILT_IN
            names += (name if own and name.lower() not in ("sampler", "enabled") else name.lower(),)
        if len(names) > 8:
            raise InputError(f"The setting {'.'.join(names)} is nested too deeply.")
        value = _nested(value, names) if isinstance(value, Mapping) else value
        for name in reversed(names[len(place) :]):
            value = {name: value}
        layer = merge(layer, value)
    return layer


def merge(base: Layer, over: Layer) -> Layer:
    """`base` with the values of `over`. A section whose lines are all commented out changes nothing."""
    merged = dict(base)
    for key, value in over.items():
        if isinstance(base.get(key), dict) and isinstance(value, dict | None):
            value = merge(base[key], value or {})
        merged[key] = value
    return merged


def flatten(layer: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """{"scan": {"views": 72}} as {"scan.views": 72}."""
    flat: dict[str, Any] = {}
    for key, value in layer.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {prefix + key: value}
    return flat
