"""What the sources report, on their own data. Nothing here is a result of a run."""

import pandas as pd

from ctuq.evaluation.predictions import ENSEMBLE

PAPER = "Ekmekci and Cetin (2023)"
SLIDES = "RCPS slides (2023)"
MEMBERS = ["1", "2", "3", "4", "5"]


def published_ssim() -> pd.DataFrame:
    """The paper's Table 1, with the columns of tables/ssim. It numbers its members from 1."""
    rows = [
        ("fbp", "", 0.4591, 0.4591, 0.4591, 0.4591),
        ("fbpconvnet", "", 0.8968, 0.8968, 0.8968, 0.8968),
        ("dps", "1", 0.9183, 0.8699, 0.8839, 0.8771),
        ("dps", "2", 0.9166, 0.8712, 0.8860, 0.8788),
        ("dps", "3", 0.9231, 0.8648, 0.8805, 0.8728),
        ("dps", "4", 0.9241, 0.8725, 0.8896, 0.8815),
        ("dps", "5", 0.9013, 0.8526, 0.8677, 0.8604),
        ("dps", ENSEMBLE, 0.9330, 0.8509, 0.8917, 0.8741),
    ]
    return pd.DataFrame(rows, columns=["method", "member", "ssim_pred", "ssim_min", "ssim_max", "ssim_avg"])


def published_calibration() -> pd.DataFrame:
    """The paper's Table 2, over all pixels, with the columns of tables/calibration."""
    rows = [
        ("dps", "1", 0.3602, 0.3179, 0.3211, 0.0136, 219.6864, 0.0977, 0.0489, 0.9536),
        ("dps", "2", 0.2647, 0.2074, 0.2095, 0.0134, 265.7947, 0.0972, 0.0487, 0.9501),
        ("dps", "3", 0.2819, 0.2332, 0.2355, 0.0156, 247.8570, 0.0973, 0.0488, 0.9432),
        ("dps", "4", 0.2674, 0.2092, 0.2113, 0.0139, 255.2597, 0.0974, 0.0488, 0.9493),
        ("dps", "5", 0.4110, 0.3695, 0.3732, 0.0138, 194.1955, 0.0976, 0.0489, 0.9491),
        ("dps", ENSEMBLE, 0.2606, 0.2183, 0.2205, 0.0154, 162.6719, 0.0960, 0.0481, 0.9280),
    ]
    metrics = ["rmsce", "mace", "ma", "sharpness", "nll", "crps", "cs", "is"]
    return pd.DataFrame(rows, columns=["method", "member", *metrics])
