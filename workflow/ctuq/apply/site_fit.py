"""One sampler's λ and review threshold, from its records of a site's patients."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ctuq.apply.loaded_method import Method
from ctuq.domains.choice import domain_of
from ctuq.errors import InputError
from ctuq.evaluation.intervals import assess, calibrate, chosen_fit
from ctuq.evaluation.predictions import Records
from ctuq.evaluation.shifts import review_threshold, shift_score
from ctuq.stats.bounds import BOUNDS, check_level
from ctuq.stats.needs import patients_needed

_RULE = ["procedure", "bound", "epsilon", "delta", "n_units", "lambda", "lambda_hu"]
_STATUS = ["status", "chosen", "n_needed"]
# The patients who set λ cannot also test it, so their figures must not go under a test's names.
_FITTED = {
    "test_risk_before": "calibration_risk_before",
    "test_risk": "calibration_risk",
    "mean_width_hu": "calibration_width_hu",
}


def check_enough(
    data: Path, patients: int, left_out: int, rcps: Mapping[str, Any], notes: Sequence[str]
) -> None:
    """Refuse before any sampling if no λ could be certified. `notes` say how patients were inferred."""
    epsilon, delta = rcps["epsilon"], rcps["delta"]
    check_level("epsilon", epsilon)
    check_level("delta", delta)
    needed = {bound: patients_needed(rcps["procedure"], epsilon, delta, bound) for bound in BOUNDS}
    if patients >= needed[rcps["bound"]]:
        return
    others = f", besides {left_out} that the networks have seen or that are copies" if left_out else ""
    fewest = min(needed, key=needed.__getitem__)
    other_bound = f", use --bound {fewest}, which needs {needed[fewest]}," if fewest != rcps["bound"] else ""
    raise InputError(
        f"Too few patients: {data} holds {patients}{others}, and the {rcps['bound']} bound needs at least "
        f"{needed[rcps['bound']]} at epsilon {epsilon:g} and delta {delta:g}. More slices do not help. "
        f"Add patients{other_bound} or raise --epsilon.{''.join(f' {note}' for note in notes)}"
    )


def fit(
    method: Method, records: Records, patients: Sequence[str], settings: Mapping[str, Any]
) -> tuple[dict[str, Any], dict[str, Any], pd.DataFrame]:
    """The contents of rules.json and review.json, and the sampler's rows of the table."""
    levels = {key: value for key, value in settings["rcps"].items() if key != "procedure"}
    fitted = calibrate(records, patients, domain=domain_of(settings), seed=settings["seed"], **levels)
    if chosen_fit(fitted, settings["rcps"]["procedure"]) is None:
        status = next(rule["status"] for rule in fitted["rules"] if rule["chosen"])
        raise InputError(f"The calibration of {method.name} is {status}. Add patients, or raise --epsilon.")
    scores = [shift_score(record) for record in records]
    review = review_threshold(scores, patients, settings["shift"]["false_alarm"])

    figures = assess(fitted | {"curves": {}}, records, patients, domain_of())["rcps"]
    table = figures[_RULE].assign(**dict.fromkeys(_FITTED, np.nan))
    table = table.join(figures[[*_STATUS, *_FITTED]].rename(columns=_FITTED))
    return fitted, review, table.assign(risk_of_old_rule=_risk_of_old_rule(method, records, patients))


def _risk_of_old_rule(method: Method, records: Records, patients: Sequence[str]) -> float:
    """These patients had no part in the first λ, so they do test that one."""
    if method.rule is None:
        return np.nan
    old = method.fitted | {"rules": [method.rule], "curves": {}}
    return float(assess(old, records, patients, domain_of())["rcps"]["test_risk"].iloc[0])
