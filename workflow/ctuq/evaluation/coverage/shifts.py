"""How uncertainty and coverage respond when the test slices change in a way that training never showed."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import ndimage

from ctuq.domains.domain import Domain
from ctuq.errors import InputError
from ctuq.io.array_like import as_array
from ctuq.models.calibration.procedures import IntervalFit, Prediction
from ctuq.models.prediction import Record, Records, check_patients, std_map, uncertainties_of
from ctuq.uq.bounds import check_level
from ctuq.uq.jackknife import ROUNDING, Estimate, auroc_interval, effective_patients
from ctuq.uq.quantiles import as_written
from ctuq.uq.stretch import missed

NEAR_PIXELS = 8
# Marks a threshold for peaks in the body. A study without the mark has one for peaks in the whole image.
IN_BODY = {"within": "body"}

# The smoothing's σ is 2 pixels at 256 × 256, and the same length at other sizes down to one pixel.
_SIDES_PER_SIGMA = 128
_SHIFT_COLUMNS = (
    *("shift", "uncertainty", "ratio", "auroc", "miss_rate", "miss_rate_near"),
    *("flagged", "flagged_clean", "false_alarm", "rmse_away_hu"),
)
_SCORE_COLUMNS = ["set", "slice", "patient", "uncertainty", "score"]


class Peak(NamedTuple):
    score: float
    row: int
    column: int


def smoothed_spread(record: Record, uncertainty: str) -> np.ndarray:
    """Return the (H, W) standard deviations, smoothed as they are for the review flag."""
    spread = std_map(record, uncertainty)
    return ndimage.gaussian_filter(spread, max(1.0, max(spread.shape) / _SIDES_PER_SIGMA))


def shift_peak(record: Record, domain: Domain | None, uncertainty: str = "epistemic") -> Peak:
    """Of the smoothed map of standard deviations, on the [0, 1] scale. It needs no truth.

    With a `domain` it is sought in the object alone, since a couch or a cable is no reason for review.
    """
    smooth = smoothed_spread(record, uncertainty)
    if domain and (body := domain.foreground(record["mean"])).any():
        smooth = np.where(body, smooth, -1)
    (row, column), peak = np.unravel_index(smooth.argmax(), smooth.shape), float(smooth.max())
    # Equal members can still differ by rounding, which must not rank the slices.
    return Peak(0.0 if peak <= ROUNDING else peak, int(row), int(column))


def review_threshold(
    scores: Sequence[float] | np.ndarray, patients: Sequence[str], false_alarm: float
) -> dict[str, Any]:
    """The score above which a slice is flagged: `threshold` (or None), `reason`, `false_alarm`, `n_units`.

    This is conformal risk control. A patient's loss is the share of their slices flagged, and the threshold
    is the lowest with (Σ losses + 1) / (n + 1) ≤ false_alarm. So the expected share for a new patient like
    these is at most `false_alarm`, however many slices they have.
    """
    check_level("The false-alarm rate", false_alarm)
    values = as_array(scores, "scores")
    if values.shape != (len(patients),):
        raise InputError(f"scores must have the shape ({len(patients)},), one a slice, not {values.shape}.")
    names, owners, sizes = np.unique(np.asarray(patients, str), return_inverse=True, return_counts=True)
    review = {"threshold": None, "reason": None, "false_alarm": false_alarm, "n_units": len(names)}
    allowed = (len(names) + 1) * as_written(false_alarm) - 1
    if allowed < 0:
        needed = math.ceil(1 / as_written(false_alarm)) - 1
        return review | {"reason": f"needs at least {needed} calibration patients, has {len(names)}"}
    descending = np.argsort(-values)
    # Thirds need not add up to exactly 1, hence the allowance for rounding.
    flagged = int((np.cumsum(1 / sizes[owners[descending]]) <= float(allowed) + 1e-9).sum())
    return review | {"threshold": float(values[descending[min(flagged, len(values) - 1)]])}


def auroc(shifted: np.ndarray, clean: np.ndarray) -> float:
    """The chance that a shifted slice scores above a clean one. Ties, up to rounding, count as half."""
    if len(clean) == 0:
        return np.nan
    ordered, rounding = np.sort(clean), ROUNDING * np.abs(shifted)
    beaten = ordered.searchsorted(shifted - rounding) + ordered.searchsorted(shifted + rounding, "right")
    return float(beaten.mean() / (2 * len(clean)))


def auroc_by_patient(shifted: pd.DataFrame, clean: pd.DataFrame) -> Estimate:
    """With its interval over the patients, from rows of the table `shift_scores`."""
    replicates = [
        auroc(*(rows["score"].to_numpy(float)[rows["patient"] != left_out] for rows in (shifted, clean)))
        for left_out in [None, *sorted(set(clean["patient"]))]
    ]
    return auroc_interval(np.array(replicates), effective_patients(clean["patient"]))


def assess_shifts(
    calibration: Records,
    calibration_patients: Sequence[str],
    test: Records,
    test_patients: Sequence[str],
    shifted: Mapping[str, Records],
    *,
    domain: Domain,
    fit: IntervalFit | None,
    false_alarm: float,
) -> tuple[dict[str, pd.DataFrame], dict[str, Any]]:
    """The tables `shift` and `shift_scores`, and the `review_threshold` of the first uncertainty.

    Each of `shifted` holds the test slices in order, with their own `truth` and the `region` that changed.
    `fit` gives the delivered intervals; without one, the miss rates are NaN.
    """
    check_patients(test, test_patients, "test")
    rows, kinds = [], uncertainties_of(test[0])
    for name, records in {"calibration": calibration, "test": test, **shifted}.items():
        patients = calibration_patients if name == "calibration" else test_patients
        check_patients(records, patients, name)
        for index, (record, patient) in enumerate(zip(records, patients, strict=True)):
            changes = _changes(test[index], record, fit, domain) if name in shifted else {}
            for kind in kinds:
                values = (name, index, patient, kind, shift_peak(record, domain, kind).score)
                rows.append(dict(zip(_SCORE_COLUMNS, values, strict=True)) | changes.get(kind, {}))
    slices = pd.DataFrame(rows)
    sets = dict(iter(slices.groupby(["set", "uncertainty"])))
    reviews = {
        kind: review_threshold(sets["calibration", kind]["score"], calibration_patients, false_alarm)
        for kind in kinds
    }
    summary = [
        (
            *(name, kind, *_summary(sets[name, kind], sets["test", kind], reviews[kind]["threshold"])),
            *(false_alarm, np.sqrt(sets[name, kind]["squared_error"].mean()) * domain.span),
        )
        for name in shifted
        for kind in kinds
    ]
    tables = {"shift": pd.DataFrame(summary, columns=_SHIFT_COLUMNS), "shift_scores": slices[_SCORE_COLUMNS]}
    return tables, reviews[kinds[0]] | IN_BODY


def squared_error_away(clean: Record, shifted: Record, domain: Domain) -> float:
    """The mean's, in the object but for what is near a local change."""
    region, away = np.asarray(shifted["region"], bool), domain.foreground(clean["truth"])
    if not region.all():
        away = away & ~_near(region, clean["truth"], domain)
    errors = (shifted["mean"] - shifted["truth"])[away]
    return float(np.square(errors, dtype=np.float64).mean()) if away.any() else np.nan


def _near(region: np.ndarray, clean_truth: np.ndarray, domain: Domain) -> np.ndarray:
    """The pixels within NEAR_PIXELS of the change, or the whole object if everything changed."""
    if region.all():
        return domain.foreground(clean_truth)
    return ndimage.distance_transform_edt(~region) <= NEAR_PIXELS if region.any() else region


def _changes(
    clean: Record, shifted: Record, fit: IntervalFit | None, domain: Domain
) -> dict[str, dict[str, float]]:
    """One slice's ratio, miss rates and error, for each uncertainty. What has no pixels or spread is NaN."""
    near = _near(np.asarray(shifted["region"], bool), clean["truth"], domain)
    rates = {"miss_rate": np.nan, "miss_rate_near": np.nan}
    if fit is not None:
        misses = missed(*Prediction(shifted, domain).interval(fit), shifted["truth"])
        rates = {"miss_rate": misses.mean(), "miss_rate_near": misses[near].mean() if near.any() else np.nan}
    rates["squared_error"] = squared_error_away(clean, shifted, domain)
    changes = {}
    for kind in uncertainties_of(clean):
        before, after = (std_map(record, kind)[near].sum() for record in (clean, shifted))
        changes[kind] = {"ratio": after / before if before > ROUNDING * near.sum() else np.nan, **rates}
    return changes


def _summary(shifted: pd.DataFrame, clean: pd.DataFrame, threshold: float | None) -> list[float]:
    ratios = shifted["ratio"].dropna()
    return [
        ratios.median() if len(ratios) else np.nan,
        auroc(shifted["score"].to_numpy(), clean["score"].to_numpy()),
        *shifted.groupby("patient")[["miss_rate", "miss_rate_near"]].mean().mean(),
        *(np.nan if threshold is None else (table["score"] > threshold).mean() for table in (shifted, clean)),
    ]
