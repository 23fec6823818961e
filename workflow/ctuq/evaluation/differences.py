"""Paired differences between methods, and between an ensemble and its members, with bootstrap intervals."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np
import pandas as pd

from ctuq.errors import InputError
from ctuq.evaluation.records import ENSEMBLE, patient_totals
from ctuq.metrics.calibration import SUMS, metrics_from_sums
from ctuq.seeds import derive_seed
from ctuq.units import HU_PER_UNIT

RESAMPLES = 2000

_MEANS = ["ssim_pred", "ssim_min", "ssim_max", "ssim_avg", "psnr"]
_COLUMNS = (
    *("metric", "first", "first_member", "second", "second_member"),
    *("difference", "low", "high", "n_patients"),
)

# A method and one of its members.
Entry = tuple[str, str]


def differences(slices: pd.DataFrame, *, seed: int) -> pd.DataFrame:
    """`first` minus `second`, with the 95% percentile interval from resampling the patients.

    `slices` is every method's table of that name from `scores.score`, with a `method` column. Of two methods
    the later one is `first`; against its members, the ensemble is. One patient gives no interval.
    """
    members = slices["member"].fillna("").astype(str)
    groups = dict(iter(slices.groupby([slices["method"], members], sort=False)))
    if len({tuple(sorted(rows["patient"].astype(str))) for rows in groups.values()}) != 1:
        raise InputError("Paired differences need every method scored on the same slices. Score them again.")
    count = slices["patient"].astype(str).nunique()
    random = np.random.default_rng(derive_seed(seed, "bootstrap"))
    # The first row takes every patient once, which gives the tables' own values.
    weights = np.vstack([np.ones(count), random.multinomial(count, np.full(count, 1 / count), RESAMPLES)])
    values = {entry: _resampled_metrics(rows, weights) for entry, rows in groups.items()}
    table = [
        (metric, *first, *second, *_estimate(values[first][metric] - values[second][metric], count), count)
        for first, second in _pairs(list(values))
        for metric in values[first]
        if metric in values[second]
    ]
    return pd.DataFrame(table, columns=_COLUMNS)


def _pairs(entries: list[Entry]) -> Iterator[tuple[Entry, Entry]]:
    answers = [(method, member) for method, member in entries if member in ("", ENSEMBLE)]
    yield from ((later, earlier) for earlier, later in combinations(answers, 2))
    yield from (((entry[0], ENSEMBLE), entry) for entry in entries if entry not in answers)


def _resampled_metrics(rows: pd.DataFrame, weights: np.ndarray) -> dict[str, np.ndarray]:
    """Each metric of one entry, for each row of `weights` (resamples, patients)."""
    patients = rows["patient"].astype(str).tolist()

    def totals(columns: list[str]) -> np.ndarray:
        return weights @ patient_totals(rows[columns].to_numpy(float), patients)

    sizes = weights @ patient_totals(np.ones((len(rows), 1)), patients)
    *means, mse = (totals([*_MEANS, "mse"]) / sizes).T
    metrics = dict(zip(_MEANS, means, strict=True)) | {"rmse_hu": np.sqrt(mse) * HU_PER_UNIT}
    if "pixels" in rows and rows["pixels"].notna().all():
        metrics |= metrics_from_sums(totals(list(SUMS)))
    return metrics


def _estimate(gaps: np.ndarray, patients: int) -> tuple[float, float, float]:
    low, high = np.quantile(gaps[1:], [0.025, 0.975]) if patients > 1 else (np.nan, np.nan)
    return gaps[0], low, high
