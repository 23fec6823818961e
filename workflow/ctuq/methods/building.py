"""Make a method's model, and store and load its weights."""

import inspect
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from ctuq.errors import InputError
from ctuq.io.storage import atomic
from ctuq.methods.loading import arguments, load_class
from ctuq.methods.sampler import Sampler


def build(method: str, settings: Mapping[str, Any], device: torch.device, compiled: bool = False) -> Sampler:
    """An untrained model, whose weights come from torch's global generator."""
    kind = load_class(method, settings)
    if not (isinstance(kind, type) and issubclass(kind, Sampler)):
        raise InputError(f"methods.{method}.sampler must name a subclass of ctuq.Sampler.")
    if inspect.isabstract(kind):
        raise InputError(f"{kind.__name__} must define {', '.join(sorted(kind.__abstractmethods__))}.")
    try:
        inspect.signature(kind).bind(**arguments(settings))
    except TypeError as error:
        raise InputError(f"The settings methods.{method} do not fit {kind.__name__}: {error}.") from error
    model = kind(**arguments(settings)).to(device)
    for parameter in model.parameters():
        if parameter.ndim == 4:
            parameter.data = parameter.data.to(memory_format=torch.channels_last)
    if compiled:
        for network in model.compilable():
            network.compile()
    return model


def save(content: Any, path: Path) -> None:
    # Given a name, torch would store it in the file, and equal weights would differ in their bytes.
    with atomic(path) as partial, partial.open("wb") as file:
        torch.save(content, file)


def load(path: Path, device: torch.device | str = "cpu") -> Any:
    return torch.load(path, map_location=device, weights_only=True)


def load_trained(
    method: str, settings: Mapping[str, Any], weights: Path, device: torch.device, compiled: bool = False
) -> Sampler:
    model = build(method, settings, device, compiled)
    try:
        model.load_state_dict(load(weights, device))
    except RuntimeError as error:
        raise InputError(
            f"{weights} is damaged or does not fit the code of {method}. Train it again."
        ) from error
    return model.eval().requires_grad_(False)
