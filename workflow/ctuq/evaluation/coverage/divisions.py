"""Divide the held-out patients anew into calibration and test, many times. That needs no new samples."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from ctuq.domains.domain import Domain
from ctuq.models.calibration.fitting import RiskControl, patient_scores, share_kept
from ctuq.models.calibration.procedures import BODY, IMAGE, LESION, NODULES, RawInterval
from ctuq.models.prediction import Predictions
from ctuq.uq.bounds import delta_of, shuffled
from ctuq.uq.rcps import units_in_order
from ctuq.uq.search import InfeasibleError, LossCurves
from ctuq.uq.stretch import shifted

# The procedures that have one λ.
DIVISIBLE = ("additive", "scaled", LESION)


class Split(NamedTuple):
    """A split's slices, the same with nodules if the study has any, and the patient of each."""

    clean: Predictions
    with_nodules: Predictions
    patients: Sequence[str]


class HeldOut:
    """Each held-out patient's loss against the λ of `risk.procedure`, over the image and in its parts."""

    def __init__(self, calibration: Split, test: Split, risk: RiskControl, domain: Domain, seed: int) -> None:
        self._risk, self._seed, self._count = risk, seed, len(set(calibration.patients))
        keep = share_kept((len(calibration.clean) + len(test.clean)) * test.clean[0].truth.size)
        self._curves = {IMAGE: LossCurves(keep=keep), BODY: LossCurves(keep=keep), NODULES: LossCurves()}
        # Where each patient stands in a region's curves, if they have any pixel of it.
        self._places: dict[str, dict[str, int]] = {region: {} for region in self._curves}
        for split in (calibration, test):
            for patient, indices in units_in_order(split.patients, seed).items():
                for region, scores in _scores(split, indices, risk.procedure, domain).items():
                    if scores.size:
                        self._places[region][patient] = len(self._curves[region])
                        self._curves[region].add(scores)
        self._bounds = dict.fromkeys(risk.regions, risk.bound)
        if risk.procedure == LESION:
            # If the study fell back, so does every division. A stricter bound would understate its risk.
            with_nodules = self._places[NODULES].keys() & set(calibration.patients)
            self._bounds[NODULES] = risk.bound_for(len(with_nodules), risk.bound)

    def test_risks(self, calibrating: Sequence[str]) -> dict[str, float]:
        """Set λ on these patients as the study does, and return the others' risk in each region."""
        order = shuffled(calibrating, self._seed)
        lam = max(
            self._risk.common_lambda({region: self._of(region, order)}, bound)
            for region, bound in self._bounds.items()
        )
        others = sorted(self._places[IMAGE].keys() - set(calibrating))
        tested = {region: self._of(region, others) for region in self._curves}
        return {name: own.losses(np.array([shifted(lam)])).mean() for name, own in tested.items() if len(own)}

    def tables(self, divisions: int) -> dict[str, pd.DataFrame]:
        """Return `division_risks`, with a row for each feasible division and region, and `divisions`."""
        rows, weakest = [], dict.fromkeys(self._bounds, self._count)
        for number in range(divisions):
            calibrating = shuffled(self._places[IMAGE], self._seed, f"division {number}")[: self._count]
            try:
                rows += [(number, *pair) for pair in self.test_risks(calibrating).items()]
            except InfeasibleError:
                continue
            weakest = {name: min(n, len(self._of(name, calibrating))) for name, n in weakest.items()}
        each = pd.DataFrame(rows, columns=["division", "region", "test_risk"]).astype({"test_risk": float})
        bounds = {name: self._risk.bound_in(name, n, self._bounds[name]) for name, n in weakest.items()}
        summary = []
        for region in dict.fromkeys(each["region"]):
            risks = each["test_risk"][each["region"] == region]
            bound = bounds.get(region, "")
            levels = self._risk.procedure, bound, self._risk.epsilon, delta_of(bound, self._risk.delta)
            spread = risks.mean(), *risks.quantile([0.05, 0.95]), risks.max()
            summary.append((region, *levels, len(risks), *spread, (risks > self._risk.epsilon).mean()))
        columns = ["region", "procedure", "bound", "epsilon", "delta", "divisions", "mean_risk", "risk_p5"]
        table = pd.DataFrame(summary, columns=[*columns, "risk_p95", "max_risk", "above_epsilon"])
        return {"division_risks": each, "divisions": table.astype({"delta": float})}

    def _of(self, region: str, patients: Sequence[str]) -> LossCurves:
        places = self._places[region]
        return self._curves[region].of_units([places[name] for name in patients if name in places])


def _scores(split: Split, indices: Sequence[int], procedure: str, domain: Domain) -> dict[str, np.ndarray]:
    """Return the conformity scores of a patient's slices, by region."""

    def of(predictions: Predictions, *regions: str) -> dict[str, np.ndarray]:
        slices = (RawInterval(predictions[index], domain) for index in indices)
        return patient_scores(slices, lambda one: one.scores(procedure, domain.limits), regions)

    return of(split.clean, IMAGE, BODY) | (of(split.with_nodules, NODULES) if split.with_nodules else {})
