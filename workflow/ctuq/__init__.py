"""Uncertainty in learned CT reconstruction."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ctuq.api.conformalize import conformalize
    from ctuq.api.study import load_study
    from ctuq.methods.kinds import ImageMethod, IntervalMethod, Untrained
    from ctuq.methods.sampler import Batch, Latents, Measurement, Sampler, Step
    from ctuq.physics.geometry import Geometry
    from ctuq.physics.projector import Projector
    from ctuq.uq.bounds import upper_bound
    from ctuq.uq.calibration import calibration_metrics
    from ctuq.uq.rcps import calibrate_rcps
    from ctuq.uq.similarity import ssim
    from ctuq.uq.variance import decompose

__version__ = "0.3.0"

__all__ = [
    "Batch",
    "Geometry",
    "ImageMethod",
    "IntervalMethod",
    "Latents",
    "Measurement",
    "Projector",
    "Sampler",
    "Step",
    "Untrained",
    "calibrate_rcps",
    "calibration_metrics",
    "conformalize",
    "decompose",
    "load_study",
    "ssim",
    "upper_bound",
]

# Loaded on first use, so that the command line and the Snakefile start without numpy.
_MODULES = {
    **dict.fromkeys(["Batch", "Latents", "Measurement", "Sampler", "Step"], "ctuq.methods.sampler"),
    **dict.fromkeys(["ImageMethod", "IntervalMethod", "Untrained"], "ctuq.methods.kinds"),
    "calibrate_rcps": "ctuq.uq.rcps",
    "calibration_metrics": "ctuq.uq.calibration",
    "Geometry": "ctuq.physics.geometry",
    "Projector": "ctuq.physics.projector",
    "conformalize": "ctuq.api.conformalize",
    "decompose": "ctuq.uq.variance",
    "load_study": "ctuq.api.study",
    "ssim": "ctuq.uq.similarity",
    "upper_bound": "ctuq.uq.bounds",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'ctuq' has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
