"""One method's main figures, each with its 95% interval over the test patients."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from ctuq.domains.domain import Domain
from ctuq.evaluation.coverage.shifts import auroc_by_patient, squared_error_away
from ctuq.evaluation.nodules.tables import nodule_rows
from ctuq.evaluation.quality.differences import metric_interval, metric_replicates
from ctuq.io.tables import whole_methods
from ctuq.models.calibration.calibration import Calibration
from ctuq.models.prediction import Predictions
from ctuq.uq.calibration import SUMS, pixel_sums
from ctuq.uq.jackknife import Estimate, effective_patients, interval, replicate_means

# The columns of the table `leaderboard`. `quality` gives those of Tables 1 and 2 as well.
RANKED = (
    *("ssim_pred", "psnr", "rmse_hu", "body_mace", "test_risk", "mean_width_hu"),
    *("additive_width_hu", "nodule_contrast_kept", "nodule_miss_rate", "metal_rmse_hu", "metal_auroc"),
)

Estimates = Iterator[tuple[str, Estimate]]


def quality(slices: pd.DataFrame, test: Predictions, domain: Domain) -> Estimates:
    """`slices` is the method's table of that name, and `test` holds its records."""
    rows = whole_methods(slices)
    effective = effective_patients(rows["patient"])
    for metric, replicates in metric_replicates(rows, domain).items():
        yield metric, metric_interval(metric, replicates, effective)
    if test[0].kind == "samples":
        sums = []
        for record in test:
            body = domain.foreground(record.truth)
            sums.append(pixel_sums(record.mean[body], record.std()[body], record.truth[body]))
        in_body = metric_replicates(rows.assign(**dict(zip(SUMS, np.transpose(sums), strict=True))), domain)
        yield "body_mace", metric_interval("mace", in_body["mace"], effective)


def risk(losses: pd.DataFrame) -> Estimates:
    """From the rows of `losses` for the delivered intervals: one a patient, or none if infeasible."""
    if len(losses):
        yield "test_risk", _mean(losses, "loss").within(0, 1)
        yield "mean_width_hu", _mean(losses, "mean_width_hu").within(0)


def additive_width(losses: pd.DataFrame) -> Estimates:
    """Likewise from the rows of `additive`, which promises nothing inside nodules."""
    if len(losses):
        yield "additive_width_hu", _mean(losses, "mean_width_hu").within(0)


def in_nodules(
    inserted: Predictions, patients: Sequence[str], calibration: Calibration, domain: Domain
) -> Estimates:
    """Each nodule counts once. Its bias is set against the contrast of its kind and size."""
    owned = zip(inserted, patients, strict=True)
    rows = pd.DataFrame(
        row | {"patient": who} for one, who in owned for row in nodule_rows(one, calibration, domain)
    )
    if len(rows):
        contrast = rows.groupby(["kind", "diameter_mm"])["contrast"].transform("mean")
        yield "nodule_contrast_kept", _mean(rows.assign(kept=1 + rows["bias_hu"] / contrast), "kept")
    if "miss_rate" in rows:
        yield "nodule_miss_rate", _mean(rows, "miss_rate").within(0, 1)


def under_metal(
    test: Predictions,
    metal: Predictions,
    patients: Sequence[str],
    scores: pd.DataFrame | None,
    domain: Domain,
) -> Estimates:
    """`scores` is the method's table `shift_scores`, if it has an uncertainty."""
    errors = [squared_error_away(*pair, domain) for pair in zip(test, metal, strict=True)]
    effective = effective_patients(patients)
    rmse = np.sqrt(replicate_means(np.array(errors), patients)) * domain.span
    yield "metal_rmse_hu", interval(rmse, effective).within(0)
    if scores is not None:
        # A method whose members do not differ, or that has none, is given its predictive spread.
        epistemic = scores[scores["uncertainty"] == "epistemic"]
        own = epistemic if epistemic["score"].any() else scores[scores["uncertainty"] == "predictive"]
        yield "metal_auroc", auroc_by_patient(own[own["set"] == "metal"], own[own["set"] == "test"])


def as_table(estimates: Mapping[str, Mapping[str, Estimate]], metrics: Sequence[str]) -> pd.DataFrame:
    """A row for each method, with the columns METRIC, METRIC_low and METRIC_high."""
    rows = [
        {"method": method}
        | {
            metric + end: value
            for metric in metrics
            for end, value in zip(("", "_low", "_high"), own.get(metric, [np.nan] * 3), strict=True)
        }
        for method, own in estimates.items()
    ]
    return pd.DataFrame(rows)


def _mean(rows: pd.DataFrame, column: str) -> Estimate:
    replicates = replicate_means(rows[column].to_numpy(float), rows["patient"])
    return interval(replicates, effective_patients(rows["patient"]))
