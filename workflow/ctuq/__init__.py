"""Uncertainty in learned CT reconstruction."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ctuq.deploy.study import load_study
    from ctuq.metrics.calibration import calibration_metrics
    from ctuq.metrics.similarity import ssim
    from ctuq.metrics.variance import decompose
    from ctuq.models.sampler import Batch, Latents, Measurement, Sampler, Step
    from ctuq.risk.bounds import upper_bound
    from ctuq.risk.rcps import calibrate_rcps

__version__ = "0.1.0"

__all__ = [
    "Batch",
    "Latents",
    "Measurement",
    "Sampler",
    "Step",
    "calibrate_rcps",
    "calibration_metrics",
    "decompose",
    "load_study",
    "ssim",
    "upper_bound",
]

# Loaded on first use, so that the command line and the Snakefile start without numpy.
_MODULES = {
    **dict.fromkeys(["Batch", "Latents", "Measurement", "Sampler", "Step"], "ctuq.models.sampler"),
    "calibrate_rcps": "ctuq.risk.rcps",
    "calibration_metrics": "ctuq.metrics.calibration",
    "decompose": "ctuq.metrics.variance",
    "load_study": "ctuq.deploy.study",
    "ssim": "ctuq.metrics.similarity",
    "upper_bound": "ctuq.risk.bounds",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'ctuq' has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
