"""How uncertainty and coverage respond when the test slices change in a way that training never showed."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from scipy import ndimage

from ctuq.domains.domain import Domain
from ctuq.models.calibration.procedures import IntervalFit
from ctuq.models.prediction import Prediction, Predictions, check_patients
from ctuq.models.review import ReviewFlag, shift_peak
from ctuq.uq.jackknife import ROUNDING, Estimate, auroc_interval, effective_patients
from ctuq.uq.stretch import missed

NEAR_PIXELS = 8
_SHIFT_COLUMNS = ["shift", "uncertainty", "ratio", "auroc", "miss_rate", "miss_rate_near"]
_SHIFT_COLUMNS += ["flagged", "flagged_clean", "false_alarm", "rmse_away_hu"]
_SCORE_COLUMNS = ["set", "slice", "patient", "uncertainty", "score"]


def auroc(shifted: np.ndarray, clean: np.ndarray) -> float:
    """Return the chance that a shifted slice scores above a clean one. Near ties count as half."""
    if len(clean) == 0:
        return np.nan
    ordered, rounding = np.sort(clean), ROUNDING * np.abs(shifted)
    beaten = ordered.searchsorted(shifted - rounding) + ordered.searchsorted(shifted + rounding, "right")
    return float(beaten.mean() / (2 * len(clean)))


def auroc_by_patient(shifted: pd.DataFrame, clean: pd.DataFrame) -> Estimate:
    """Return the AUROC with its interval over the patients, from rows of the table `shift_scores`."""
    replicates = [
        auroc(*(rows["score"].to_numpy(float)[rows["patient"] != left_out] for rows in (shifted, clean)))
        for left_out in [None, *sorted(set(clean["patient"]))]
    ]
    return auroc_interval(np.array(replicates), effective_patients(clean["patient"]))


def assess_shifts(
    calibration: Predictions,
    calibration_patients: Sequence[str],
    test: Predictions,
    test_patients: Sequence[str],
    shifted: Mapping[str, Predictions],
    *,
    domain: Domain,
    fit: IntervalFit | None,
    false_alarm: float,
) -> tuple[dict[str, pd.DataFrame], ReviewFlag]:
    """Return the tables `shift` and `shift_scores`, and the review flag of the first uncertainty.

    Each of `shifted` holds the test slices in order, with their own `truth` and the `region` that changed.
    `fit` gives the calibrated intervals; without one, the miss rates are NaN.
    """
    check_patients(test, test_patients, "test")
    rows, kinds = [], test[0].uncertainties
    for name, predictions in {"calibration": calibration, "test": test, **shifted}.items():
        patients = calibration_patients if name == "calibration" else test_patients
        check_patients(predictions, patients, name)
        for index, (prediction, patient) in enumerate(zip(predictions, patients, strict=True)):
            changes = _changes(test[index], prediction, fit, domain) if name in shifted else {}
            for kind in kinds:
                values = (name, index, patient, kind, shift_peak(prediction, domain, kind).score)
                row = dict(zip(_SCORE_COLUMNS, values, strict=True)) | changes.get(kind, {})
                rows.append(row | {"review": shift_peak(prediction, domain, kind, foreign=True).score})
    slices = pd.DataFrame(rows)
    sets = dict(iter(slices.groupby(["set", "uncertainty"])))
    reviews = {
        kind: ReviewFlag.fit(
            sets["calibration", kind]["review"], calibration_patients, false_alarm, domain.subject
        )
        for kind in kinds
    }
    summary = [
        {"shift": name, "uncertainty": kind}
        | _summary(sets[name, kind], sets["test", kind], reviews[kind], domain)
        for name in shifted
        for kind in kinds
    ]
    tables = {"shift": pd.DataFrame(summary, columns=_SHIFT_COLUMNS), "shift_scores": slices[_SCORE_COLUMNS]}
    return tables, reviews[kinds[0]]


def squared_error_away(clean: Prediction, shifted: Prediction, domain: Domain) -> float:
    """Return the mean's squared error in the object, without the pixels near a local change."""
    region, away = np.asarray(shifted.extras["region"], bool), domain.foreground(clean.truth)
    if not region.all():
        away = away & ~_near(region, clean.truth, domain)
    errors = (shifted.mean - shifted.truth)[away]
    return float(np.square(errors, dtype=np.float64).mean()) if away.any() else np.nan


def _near(region: np.ndarray, clean_truth: np.ndarray, domain: Domain) -> np.ndarray:
    """Mark the pixels within NEAR_PIXELS of the change, or the whole object if everything changed."""
    if region.all():
        return domain.foreground(clean_truth)
    return ndimage.distance_transform_edt(~region) <= NEAR_PIXELS if region.any() else region


def _changes(
    clean: Prediction, shifted: Prediction, fit: IntervalFit | None, domain: Domain
) -> dict[str, dict[str, float]]:
    """Return a slice's ratio, miss rates and error for each uncertainty, or NaN where it has none."""
    near = _near(np.asarray(shifted.extras["region"], bool), clean.truth, domain)
    rates = {"miss_rate": np.nan, "miss_rate_near": np.nan}
    if fit is not None:
        misses = missed(*fit.interval(shifted, domain), shifted.truth)
        rates = {"miss_rate": misses.mean(), "miss_rate_near": misses[near].mean() if near.any() else np.nan}
    rates["squared_error"] = squared_error_away(clean, shifted, domain)
    changes = {}
    for kind in clean.uncertainties:
        before, after = (prediction.std(kind)[near].sum() for prediction in (clean, shifted))
        changes[kind] = {"ratio": after / before if before > ROUNDING * near.sum() else np.nan, **rates}
    return changes


def _summary(
    shifted: pd.DataFrame, clean: pd.DataFrame, review: ReviewFlag, domain: Domain
) -> dict[str, float]:
    ratios, scores = shifted["ratio"].dropna(), [rows["score"].to_numpy() for rows in (shifted, clean)]
    has_map = np.concatenate(scores).any()  # one member has no epistemic one
    row = {
        "ratio": ratios.median() if len(ratios) else np.nan,
        "auroc": auroc(*scores) if has_map else np.nan,
        **shifted.groupby("patient")[["miss_rate", "miss_rate_near"]].mean().mean(),
        "false_alarm": review.false_alarm,
        "rmse_away_hu": np.sqrt(shifted["squared_error"].mean()) * domain.span,
    }
    if review.threshold is not None:
        row["flagged"] = (shifted["review"] > review.threshold).mean()
        row["flagged_clean"] = (clean["review"] > review.threshold).mean()
    return row
