"""Make a method's model, and store and load its weights."""

import inspect
from collections.abc import Mapping, Sequence
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import torch

from ctuq.errors import InputError
from ctuq.io.storage import atomic
from ctuq.methods.kinds import ImageMethod, IntervalMethod, Untrained
from ctuq.methods.loading import arguments, load_class
from ctuq.methods.registry import method_spec
from ctuq.methods.sampler import Sampler


def build(method: str, settings: Mapping[str, Any], device: torch.device, compiled: bool = False) -> Sampler:
    """Return an untrained model, initialised from torch's global generator."""
    model_class = load_class(method, settings)
    if not (isinstance(model_class, type) and issubclass(model_class, Sampler)):
        raise InputError(f"methods.{method}.sampler must name a subclass of ctuq.Sampler.")
    name = model_class.__name__
    _check_kind(method, settings, model_class)
    if inspect.isabstract(model_class):
        raise InputError(f"{name} must define {', '.join(sorted(model_class.__abstractmethods__))}.")
    try:
        inspect.signature(model_class).bind(**arguments(settings))
    except TypeError as error:
        raise InputError(f"The settings methods.{method} do not fit {name}: {error}.") from error
    model = model_class(**arguments(settings)).to(device)
    for parameter in model.parameters():
        if parameter.ndim == 4:
            parameter.data = parameter.data.to(memory_format=torch.channels_last)
    if compiled:
        for network in model.compilable():
            network.compile()
    return model


def _check_kind(method: str, settings: Mapping[str, Any], model_class: type) -> None:
    """Refuse a class whose kind differs from its settings, from which the study was planned."""
    spec, untrained = method_spec(method, settings), issubclass(model_class, Untrained)
    gives = "image" if issubclass(model_class, ImageMethod) else "samples"
    gives = "intervals" if issubclass(model_class, IntervalMethod) else gives
    if spec.gives != gives:
        raise InputError(
            f"{model_class.__name__} gives {gives}, by its base class. Set methods.{method}.gives={gives}."
        )
    if spec.learns == untrained and not spec.tuned:
        verb, learns = ("is", "false") if untrained else ("is not", "true")
        raise InputError(
            f"{model_class.__name__} {verb} a ctuq.Untrained. Set methods.{method}.learns={learns}."
        )


def save(content: Any, path: Path) -> None:
    # An open file, not a path: torch would store the temporary name, and equal weights would differ.
    with atomic(path) as partial, partial.open("wb") as file:
        torch.save(content, file)


def load(path: Path, device: torch.device | str = "cpu") -> Any:
    return torch.load(path, map_location=device, weights_only=True)


def load_models(
    method: str, settings: Mapping[str, Any], weights: Sequence[Path], device: torch.device, compiled: bool
) -> list[Sampler]:
    """Return a model for each file of `weights`. An untrained method gives one model, and FBP none."""
    if (spec := method_spec(method, settings)).model and not spec.trains:
        return [build(method, settings, device)]
    return [load_trained(method, settings, path, device, compiled) for path in weights]


def load_trained(
    method: str, settings: Mapping[str, Any], weights: Path, device: torch.device, compiled: bool = False
) -> Sampler:
    model = build(method, settings, device, compiled)
    try:
        model.load_state_dict(load(weights, device))
    except (RuntimeError, UnpicklingError) as error:
        raise InputError(
            f"{weights} is damaged or does not fit the code of {method}. Train it again."
        ) from error
    return model.eval().requires_grad_(False)
