"""What the sources report, on their own data. Nothing here is a result of a run."""

from collections.abc import Mapping

import pandas as pd

from ctuq.io.tables import ENSEMBLE
from ctuq.methods.registry import FBP, METHODS, MethodSpec

PAPER = "Ekmekci and Cetin (2023)"
SLIDES = "RCPS slides (2023)"
MEMBERS = ["1", "2", "3", "4", "5"]
# The paper's sampler, and the network with one answer that it is compared with, by their registered names.
SAMPLER, BASELINE = "dps", "fbpconvnet"


def papers_methods(specs: Mapping[str, MethodSpec]) -> list[str]:
    """Return the study's methods that the paper has too. A plug-in is never one, whatever its name."""
    return [name for name in (FBP, BASELINE, SAMPLER) if specs.get(name) == METHODS[name]]


def published_ssim() -> pd.DataFrame:
    """Return the paper's Table 1, with the columns of tables/ssim. It numbers its members from 1."""
    rows = [
        (FBP, "", 0.4591, 0.4591, 0.4591, 0.4591),
        (BASELINE, "", 0.8968, 0.8968, 0.8968, 0.8968),
        (SAMPLER, "1", 0.9183, 0.8699, 0.8839, 0.8771),
        (SAMPLER, "2", 0.9166, 0.8712, 0.8860, 0.8788),
        (SAMPLER, "3", 0.9231, 0.8648, 0.8805, 0.8728),
        (SAMPLER, "4", 0.9241, 0.8725, 0.8896, 0.8815),
        (SAMPLER, "5", 0.9013, 0.8526, 0.8677, 0.8604),
        (SAMPLER, ENSEMBLE, 0.9330, 0.8509, 0.8917, 0.8741),
    ]
    return pd.DataFrame(rows, columns=["method", "member", "ssim_pred", "ssim_min", "ssim_max", "ssim_avg"])


def published_calibration() -> pd.DataFrame:
    """Return the paper's Table 2, over all pixels, with the columns of tables/calibration."""
    rows = [
        (SAMPLER, "1", 0.3602, 0.3179, 0.3211, 0.0136, 219.6864, 0.0977, 0.0489, 0.9536),
        (SAMPLER, "2", 0.2647, 0.2074, 0.2095, 0.0134, 265.7947, 0.0972, 0.0487, 0.9501),
        (SAMPLER, "3", 0.2819, 0.2332, 0.2355, 0.0156, 247.8570, 0.0973, 0.0488, 0.9432),
        (SAMPLER, "4", 0.2674, 0.2092, 0.2113, 0.0139, 255.2597, 0.0974, 0.0488, 0.9493),
        (SAMPLER, "5", 0.4110, 0.3695, 0.3732, 0.0138, 194.1955, 0.0976, 0.0489, 0.9491),
        (SAMPLER, ENSEMBLE, 0.2606, 0.2183, 0.2205, 0.0154, 162.6719, 0.0960, 0.0481, 0.9280),
    ]
    metrics = ["rmsce", "mace", "ma", "sharpness", "nll", "crps", "cs", "is"]
    return pd.DataFrame(rows, columns=["method", "member", *metrics])
