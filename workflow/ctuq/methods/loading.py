"""Find a method's file, class and arguments from its settings. Only `load_class` runs the file."""

import importlib
import importlib.util
import sys
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from ctuq.errors import InputError
from ctuq.methods.registry import PLUGIN_KEYS, method_spec


def locate(method: str, settings: Mapping[str, Any]) -> tuple[Path, str]:
    """Return the file and the name of a method's class, which is given as FILE.py:CLASS or MODULE:CLASS."""
    source, _, name = str(method_spec(method, settings).model).rpartition(":")
    path: str | None = source
    if not source.endswith(".py"):
        try:
            spec = importlib.util.find_spec(source)
        except (ImportError, ValueError):
            spec = None
        path = spec.origin if spec else None
    if path is None or not Path(path).is_file():
        raise InputError(f"methods.{method}.sampler names {source}, which does not exist. Check the path.")
    return Path(path), name


def tracked_files(method: str, settings: Mapping[str, Any]) -> list[Path]:
    """Return the files and folders of data or weights that a plug-in has declared."""
    declared = settings.get("tracked_files", [])
    paths = [Path(path) for path in (declared.values() if isinstance(declared, dict) else declared)]
    for path in paths:
        if not path.exists():
            raise InputError(
                f"methods.{method}.tracked_files names {path}, which does not exist. Check the path."
            )
    return paths


def arguments(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return the keyword arguments of a method's constructor, including its named tracked files."""
    named = files if isinstance(files := settings.get("tracked_files"), dict) else {}
    return {key: value for key, value in settings.items() if key not in PLUGIN_KEYS} | named


def load_class(method: str, settings: Mapping[str, Any]) -> Any:
    path, name = locate(method, settings)
    source = str(method_spec(method, settings).model).rpartition(":")[0]
    module = _import_file(path) if source.endswith(".py") else importlib.import_module(source)
    if not hasattr(module, name):
        raise InputError(f"methods.{method}.sampler names the class {name}, which {path} does not define.")
    return getattr(module, name)


@cache
def _import_file(path: Path) -> Any:
    # Under a name of its own, since a user's file may be called like an installed module.
    name = f"ctuq_plugin_{len(sys.modules)}"
    spec = importlib.util.spec_from_file_location(name, path)
    if spec is None or spec.loader is None:
        raise InputError(f"{path} cannot be imported as Python.")
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    sys.path.append(str(path.parent))  # for the modules beside it
    spec.loader.exec_module(module)
    return module
