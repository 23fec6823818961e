"""Paired differences between methods, and between an ensemble and its members, with 95% intervals."""

from collections.abc import Iterator
from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd

from ctuq.domains.domain import Domain
from ctuq.errors import InputError
from ctuq.io.tables import ENSEMBLE
from ctuq.uq import jackknife
from ctuq.uq.calibration import LEVELS, SUMS, metrics_from_sums
from ctuq.uq.jackknife import Estimate, effective_patients, replicate_means

_MEANS = ["ssim_pred", "ssim_min", "ssim_max", "ssim_avg", "psnr"]
# The metrics that are a calibration curve's distance from the diagonal, and that curve's place in SUMS.
CURVES = {
    metric: np.char.startswith(SUMS, "within_" if metric == "mace_interval" else "below_")
    for metric in ("rmsce", "mace", "ma", "mace_interval")
}
_COLUMNS = ["metric", "first", "first_member", "second", "second_member", "difference", "low", "high"]
_COLUMNS += ["n_patients", "interval"]
# An ensemble's samples include each member's, so its best is no worse and its worst no better.
_LIMITS_AGAINST_MEMBER = {"ssim_max": (0, np.inf), "ssim_min": (-np.inf, 0)}

# A method and one of its members.
Entry = tuple[str, str]


def differences(slices: pd.DataFrame, domain: Domain) -> pd.DataFrame:
    """Return `first` minus `second`, with its 95% interval over the patients; see `uq.jackknife.interval`.

    `slices` is every method's table of that name from `scores.score`, with a `method` column. Of two methods
    the later one is `first`; against its members, the ensemble is.
    """
    members = slices["member"].fillna("").astype(str)
    groups = dict(iter(slices.groupby([slices["method"], members], sort=False)))
    if len({tuple(sorted(rows["patient"].astype(str))) for rows in groups.values()}) != 1:
        raise InputError("Paired differences need every method scored on the same slices. Score them again.")
    count = slices["patient"].astype(str).nunique()
    values = {entry: metric_replicates(rows, domain) for entry, rows in groups.items()}
    effective = effective_patients(next(iter(groups.values()))["patient"])
    table = []
    for first, second in _pairs(list(values)):
        limits = _LIMITS_AGAINST_MEMBER if first[0] == second[0] else {}
        for metric in (metric for metric in values[first] if metric in values[second]):
            gap = _difference(metric, values[first][metric], values[second][metric], effective)
            table.append((metric, *first, *second, *gap.within(*limits.get(metric, ())), count, "jackknife"))
    return pd.DataFrame(table, columns=_COLUMNS)


def curve_metric(metric: str, curves: np.ndarray) -> np.ndarray:
    """Compute one of CURVES from its curves (..., levels) alone, as if they were one pixel's sums."""
    sums = np.ones((*curves.shape[:-1], len(SUMS)))
    sums[..., CURVES[metric]] = curves
    return metrics_from_sums(sums)[metric]


def _pairs(entries: list[Entry]) -> Iterator[tuple[Entry, Entry]]:
    answers = [(method, member) for method, member in entries if member in ("", ENSEMBLE)]
    yield from ((later, earlier) for earlier, later in combinations(answers, 2))
    yield from (((entry[0], ENSEMBLE), entry) for entry in entries if entry not in answers)


def metric_replicates(rows: pd.DataFrame, domain: Domain) -> dict[str, np.ndarray]:
    """Return each metric of one entry, or its curve: on all patients, and then without each in turn."""
    names = [name for name in _MEANS if name in rows]
    *means, mse = replicate_means(rows[[*names, "mse"]].to_numpy(float), rows["patient"]).T
    metrics = dict(zip(names, means, strict=True)) | {"rmse_hu": np.sqrt(mse) * domain.span}
    if "pixels" in rows and rows["pixels"].notna().all():
        sums = replicate_means(rows[list(SUMS)].to_numpy(float), rows["patient"])
        metrics |= metrics_from_sums(sums)
        metrics |= {metric: sums[:, curve] / sums[:, :1] for metric, curve in CURVES.items()}
    return metrics


def metric_interval(metric: str, replicates: np.ndarray, effective: float) -> Estimate:
    """Return the 95% interval of one entry's metric. A curve is set against the diagonal, which scores 0."""
    ideal = np.broadcast_to(LEVELS if metric in CURVES else 0.0, replicates.shape)
    estimate = _difference(metric, replicates, ideal, effective)
    if metric == "nll":
        return estimate
    return estimate.within(-1, 1) if metric.startswith("ssim") else estimate.within(0)


def column_replicates(rows: pd.DataFrame, column: str) -> np.ndarray:
    """Return the column's mean on all patients, and then without each in turn."""
    return replicate_means(rows[column].to_numpy(float), rows["patient"])


def mean_interval(rows: pd.DataFrame, column: str) -> Estimate:
    """Return the column's mean with its 95% interval over the patients."""
    return jackknife.interval(column_replicates(rows, column), effective_patients(rows["patient"]))


def _difference(metric: str, first: np.ndarray, second: np.ndarray, effective: float) -> Estimate:
    if metric in CURVES:
        return jackknife.distance_interval(partial(curve_metric, metric), first, second, effective)
    return jackknife.difference_interval(first, second, effective)
