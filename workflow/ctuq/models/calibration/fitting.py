"""The λ of each procedure, under every bound, from the records of the calibration patients."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ctuq.domains.domain import Domain
from ctuq.models.calibration.procedures import LESION, IntervalFit, Prediction
from ctuq.models.prediction import Records
from ctuq.seeds import derive_seed
from ctuq.uq.allocation import WidthTradeOff
from ctuq.uq.bounds import (
    BOUNDS,
    CONFIDENCE_BOUNDS,
    highest_accepted_loss,
    shuffled,
    units_needed,
    upper_bounds,
)
from ctuq.uq.needs import allocating, bound_for, patients_needed
from ctuq.uq.search import InfeasibleError, LossCurves, smallest_lambda
from ctuq.uq.stretch import Limits, shifted

_PIXELS_TO_ALLOCATE = 100_000
_CURVE_POINTS = 81
# 64 MB. A calibration set with more pixels than this has its lower scores thinned: see LossCurves.
_SCORES_IN_MEMORY = 2**23


@dataclass(frozen=True)
class Fitter:
    """`patients` maps each name to its indices into `records`, in the order in which WSR takes them.

    With `in_body`, each procedure holds the risk within the body as well. `tissue` does so part by part.
    """

    records: Records
    patients: dict[str, list[int]]
    epsilon: float
    delta: float
    limits: Limits
    seed: int
    domain: Domain
    in_body: bool = False

    def single(self, procedure: str) -> tuple[list[IntervalFit], dict[str, list[float]]]:
        """`additive` or `scaled`: the fits, and the risk and its bounds against λ."""
        risks = self._risks(list(self.patients), lambda one: one.scores(procedure, self.limits))
        fits = self._fits({"procedure": procedure}, lambda bound: [shifted(self._largest(risks, bound))])
        curves = risks[0]
        lams = self._plotted_lambdas(curves, [lam for fit in fits for lam in fit["lambdas"]])
        losses = curves.losses(lams)
        bounds = {bound: upper_bounds(losses, self.delta, bound).tolist() for bound in BOUNDS}
        return fits, {"lambda": lams.tolist(), "calibration_risk": losses.mean(axis=1).tolist(), **bounds}

    def lesion(self, with_nodules: Records, fallback: str | None) -> list[IntervalFit]:
        """The larger of two λ: the image's, and that of the nodules in the same slices `with_nodules`.

        Both risks are then at most ε with probability 1 − δ, for the reason that `_simultaneous` gives.
        A fit's `lesion_bound` is that of the nodules: `fallback`, if too few patients have any for its own.
        """
        risks = self._risks(list(self.patients), lambda one: one.scores(LESION, self.limits))
        inside = LossCurves()
        for indices in self.patients.values():
            records = (with_nodules[index] for index in indices)
            scores = [
                Prediction(one, self.domain).scores(LESION, self.limits)[one["labels"] > 0] for one in records
            ]
            inside.add(np.concatenate(scores))

        within = {one: bound_for(len(inside), self.epsilon, self.delta, one, fallback) for one in BOUNDS}

        def solve(bound: str) -> list[float]:
            if len(inside) < (needed := units_needed(self.epsilon, self.delta, within[bound])):
                raise InfeasibleError(len(inside), needed, f"{self._plural} with room for a nodule")
            return max([shifted(self._largest(risks, bound))], self._one_lambda(inside, within[bound]))

        fits = self._fits({"procedure": LESION, "n_units": len(inside)}, solve)
        return [{**fit, "lesion_bound": within[fit["bound"]]} for fit in fits]

    def krcps(self, groups: int) -> list[IntervalFit]:
        """A λ for each group is chosen on a few patients, and one shift of them all is set on the others."""
        chosen = shuffled(self.patients, self.seed, "allocation")[: allocating(len(self.patients))]
        others = [patient for patient in self.patients if patient not in chosen]
        lower, upper, truth, spread = self._pixel_sample(chosen)
        trade_off = WidthTradeOff(lower, upper, truth, spread, groups, self.limits)
        form = {"procedure": "krcps", "edges": trade_off.edges.tolist(), "n_units": len(others)}

        def solve(bound: str) -> list[float]:
            offsets = trade_off.narrowest(highest_accepted_loss(len(others), self.epsilon, self.delta, bound))
            risks = self._risks(
                others, lambda one: one.scores("krcps", self.limits) - offsets[one.groups(form)]
            )
            shift = self._largest(risks, bound)
            return [shifted(shift, offset) for offset in offsets]

        return self._fits(form, solve)

    def tissue(self) -> list[IntervalFit]:
        """A λ for each of the domain's regions, and one for the pixels outside them."""
        form = {"procedure": "tissue"}
        *regions, outside = self._group_curves(form, self.domain.outside + 1)

        def solve(bound: str) -> list[float]:
            needed = units_needed(self.epsilon, self.delta, bound)
            for name, curves in zip(self.domain.regions, regions, strict=True):
                if len(curves) < needed:
                    raise InfeasibleError(
                        len(curves), needed, f"{self._plural} with {name.replace('_', ' ')}"
                    )
            lams = self._simultaneous(regions, bound)
            # What lies outside is no part of the joint promise, so it takes none of the regions' δ.
            return lams + (self._one_lambda(outside, bound) if len(outside) >= needed else [max(lams)])

        return self._fits(form, solve)

    def entrywise(self, blocks: int) -> list[IntervalFit]:
        form = {"procedure": "entrywise", "blocks": blocks}
        groups = self._group_curves(form, blocks**2)
        if self.in_body:
            groups.append(self._risks(list(self.patients), lambda one: one.scores("scaled", self.limits))[1])

        def solve(bound: str) -> list[float]:
            # The body is one more group. It overlaps the blocks, so its λ is a floor under theirs.
            lams = self._simultaneous(groups, bound)
            return [max([lam, *lams[blocks**2 :]]) for lam in lams[: blocks**2]]

        return self._fits(form, solve)

    @property
    def _plural(self) -> str:
        return f"{self.domain.subject}s"

    def _one_lambda(self, curves: LossCurves, bound: str) -> list[float]:
        return [shifted(smallest_lambda(curves, self.epsilon, self.delta, bound))]

    def _largest(self, risks: Sequence[LossCurves], bound: str) -> float:
        """The λ that holds all the `risks` at once, for the reason that `_simultaneous` gives."""
        return max(smallest_lambda(curves, self.epsilon, self.delta, bound) for curves in risks)

    def _simultaneous(self, groups: list[LossCurves], bound: str) -> list[float]:
        """A λ for each of K groups, such that all their risks are at most ε with probability 1 − δ.

        With many patients each group gets its own λ at δ/K. With few, that level leaves little or no room
        for misses, so all share the largest of the λ found at δ. That needs no correction: the shared λ
        is too small only if the hardest group's own is, and the population fixes which group that is.

        `crc` has no δ to split. Each group's own λ, set on the patients who have that group, holds its risk
        at ε in expectation. That is K promises, and none about the worst of the K risks.
        """
        if bound not in CONFIDENCE_BOUNDS:
            return [self._one_lambda(curves, bound)[0] for curves in groups]
        share, fewest = self.delta / len(groups), min(map(len, groups))
        separate = units_needed(self.epsilon, share, bound)
        if len(self.patients) < 2 * separate:
            return [max(self._one_lambda(curves, bound)[0] for curves in groups)] * len(groups)
        if fewest < separate:
            raise InfeasibleError(fewest, separate, f"{self._plural} with each tissue")
        return [shifted(smallest_lambda(curves, self.epsilon, share, bound)) for curves in groups]

    def _fits(self, form: IntervalFit, solve: Callable[[str], list[float]]) -> list[IntervalFit]:
        """A fit for each bound. `form` is its procedure and groups, and `solve(bound)` finds its λ."""
        limits = None if self.limits is None else list(self.limits)
        fits: list[IntervalFit] = []
        for bound in BOUNDS:
            needed = patients_needed(form["procedure"], self.epsilon, self.delta, bound)
            try:
                if len(self.patients) < needed:
                    raise InfeasibleError(len(self.patients), needed, self._plural)
                outcome: dict[str, Any] = {"status": "ok", "lambdas": solve(bound), "n_needed": None}
            except InfeasibleError as error:
                outcome = {"status": str(error), "lambdas": [], "n_needed": error.needed}
            fits.append({"n_units": len(self.patients), **form, "bound": bound, "limits": limits, **outcome})
        return fits

    def _predictions(self, patient: str) -> Iterator[Prediction]:
        return (Prediction(self.records[index], self.domain) for index in self.patients[patient])

    def _risks(self, patients: Sequence[str], scores: Callable[[Prediction], np.ndarray]) -> list[LossCurves]:
        """The losses over the image and, with `in_body`, those within the body."""
        image, body = (LossCurves(keep=self._share_kept()) for _ in range(2))
        for name in patients:
            slices = [(scores(one), one.body if self.in_body else None) for one in self._predictions(name)]
            image.add(np.concatenate([values for values, _ in slices], axis=None))
            if self.in_body:
                body.add(np.concatenate([values[inside] for values, inside in slices]))
        return [image, body] if self.in_body else [image]

    def _share_kept(self) -> float:
        return min(1.0, _SCORES_IN_MEMORY / (len(self.records) * self.records[0]["truth"].size))

    def _group_curves(self, form: IntervalFit, groups: int) -> list[LossCurves]:
        curves = [LossCurves(keep=self._share_kept()) for _ in range(groups)]
        for patient in self.patients:
            pairs = [
                (one.scores(form["procedure"], self.limits), one.groups(form))
                for one in self._predictions(patient)
            ]
            scores, labels = (np.concatenate(part, axis=None) for part in zip(*pairs, strict=True))
            for group, of_group in enumerate(curves):
                of_group.add(scores[labels == group])
        return curves

    def _pixel_sample(self, patients: Sequence[str]) -> np.ndarray:
        """Rows of lower, upper, truth and spread at random pixels, about as many from each patient."""
        samples = []
        for patient in patients:
            random = np.random.default_rng(derive_seed(self.seed, "allocation pixels", patient))
            quota = 1 + _PIXELS_TO_ALLOCATE // (len(patients) * len(self.patients[patient]))
            for one in self._predictions(patient):
                pixels = np.stack([one.lower, one.upper, one.truth, one.spread]).reshape(4, -1)
                samples.append(pixels[:, random.permutation(pixels.shape[1])[:quota]])
        return np.concatenate(samples, axis=1)

    def _plotted_lambdas(self, curves: LossCurves, fitted: list[float]) -> np.ndarray:
        """Values of λ to plot: from a risk of 3ε to one of ε/10, and past 0 and each fitted value."""
        marks = [0.0, *fitted, curves.lambda_at(3 * self.epsilon), curves.lambda_at(self.epsilon / 10)]
        margin = (max(marks) - min(marks)) / 20
        evenly = np.linspace(min(marks) - margin, max(marks) + margin, _CURVE_POINTS)
        return np.unique([*evenly, 0.0, *fitted])
