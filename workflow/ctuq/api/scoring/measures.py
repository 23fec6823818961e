"""A study's tables, for records whose range may stand for any span of the domain's unit.

What depends on the body or the tissues is computed on the study scale. Lengths outside the `_hu` columns
are then brought back to the unit scale, where SSIM and PSNR are computed.
"""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from ctuq.api.scoring.scale import Scale
from ctuq.domains.domain import Domain
from ctuq.evaluation.coverage.tally import assess
from ctuq.evaluation.quality.scores import score
from ctuq.models.calibration.calibration import Calibration
from ctuq.models.prediction import UNCERTAINTIES, Predictions

_LENGTHS = ["sharpness", "crps", "cs", "is"]


def quality_tables(
    test: Predictions, patients: Sequence[str], scale: Scale, eps: float
) -> dict[str, pd.DataFrame]:
    """Return the tables of `score`, and `decomposition`. `test` is on the unit scale."""
    members = [str(member) for member in range(len(test[0].extras["member_mean"]))]
    tables = score(test, patients, members, domain=scale.domain, eps=eps)
    converted = scale.on_study_scale(test)
    if converted is not test:
        by_region = score(converted, patients, members, domain=scale.domain, eps=eps * scale.stretch)
        tables |= {name: by_region[name] for name in ("calibration", "curves")}
        tables["calibration"][_LENGTHS] /= scale.stretch
        tables["calibration"]["nll"] -= math.log(scale.stretch)
        tables["ssim"]["rmse_hu"] *= scale.stretch
    return tables | {"decomposition": _decomposition(converted, scale.domain)}


def risk_tables(
    calibration: Calibration, test: Predictions, patients: Sequence[str], scale: Scale
) -> dict[str, pd.DataFrame]:
    """Return the tables of `assess`. `test` is on the unit scale, and `calibration` on the study's."""
    tables = assess(calibration, scale.on_study_scale(test), patients, scale.domain)
    for table in (tables["rcps"], tables["risk_curves"]):
        table.loc[table["procedure"] == "additive", "lambda"] /= scale.stretch
    return tables


def _decomposition(records: Predictions, domain: Domain) -> pd.DataFrame:
    """The root of each variance's mean over a region's pixels, from records on the study scale."""
    sums = np.zeros((2, 1 + len(UNCERTAINTIES)))
    for record in records:
        body = domain.foreground(record.truth)
        maps = np.stack([np.ones(body.shape), *(record.std(kind) ** 2 for kind in UNCERTAINTIES)])
        sums += maps.sum(axis=(1, 2)), maps[:, body].sum(axis=1)
    pixels = np.where(sums[:, :1] > 0, sums[:, :1], np.nan)
    variances = dict(zip(UNCERTAINTIES, (sums[:, 1:] / pixels).T, strict=True))
    spreads = {f"{kind}_hu": np.sqrt(variance) * domain.span for kind, variance in variances.items()}
    share = variances["epistemic"] / variances["predictive"]
    return pd.DataFrame({"region": ["all", "body"], **spreads, "epistemic_share": share})
