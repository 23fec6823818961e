"""From a method's settings to its class. The Snakefile imports this: no torch until a class is loaded."""

import importlib
import importlib.util
import sys
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from ctuq.errors import InputError

BUILT_IN = {
    "fbpconvnet": "ctuq.models.fbpconvnet:FBPConvNet",
    "dps": "ctuq.models.dps:DPS",
    "crps": "ctuq.models.crps:CRPS",
    "crps_shared": "ctuq.models.crps:CRPS",
}


def locate(method: str, settings: Mapping[str, Any]) -> tuple[Path, str]:
    """The file and the name of a method's class. `sampler` is FILE.py:CLASS or MODULE:CLASS."""
    source, _, name = (BUILT_IN.get(method) or settings["sampler"]).rpartition(":")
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


def options(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments of a method's constructor."""
    return {key: value for key, value in settings.items() if key not in ("enabled", "sampler")}


def load_class(method: str, settings: Mapping[str, Any]) -> Any:
    path, name = locate(method, settings)
    source = (BUILT_IN.get(method) or settings["sampler"]).rpartition(":")[0]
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
