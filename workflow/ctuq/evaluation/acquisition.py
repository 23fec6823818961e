"""One trained method's figures under one acquisition: the columns of a sweep, from its predictions alone."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ctuq.evaluation import leaderboard
from ctuq.evaluation.coverage.tally import assess, lesion_risks
from ctuq.evaluation.nodules.tables import DIAMETER_ERROR, nodule_table
from ctuq.models.calibrated import CalibratedModel, CalibrationSet
from ctuq.models.prediction import Prediction
from ctuq.uq.calibration import SUMS, pixel_sums
from ctuq.uq.similarity import Reference, psnr

_ESTIMATED = ["ssim_pred", "psnr", "mace", "mean_width_hu", "test_risk", "rmse_hu", "body_mace"]
_ESTIMATED += ["body_rmse_hu", "body_width_hu", "body_risk"]
_IN_NODULES = ["nodule_contrast_kept", "nodule_miss_rate", DIAMETER_ERROR, "diameter_coverage"]


def score_acquisition(model: CalibratedModel, data: CalibrationSet) -> tuple[dict[str, Any], pd.DataFrame]:
    """Return its row of the table `sweep`, and its rows of the table `nodules`.

    The intervals are those that `reconstruct` gives most of these slices.
    """
    choices = [model.suited_to(conditions) for conditions in data.conditions]
    model, patients, inserted = max(choices, key=choices.count), data.patients, data.with_nodules or []
    domain, calibration = model.domain, model.calibration
    slices = pd.DataFrame(map(_slice_row, data.predictions)).assign(member="", patient=patients)
    estimates = dict(leaderboard.quality(slices, data.predictions, domain))
    figures: dict[str, Any] = {
        "guaranteed": np.mean([not model.why_no_guarantee(one) for one in data.conditions])
    }
    if calibration and (fit := model.fit):
        delivered = replace(calibration, fits=[fit], curves={})
        tables = assess(delivered, data.predictions, patients, domain)
        estimates.update(leaderboard.risk(tables["losses"], delivered))
        if inserted:
            (figures["miss_lesion"],) = lesion_risks(delivered, inserted, patients, domain)
    if inserted:
        estimates.update(leaderboard.in_nodules(inserted, patients, calibration, domain))
    if model.review and (threshold := model.threshold) is not None:
        flagged = [model.review.peak(one, domain).score > threshold for one in data.predictions]
        figures["flagged"] = np.mean(flagged)
    row = leaderboard.as_table({"": estimates}, _ESTIMATED + _IN_NODULES * bool(inserted))
    nodules = nodule_table(inserted, calibration, domain)
    return row.drop(columns="method").iloc[0].to_dict() | figures, nodules


def _slice_row(prediction: Prediction) -> dict[str, float]:
    """Return the columns of the table `slices` that need no single draws."""
    (ssim,), (mse,) = Reference(prediction.truth).compare(prediction.mean[None])
    row = {"ssim_pred": ssim, "psnr": psnr(mse), "mse": mse}
    if prediction.kind == "samples":
        row |= dict(zip(SUMS, pixel_sums(prediction.mean, prediction.std(), prediction.truth), strict=True))
    return row
