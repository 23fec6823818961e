"""Risk control judged without a test set: each unit by the fits that were set on all the others."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ctuq.domains.domain import Domain
from ctuq.errors import InputError
from ctuq.evaluation.coverage.intervals import calibrate
from ctuq.evaluation.coverage.tally import Tally, common_lambda
from ctuq.models.calibration.procedures import IntervalFit, Prediction
from ctuq.models.prediction import Records


def assess_left_out(
    records: Records, patients: Sequence[str], domain: Domain, seed: int = 0, **rcps: Any
) -> dict[str, pd.DataFrame]:
    """The tables of `intervals.assess`, where each patient is left out of the calibration in turn.

    `rcps` are the settings of `intervals.calibrate`. A `procedure` among them is ignored.

    In the table `rcps`, λ is the mean over the turns, and a fit that is infeasible in any turn is infeasible.
    `risk_curves` has the risk and bounds of all patients together, and an empty `test_risk`.
    The records of all patients but one are held in memory, so this is for small sets.
    """
    levels = {key: value for key, value in rcps.items() if key != "procedure"}
    together = calibrate(records, patients, domain=domain, seed=seed, **levels)
    if len(set(patients)) < 2:
        raise InputError(f"To leave one {domain.subject} out there must be at least two, and there is one.")
    turns = {}
    for left_out in dict.fromkeys(patients):
        others = [index for index, patient in enumerate(patients) if patient != left_out]
        kept, names = [records[index] for index in others], [patients[index] for index in others]
        turns[left_out] = calibrate(kept, names, domain=domain, seed=seed, **levels)["rules"]
    rules = [_over_turns(fits) for fits in zip(*turns.values(), strict=True)]
    tally = Tally(together | {"rules": rules}, patients, domain)
    for record, patient in zip(records, patients, strict=True):
        tally.add(Prediction(record, domain), patient, turns[patient])
    tables = tally.tables()
    tables["risk_curves"]["test_risk"] = np.nan
    return tables


def _over_turns(fits: Sequence[IntervalFit]) -> IntervalFit:
    """What the table says of one procedure and bound. It is never applied to a slice."""
    if failed := [fit for fit in fits if fit["status"] != "ok"]:
        return max(failed, key=lambda fit: fit["n_needed"])
    return {**fits[0], "lambdas": [float(np.mean([common_lambda(fit) for fit in fits]))]}
