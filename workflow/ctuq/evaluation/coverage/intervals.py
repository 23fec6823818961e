"""Risk-controlled intervals: set on calibration patients, applied to any slice, judged on the test set."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ctuq.domains.domain import Domain
from ctuq.errors import InputError
from ctuq.evaluation.coverage.tally import Tally
from ctuq.models.calibration.fitting import Fitter
from ctuq.models.calibration.procedures import LESION, PROCEDURES, IntervalFit, Prediction
from ctuq.models.calibration.quantities import QUANTITIES, calibrate_quantities
from ctuq.models.prediction import Record, Records, check_patients, mean_share
from ctuq.uq.bounds import check_bound, check_level
from ctuq.uq.rcps import units_in_order
from ctuq.uq.stretch import Limits, missed


def calibrate(
    calibration_records: Records,
    patients: Sequence[str],
    *,
    domain: Domain,
    epsilon: float,
    delta: float,
    bound: str,
    procedures: Sequence[str] = PROCEDURES,
    seed: int = 0,
    blocks: int = 4,
    groups: int = 8,
    limits: Limits = (0.0, 1.0),
    with_nodules: Records | None = None,
    fallback_bound: str | None = None,
    within: str = "image",
) -> dict[str, Any]:
    """Fit each of `procedures` under every bound, with the patient as the unit.

    `blocks` is the side of entrywise's grid and `groups` is the K of `krcps`. Intervals are cut to `limits`,
    the range of possible truths; pass None if there is none. `with_nodules` holds the same slices with
    nodules in them. Without it, `lesion` is left out, and so is `quantities`: the λ of what is measured.
    Both take `fallback_bound` where too few of the patients have a nodule for `bound`. If `within` is
    "body", the risk is held within the body as well as over the image.

    The JSON-able result holds `epsilon`, `delta`, `bound`, `within`, `blocks`, `limits`, `rules` (a list,
    where those of `bound` are `chosen`; see `chosen_fit`) and `curves` (the image's risk against λ).
    """
    check_patients(calibration_records, patients, "calibration")
    check_bound(bound)
    check_level("epsilon", epsilon)
    check_level("delta", delta)
    known = (*PROCEDURES, LESION)
    if not procedures or not set(procedures) <= set(known):
        raise InputError(f"procedures must be one or more of {', '.join(known)}, not {procedures}.")
    if min(blocks, groups) < 1:
        raise InputError(f"blocks and groups must be at least 1, not {blocks} and {groups}.")
    units = units_in_order([str(patient) for patient in patients], seed)
    fitter = Fitter(calibration_records, units, epsilon, delta, limits, seed, domain, within == "body")
    fits: list[IntervalFit] = []
    curves = {}
    for procedure in dict.fromkeys(procedures):
        if procedure == "krcps":
            fits += fitter.krcps(groups)
        elif procedure == LESION:
            fits += fitter.lesion(with_nodules, fallback_bound) if with_nodules else []
        elif procedure == "tissue":
            fits += fitter.tissue()
        elif procedure == "entrywise":
            fits += fitter.entrywise(blocks)
        else:
            found, curves[procedure] = fitter.single(procedure)
            fits += found
    levels = {"epsilon": epsilon, "delta": delta, "bound": bound}
    fitted: dict[str, Any] = {
        **levels,
        "within": within,
        "blocks": blocks,
        "limits": None if limits is None else list(limits),
        "rules": [{**fit, "chosen": fit["bound"] == bound} for fit in fits],
        "curves": curves,
    }
    if with_nodules and "aleatoric" in with_nodules[0]:  # only samples give a quantity an interval
        fitted[QUANTITIES] = calibrate_quantities(
            calibration_records, with_nodules, patients, levels, seed, fallback_bound
        )
    return fitted


def chosen_fit(fitted: Mapping[str, Any], procedure: str) -> IntervalFit | None:
    """The procedure's fit under the chosen bound, or None if that is infeasible."""
    for fit in fitted["rules"]:
        if fit["procedure"] == procedure and fit["chosen"]:
            return fit if fit["status"] == "ok" else None
    raise InputError(f"The procedure {procedure!r} was not calibrated. Add it to the procedures.")


def delivered_fit(fitted: Mapping[str, Any], procedure: str) -> IntervalFit | None:
    """As `chosen_fit`, but `additive` stands in for a procedure that a method with one image cannot have."""
    has_it = any(fit["procedure"] == procedure for fit in fitted["rules"])
    return chosen_fit(fitted, procedure if has_it else "additive")


def apply_fit(fit: IntervalFit, record: Record, domain: Domain) -> tuple[np.ndarray, np.ndarray]:
    """The ends (H, W) of a slice's calibrated intervals, in float64. The record needs no truth."""
    return Prediction(record, domain).interval(fit)


def lesion_risks(
    fitted: Mapping[str, Any], with_nodules: Records, patients: Sequence[str], domain: Domain
) -> list[float]:
    """For each fit, the share of a patient's nodule pixels that it misses, over those who have any."""
    rows = {patient: row for row, patient in enumerate(dict.fromkeys(patients))}
    misses, pixels = np.zeros((2, len(rows), len(fitted["rules"])))
    for record, patient in zip(with_nodules, patients, strict=True):
        prediction, inside = Prediction(record, domain), record["labels"] > 0
        for column, fit in enumerate(fitted["rules"]):
            if fit["status"] == "ok":
                misses[rows[patient], column] += missed(*prediction.interval(fit), prediction.truth)[
                    inside
                ].sum()
                pixels[rows[patient], column] += inside.sum()
    return mean_share(misses, pixels).tolist()


def assess(
    fitted: Mapping[str, Any], test_records: Sequence[Record], patients: Sequence[str], domain: Domain
) -> dict[str, pd.DataFrame]:
    """The tables `rcps`, `losses`, `risk_curves` and `blocks`, in one pass over the test records.

    Every rate and width is averaged within a patient first, and then over the patients.
    """
    check_patients(test_records, patients, "test")
    tally = Tally(fitted, patients, domain)
    for record, patient in zip(test_records, patients, strict=True):
        tally.add(Prediction(record, domain), patient)
    return tally.tables()
