"""Risk control judged without a test set: each unit by the fits that were set on all the others."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from ctuq.domains.domain import Domain
from ctuq.errors import InputError
from ctuq.evaluation.coverage.tally import Tally, common_lambda
from ctuq.models.calibration.calibration import Calibration
from ctuq.models.calibration.fitting import RiskControl
from ctuq.models.calibration.procedures import IntervalFit, RawInterval
from ctuq.models.prediction import Predictions


def assess_left_out(
    predictions: Predictions, patients: Sequence[str], risk: RiskControl, domain: Domain, seed: int = 0
) -> dict[str, pd.DataFrame]:
    """Return the tables of `assess`, where each patient is left out of the calibration in turn.

    In the table `rcps`, λ is the mean over the turns, and a fit that is infeasible in any turn is infeasible.
    `risk_curves` has the risk and bounds of all patients together, and an empty `test_risk`.
    The predictions of all patients but one are held in memory, so this is for small sets.
    """
    together = Calibration.fit(predictions, patients, risk, domain, seed=seed)
    if len(set(patients)) < 2:
        raise InputError(f"To leave one {domain.subject} out there must be at least two, and there is one.")
    turns = {}
    for left_out in dict.fromkeys(patients):
        others = [index for index, patient in enumerate(patients) if patient != left_out]
        kept, names = [predictions[index] for index in others], [patients[index] for index in others]
        turns[left_out] = Calibration.fit(kept, names, risk, domain, seed=seed).fits
    summed_up = [_over_turns(fits) for fits in zip(*turns.values(), strict=True)]
    tally = Tally(replace(together, fits=summed_up), patients, domain)
    for prediction, patient in zip(predictions, patients, strict=True):
        tally.add(RawInterval(prediction, domain), patient, turns[patient])
    tables = tally.tables()
    tables["risk_curves"]["test_risk"] = np.nan
    return tables


def _over_turns(fits: Sequence[IntervalFit]) -> IntervalFit:
    """Return what the table says of one procedure and bound. It is never applied to a slice."""
    if failed := [fit for fit in fits if not fit.feasible]:
        return max(failed, key=lambda fit: fit.n_needed or 0)
    return replace(fits[0], lambdas=[float(np.mean([common_lambda(fit) for fit in fits]))])
