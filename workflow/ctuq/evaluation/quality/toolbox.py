"""Uncertainty Toolbox (Chung and others, 2021), with which the paper made its Table 2.

It is too slow for a whole test set, so it gets a random sample of the pixels.
"""

from collections.abc import Sequence
from statistics import NormalDist

import numpy as np
import pandas as pd
import uncertainty_toolbox as toolbox

from ctuq.domains.domain import Domain
from ctuq.errors import InputError
from ctuq.models.prediction import Predictions
from ctuq.uq.calibration import calibration_metrics, metrics_from_sums, pixel_sums
from ctuq.uq.stretch import missed

_TOLERANCE = 1e-5


def toolbox_metrics(mean: np.ndarray, std: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """Compute the metrics of `calibration_metrics`, each by the toolbox's own function."""
    arrays = [np.ravel(values).astype(np.float64) for values in (mean, std, truth)]
    sweep = {"vectorized": True, "prop_type": "quantile"}
    return {
        "rmsce": toolbox.root_mean_squared_calibration_error(*arrays, **sweep),
        "mace": toolbox.mean_absolute_calibration_error(*arrays, **sweep),
        "ma": toolbox.miscalibration_area(*arrays, **sweep),
        "sharpness": toolbox.sharpness(arrays[1]),
        "nll": toolbox.nll_gaussian(*arrays),
        "crps": toolbox.crps_gaussian(*arrays),
        "cs": toolbox.check_score(*arrays),
        "is": toolbox.interval_score(*arrays),
        "mace_interval": toolbox.mean_absolute_calibration_error(*arrays, vectorized=True),
    }


def sample_pixels(slices: Predictions, count: int, seed: int, domain: Domain | None = None) -> np.ndarray:
    """Draw pixels evenly from the slices, as rows of mean, spread and truth. A `domain` keeps to the body."""
    random, parts = np.random.default_rng(seed), []
    for prediction in slices:
        pixels = np.stack([prediction.mean, prediction.std(), prediction.truth])
        pixels = pixels[:, domain.foreground(prediction.truth)] if domain else pixels.reshape(3, -1)
        parts.append(pixels[:, random.permutation(pixels.shape[1])[: -(-count // len(slices))]])
    return np.concatenate(parts, axis=1)


def compare_metrics(method: str, pixels: np.ndarray) -> pd.DataFrame:
    """Return a row for each metric of Table 2. Raise an InputError if ours is not the toolbox's."""
    ours, theirs = calibration_metrics(*pixels), toolbox_metrics(*pixels)
    for metric, value in theirs.items():
        if not np.isclose(ours[metric], value, rtol=_TOLERANCE, atol=_TOLERANCE / 100):
            raise InputError(
                f"Table 2 cannot be trusted: on {pixels.shape[1]:,} pixels of {method}, ctuq's {metric} is "
                f"{ours[metric]:.8g} and Uncertainty Toolbox's is {value:.8g}. Please report this."
            )
    rows = [(metric, pixels.shape[1], ours[metric], value) for metric, value in theirs.items()]
    return pd.DataFrame(rows, columns=["metric", "pixels", "ours", "toolbox"])


def recalibrate_variance(
    fitting: np.ndarray, test: Predictions, patients: Sequence[str], epsilon: float, domain: Domain
) -> pd.DataFrame:
    """Return one row: the toolbox's factor on the spread for the pixels `fitting`, and its effect on `test`.

    The intervals are the central 1 − ε of the scaled Gaussians. They have no guarantee.
    """
    if not fitting.size:
        return pd.DataFrame(np.nan, [0], ["std_ratio", "body_mace", "test_risk", "mean_width_hu"])
    ratio = float(toolbox.recalibration.optimize_recalibration_ratio(*fitting))
    reach, rows, sums = ratio * NormalDist().inv_cdf(1 - epsilon / 2), [], []
    for prediction in test:
        mean, std, truth = prediction.mean, prediction.std(), prediction.truth
        lower, upper = np.clip([mean - reach * std, mean + reach * std], 0, 1)
        rows.append((missed(lower, upper, truth).mean(), (upper - lower).mean() * domain.span))
        body = domain.foreground(truth)
        sums.append(pixel_sums(mean[body], ratio * std[body], truth[body]))
    by_patient = pd.DataFrame(rows, columns=["test_risk", "mean_width_hu"]).groupby(list(patients)).mean()
    mace = float(metrics_from_sums(np.sum(sums, axis=0))["mace"])
    return pd.DataFrame([{"std_ratio": ratio, "body_mace": mace, **by_patient.mean()}])
