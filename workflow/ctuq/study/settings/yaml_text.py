"""Read YAML as people write it, so that no text can hang the parser or silently mean something else."""

import re
from collections.abc import Hashable
from typing import Any

import yaml

from ctuq.errors import InputError

MOST_VALUES = 100_000
MOST_DEPTH = 16
MOST_DIGITS = 100


class _Loader(yaml.CSafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        """Refuse a repeated key, which PyYAML would let replace the first and so drop a setting."""
        seen = set()
        for key, _ in node.value if isinstance(node, yaml.MappingNode) else ():
            if (name := str(key.value).lower()) in seen:
                raise yaml.MarkedYAMLError(problem=f"{key.value} is set twice", problem_mark=key.start_mark)
            seen.add(name)
        return super().construct_mapping(node, deep)

    def construct_integer(self, node: yaml.ScalarNode) -> int | str:
        """Keep 036 and 1:30 as text for the setting's type to read. YAML 1.1 makes them 30 and 90."""
        if len(node.value) > MOST_DIGITS:
            raise ValueError(f"a number has at most {MOST_DIGITS} digits")
        return node.value if re.match(r"[-+]?0\d|.*:", node.value) else self.construct_yaml_int(node)

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        """Name the line of a value that cannot be converted, such as the date 2024-13-45."""
        try:
            return super().construct_object(node, deep)
        except (ValueError, KeyError, AttributeError, IndexError, OverflowError) as error:
            kind = node.tag.rpartition(":")[2].replace("timestamp", "date")
            problem = f"{str(node.value)[:40]} is no valid {kind} ({error}); if it is text, put it in quotes"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark) from error


_Loader.add_constructor("tag:yaml.org,2002:int", _Loader.construct_integer)
_Loader.add_constructor("tag:yaml.org,2002:binary", lambda _, node: node.value)
# YAML 1.1 reads 1e-4 as text, and a user's sampler has no schema that would turn it into a number.
_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"^[-+]?\d+\.?\d*[eE][-+]?\d+$"), list("-+0123456789")
)


def parse(text: bytes | str, source: str) -> Any:
    """Return the content of `text`, or raise an InputError that calls it `source`."""
    try:
        _check_size(text, source)
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        cure = "Write `key: value` lines, with plain spaces and no tabs"
        raise InputError(f"{source}{line} is not valid YAML: {error.problem}. {cure}.") from error
    except (yaml.YAMLError, UnicodeError) as error:
        raise InputError(f"{source} is not UTF-8 text. Save it as UTF-8.") from error


def _check_size(text: bytes | str, source: str) -> None:
    """Count the values as they would be with every alias written out, but without writing one out."""
    values, sizes = 0, dict[str | None, int]()
    unclosed: list[tuple[str | None, int]] = []
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            unclosed.append((event.anchor, values))
            sizes[event.anchor] = MOST_VALUES  # an alias inside its own anchor has no end
            values += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = unclosed.pop()
            sizes[anchor] = values - before
        elif isinstance(event, yaml.ScalarEvent):
            sizes[event.anchor] = 1 + len(event.value) // 100
            values += sizes[event.anchor]
        elif isinstance(event, yaml.AliasEvent):
            values += sizes.get(event.anchor, 1)
        if values > MOST_VALUES or len(unclosed) > MOST_DEPTH:
            raise InputError(
                f"{source} is past the limit of {MOST_VALUES:,} values, with aliases written out, "
                f"in {MOST_DEPTH} levels. Keep only the settings that you change."
            )
