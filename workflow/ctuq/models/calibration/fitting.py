"""The λ of each procedure, under every bound, from the predictions for the calibration patients."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ctuq.domains.domain import Domain
from ctuq.errors import InputError
from ctuq.models.calibration.procedures import (
    BODY,
    IMAGE,
    LESION,
    NODULES,
    PROCEDURES,
    IntervalFit,
    RawInterval,
)
from ctuq.models.prediction import Predictions
from ctuq.seeds import derive_seed
from ctuq.uq.allocation import WidthTradeOff
from ctuq.uq.bounds import (
    BOUNDS,
    CONFIDENCE_BOUNDS,
    check_bound,
    check_level,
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

Scores = Callable[[RawInterval], np.ndarray]


@dataclass(frozen=True)
class RiskControl:
    """How λ is set: the settings of these names under `rcps`.

    Attributes:
        procedure: The one of the `procedures` whose intervals a user gets.
        within: With "body", each procedure holds the risk within the body as well as over the image.
        fallback_bound: For `lesion` and the quantities, where too few patients have a nodule for `bound`.
        groups: The K of `krcps`. `blocks` is the side of entrywise's grid.
    """

    epsilon: float = 0.1
    delta: float = 0.05
    bound: str = "wsr"
    procedure: str = "additive"
    procedures: Sequence[str] = PROCEDURES
    within: str = "image"
    fallback_bound: str | None = None
    groups: int = 8
    blocks: int = 4

    def __post_init__(self) -> None:
        check_bound(self.bound)
        check_level("epsilon", self.epsilon)
        check_level("delta", self.delta)
        known = (*PROCEDURES, LESION)
        if not self.procedures or not {self.procedure, *self.procedures} <= set(known):
            raise InputError(f"procedures must be one or more of {', '.join(known)}, not {self.procedures}.")
        if self.within not in ("image", "body"):
            raise InputError(f"within must be image or body, not {self.within!r}.")
        if min(self.blocks, self.groups) < 1:
            raise InputError(f"blocks and groups must be at least 1, not {self.blocks} and {self.groups}.")

    def bound_for(self, patients: int, bound: str) -> str:
        """Return `bound`, or the fallback if only that can do with so few patients."""
        return bound_for(patients, self.epsilon, self.delta, bound, self.fallback_bound)

    @property
    def regions(self) -> tuple[str, ...]:
        """Where every procedure holds the risk. `lesion` holds it inside NODULES as well."""
        return (IMAGE, BODY) if self.within == BODY else (IMAGE,)

    def bound_in(self, region: str, patients: int, bound: str) -> str:
        """Return the bound that holds in a region which so many patients have."""
        return self.bound_for(patients, bound) if region == NODULES else bound

    def common_lambda(self, risks: Mapping[str, LossCurves], bound: str) -> float:
        """Return the λ that holds the risks of all regions at once. `Fitter._simultaneous` says why."""
        return max(
            smallest_lambda(curves, self.epsilon, self.delta, self.bound_in(region, len(curves), bound))
            for region, curves in risks.items()
        )


def patient_scores(
    slices: Iterable[RawInterval], scores: Scores, regions: Sequence[str]
) -> dict[str, np.ndarray]:
    """Return the conformity scores of one patient's `slices` in each region."""
    parts: dict[str, list[np.ndarray]] = {region: [] for region in regions}
    for one in slices:
        values = scores(one)
        for region, own in parts.items():
            own.append(one.inside(region, values))
    return {region: np.concatenate(own) for region, own in parts.items()}


def share_kept(pixels: int) -> float:
    """Return the `keep` of the `LossCurves` of so many pixels."""
    return min(1.0, _SCORES_IN_MEMORY / pixels)


@dataclass(frozen=True)
class Fitter:
    """`patients` maps each name to its indices into `predictions`, in the order in which WSR takes them."""

    predictions: Predictions
    patients: dict[str, list[int]]
    risk: RiskControl
    limits: Limits
    seed: int
    domain: Domain

    def single(self, procedure: str) -> tuple[list[IntervalFit], dict[str, list[float]]]:
        """Fit `additive` or `scaled`, and tabulate the risk and its bounds against λ."""
        risks = self._risks(list(self.patients), lambda one: one.scores(procedure, self.limits))
        fits = self._fits(
            IntervalFit(procedure), lambda bound: [shifted(self.risk.common_lambda(risks, bound))]
        )
        curves = risks[IMAGE]
        lams = self._plotted_lambdas(curves, [lam for fit in fits for lam in fit.lambdas])
        losses = curves.losses(lams)
        bounds = {bound: upper_bounds(losses, self.risk.delta, bound).tolist() for bound in BOUNDS}
        return fits, {"lambda": lams.tolist(), "calibration_risk": losses.mean(axis=1).tolist(), **bounds}

    def lesion(self, with_nodules: Predictions) -> list[IntervalFit]:
        """Fit the larger of two λ: the image's, and that of the nodules in the same slices `with_nodules`.

        Both risks are then at most ε with probability 1 − δ, for the reason that `_simultaneous` gives.
        A fit's `lesion_bound` is the nodules': the fallback, if too few patients have any for its own.
        """

        def scores(one: RawInterval) -> np.ndarray:
            return one.scores(LESION, self.limits)

        risks, inside = self._risks(list(self.patients), scores), LossCurves()
        for indices in self.patients.values():
            slices = (RawInterval(with_nodules[index], self.domain) for index in indices)
            inside.add(patient_scores(slices, scores, [NODULES])[NODULES])
        within = {bound: self.risk.bound_for(len(inside), bound) for bound in BOUNDS}

        def solve(bound: str) -> list[float]:
            if len(inside) < (needed := units_needed(self.risk.epsilon, self.risk.delta, within[bound])):
                raise InfeasibleError(
                    len(inside), needed, f"{self._plural} with lung in which to insert a nodule"
                )
            return [shifted(self.risk.common_lambda(risks | {NODULES: inside}, bound))]

        fits = self._fits(IntervalFit(LESION), solve, len(inside))
        return [replace(fit, lesion_bound=within[fit.bound]) for fit in fits]

    def krcps(self) -> list[IntervalFit]:
        """Choose a λ for each group on a few patients, and set one shift of them all on the others."""
        chosen = shuffled(self.patients, self.seed, "allocation")[: allocating(len(self.patients))]
        others = [patient for patient in self.patients if patient not in chosen]
        lower, upper, truth, spread = self._pixel_sample(chosen)
        trade_off = WidthTradeOff(lower, upper, truth, spread, self.risk.groups, self.limits)
        form = IntervalFit("krcps", edges=trade_off.edges.tolist())

        def solve(bound: str) -> list[float]:
            offsets = trade_off.narrowest(
                highest_accepted_loss(len(others), self.risk.epsilon, self.risk.delta, bound)
            )
            risks = self._risks(
                others, lambda one: one.scores("krcps", self.limits) - offsets[one.groups(form)]
            )
            shift = self.risk.common_lambda(risks, bound)
            return [shifted(shift, offset) for offset in offsets]

        return self._fits(form, solve, len(others))

    def tissue(self) -> list[IntervalFit]:
        """Fit a λ for each of the domain's regions, and one for the pixels outside them."""
        form = IntervalFit("tissue")
        *regions, outside = self._group_curves(form, self.domain.outside + 1)

        def solve(bound: str) -> list[float]:
            needed = units_needed(self.risk.epsilon, self.risk.delta, bound)
            for name, curves in zip(self.domain.regions, regions, strict=True):
                if len(curves) < needed:
                    raise InfeasibleError(
                        len(curves), needed, f"{self._plural} with {name.replace('_', ' ')}"
                    )
            lams = self._simultaneous(regions, bound)
            # What lies outside is no part of the joint guarantee, so it takes none of the regions' δ.
            return lams + (self._one_lambda(outside, bound) if len(outside) >= needed else [max(lams)])

        return self._fits(form, solve)

    def entrywise(self) -> list[IntervalFit]:
        """Fit a λ for each block of a grid."""
        blocks = self.risk.blocks
        form = IntervalFit("entrywise", blocks=blocks)
        groups = self._group_curves(form, blocks**2)
        if BODY in self.risk.regions:
            risks = self._risks(list(self.patients), lambda one: one.scores("scaled", self.limits))
            groups.append(risks[BODY])

        def solve(bound: str) -> list[float]:
            # The body is one more group. It overlaps the blocks, so its λ is a floor under theirs.
            lams = self._simultaneous(groups, bound)
            return [max([lam, *lams[blocks**2 :]]) for lam in lams[: blocks**2]]

        return self._fits(form, solve)

    @property
    def _plural(self) -> str:
        return f"{self.domain.subject}s"

    def _one_lambda(self, curves: LossCurves, bound: str) -> list[float]:
        return [shifted(smallest_lambda(curves, self.risk.epsilon, self.risk.delta, bound))]

    def _simultaneous(self, groups: list[LossCurves], bound: str) -> list[float]:
        """Fit a λ for each of K groups, so that all their risks are at most ε with probability 1 − δ.

        With many patients each group gets its own λ at δ/K. With few, that level leaves little or no room
        for misses, so all share the largest of the λ found at δ. That needs no correction: the shared λ
        is too small only if the hardest group's own is, and the population fixes which group that is.

        `crc` has no δ to split. Each group's own λ, set on the patients who have that group, holds its risk
        at ε in expectation. That is K guarantees, and none about the worst of the K risks.
        """
        if bound not in CONFIDENCE_BOUNDS:
            return [self._one_lambda(curves, bound)[0] for curves in groups]
        share, fewest = self.risk.delta / len(groups), min(map(len, groups))
        separate = units_needed(self.risk.epsilon, share, bound)
        if len(self.patients) < 2 * separate:
            return [max(self._one_lambda(curves, bound)[0] for curves in groups)] * len(groups)
        if fewest < separate:
            raise InfeasibleError(fewest, separate, f"{self._plural} with each region")
        return [shifted(smallest_lambda(curves, self.risk.epsilon, share, bound)) for curves in groups]

    def _fits(
        self, form: IntervalFit, solve: Callable[[str], list[float]], n_units: int | None = None
    ) -> list[IntervalFit]:
        """Make a fit for each bound. `form` has its procedure and groups, and `solve(bound)` finds its λ."""
        form = replace(form, limits=self.limits, n_units=len(self.patients) if n_units is None else n_units)
        fits = []
        for bound in BOUNDS:
            fit = replace(form, bound=bound, chosen=bound == self.risk.bound)
            try:
                needed = patients_needed(form.procedure, self.risk.epsilon, self.risk.delta, bound)
                if len(self.patients) < needed:
                    raise InfeasibleError(len(self.patients), needed, self._plural)
                fits.append(replace(fit, lambdas=solve(bound)))
            except InfeasibleError as error:
                fits.append(replace(fit, status=str(error), lambdas=[], n_needed=error.needed))
        return fits

    def _intervals(self, patient: str) -> Iterator[RawInterval]:
        return (RawInterval(self.predictions[index], self.domain) for index in self.patients[patient])

    def _risks(self, patients: Sequence[str], scores: Scores) -> dict[str, LossCurves]:
        """Return the losses over the image and, if asked for, those within the body."""
        risks = {region: LossCurves(keep=self._share_kept()) for region in self.risk.regions}
        for name in patients:
            for region, values in patient_scores(self._intervals(name), scores, self.risk.regions).items():
                risks[region].add(values)
        return risks

    def _share_kept(self) -> float:
        return share_kept(len(self.predictions) * self.predictions[0].truth.size)

    def _group_curves(self, form: IntervalFit, groups: int) -> list[LossCurves]:
        curves = [LossCurves(keep=self._share_kept()) for _ in range(groups)]
        for patient in self.patients:
            pairs = [
                (one.scores(form.procedure, self.limits), one.groups(form))
                for one in self._intervals(patient)
            ]
            scores, labels = (np.concatenate(part, axis=None) for part in zip(*pairs, strict=True))
            for group, of_group in enumerate(curves):
                of_group.add(scores[labels == group])
        return curves

    def _pixel_sample(self, patients: Sequence[str]) -> np.ndarray:
        """Return rows of lower, upper, truth and spread at random pixels, about as many from each patient."""
        samples = []
        for patient in patients:
            random = np.random.default_rng(derive_seed(self.seed, "allocation pixels", patient))
            quota = 1 + _PIXELS_TO_ALLOCATE // (len(patients) * len(self.patients[patient]))
            for one in self._intervals(patient):
                pixels = np.stack([one.lower, one.upper, one.truth, one.spread]).reshape(4, -1)
                samples.append(pixels[:, random.permutation(pixels.shape[1])[:quota]])
        return np.concatenate(samples, axis=1)

    def _plotted_lambdas(self, curves: LossCurves, fitted: list[float]) -> np.ndarray:
        """Choose the λ to plot: from a risk of 3ε to one of ε/10, and past 0 and each fitted value."""
        marks = [
            0.0,
            *fitted,
            curves.lambda_at(3 * self.risk.epsilon),
            curves.lambda_at(self.risk.epsilon / 10),
        ]
        margin = (max(marks) - min(marks)) / 20
        evenly = np.linspace(min(marks) - margin, max(marks) + margin, _CURVE_POINTS)
        return np.unique([*evenly, 0.0, *fitted])
