"""A stored study's settings as dicts and lists that refuse every change, since none would take effect."""

from typing import Any, NoReturn

import yaml


def refuse_change(*_: Any, **__: Any) -> NoReturn:
    raise TypeError(
        "A study's settings cannot be changed: its networks and λ were made with them. For other settings, "
        "make a study with `ctuq run --set KEY=VALUE`, or for another risk level with `ctuq calibrate "
        "--epsilon`. For a copy to edit, use copy.deepcopy(study.settings)."
    )


class _Dict(dict[str, Any]):
    __setitem__ = __delitem__ = __ior__ = __setattr__ = refuse_change
    clear = pop = popitem = setdefault = update = refuse_change

    def __reduce__(self) -> tuple[Any, ...]:
        """Copy and pickle it as a plain dict."""
        return dict, (dict(self),)


class _List(list[Any]):
    __setitem__ = __delitem__ = __iadd__ = __imul__ = refuse_change
    append = clear = extend = insert = pop = remove = reverse = sort = refuse_change

    def __reduce__(self) -> tuple[Any, ...]:
        """Copy and pickle it as a plain list."""
        return list, (list(self),)


def read_only(value: Any) -> Any:
    """Return a copy of the JSON `value` that prints, compares and is dumped as it is, but cannot change."""
    if isinstance(value, dict):
        return _Dict({key: read_only(item) for key, item in value.items()})
    return _List(map(read_only, value)) if isinstance(value, list) else value


# PyYAML goes by the exact type.
for _representer in (yaml.representer.SafeRepresenter, yaml.representer.Representer):
    _representer.add_representer(_Dict, _representer.represent_dict)
    _representer.add_representer(_List, _representer.represent_list)
