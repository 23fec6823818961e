"""One check for each kind of claim. Each returns what was measured, in words, and the verdict."""

import numpy as np

from ctuq.evaluation.claims_evidence import Evidence
from ctuq.evaluation.claims_verdicts import (
    FAILS,
    HOLDS,
    UNKNOWN,
    Bootstrap,
    Estimate,
    above,
    at_least,
    at_most,
    every,
    percentile_interval,
    range_interval,
    widened_auroc,
)
from ctuq.evaluation.records import ENSEMBLE
from ctuq.tables import rounded, select

Finding = tuple[str, str]

SEED_MATTERS_ABOVE = 0.001
RESEMBLES_FROM = 0.8
LOW_SHARE_UP_TO = 0.5
DETECTS_FROM = 0.9

_FLAT = ("the maps are flat", UNKNOWN)
_NO_METAL = ("the metal shift was not run", UNKNOWN)
_NO_FBPCONVNET = ("FBPConvNet was not run", UNKNOWN)


def ensemble_extreme(evidence: Evidence, metric: str, *, highest: bool, ties: bool = False) -> Finding:
    """Whether the ensemble has the highest, or the lowest, value of `metric` among itself and its members."""
    rows = select(
        evidence.tables["differences"], metric=metric, first=evidence.method, second=evidence.method
    )
    gaps = [Estimate(*row) for row in rows[["difference", "low", "high"]].to_numpy(float)]
    leads = [gap if highest else gap.negated() for gap in gaps]
    closest = int(np.argmin([lead.value for lead in leads]))
    text = f"ensemble minus {'highest' if highest else 'lowest'} member: {gaps[closest]}"
    return text, every(map(at_least if ties else above, leads))


def less_sharp(evidence: Evidence) -> Finding:
    names, bootstrap = [*evidence.members, ENSEMBLE], Bootstrap(evidence.patients, evidence.seed)
    variance, pixels = (bootstrap.means(evidence.by_member(key, names)) for key in ("sum_variance", "pixels"))
    sharpness = np.sqrt(variance / pixels)
    gap = percentile_interval(sharpness[:, -1] - sharpness[:, :-1].mean(axis=1))
    return f"ensemble minus members' mean: {gap}", above(gap)


def seeds_matter(evidence: Evidence) -> Finding:
    # The heads of one training are named <seed>-head-<k>, and count as one.
    seeds = np.array([member.partition("-head-")[0] for member in evidence.members])
    if len(set(seeds)) < 2:
        return "the members share one seed", UNKNOWN
    members = evidence.by_member("ssim_pred", evidence.members)
    ssims = np.stack([members[:, seeds == seed].mean(axis=1) for seed in np.unique(seeds)], axis=1)
    spread = range_interval(Bootstrap(evidence.patients, evidence.seed).means(ssims))
    return f"best minus worst member: {spread}", above(spread, SEED_MATTERS_ABOVE)


def beats_fbpconvnet(evidence: Evidence, *, members: bool) -> Finding:
    baseline = select(evidence.tables["slices"], method="fbpconvnet")["ssim_pred"].to_numpy(float)
    if not len(baseline):
        return _NO_FBPCONVNET
    ssims = evidence.by_member("ssim_pred", evidence.members if members else [ENSEMBLE])
    means = Bootstrap(evidence.patients, evidence.seed).means(ssims - baseline[:, None])
    gaps = [percentile_interval(column) for column in means.T]
    text = f"{'worst member' if members else 'ensemble'} minus FBPConvNet: {min(gaps)}"
    return text, every(map(above, gaps))


def maps_resemble(evidence: Evidence) -> Finding:
    if (mean := _map_mean(evidence, "resemblance")) is None:
        return _FLAT
    return f"correlation: {mean}", at_least(mean, RESEMBLES_FROM)


def epistemic_is_low(evidence: Evidence) -> Finding:
    share, least = (_map_mean(evidence, column) for column in ("epistemic_share", "least_share"))
    if share is None or least is None:
        return _FLAT
    share = share._replace(low=least.low)
    return f"share: {share}", at_most(share, LOW_SHARE_UP_TO)


def _map_mean(evidence: Evidence, column: str) -> Estimate | None:
    rows = evidence.rows("maps").dropna(subset=column)
    if rows.empty:
        return None
    return Bootstrap(rows["patient"].tolist(), evidence.seed).mean(rows[column].to_numpy())


def rises_at_metal(evidence: Evidence) -> Finding:
    rows = evidence.rows("shift", shift="metal", uncertainty="epistemic")
    if rows.empty:
        return _NO_METAL
    ratio = rows["ratio"].item()
    metal, clean = _metal_scores(evidence)
    if np.isnan(ratio):
        return "the members do not differ", UNKNOWN
    rise = Bootstrap(evidence.patients, evidence.seed).statistic(
        lambda taken: taken @ metal / (taken @ clean)
    )
    text = f"metal over clean: {rounded(ratio, 'ratio')} near the metal, {rise} at the map's peak"
    return text, every([HOLDS if ratio > 1 else FAILS, above(rise, 1.0)])


def detects_metal(evidence: Evidence) -> Finding:
    if evidence.rows("shift", shift="metal").empty:
        return _NO_METAL
    metal, clean = _metal_scores(evidence)
    wins = (np.sign(metal[:, None] - clean) + 1) / 2
    auroc = Bootstrap(evidence.patients, evidence.seed).statistic(
        lambda taken: (taken @ wins * taken).sum(axis=1) / taken.sum(axis=1) ** 2
    )
    auroc = widened_auroc(auroc, len(set(evidence.patients)))
    return f"AUROC: {auroc}", at_least(auroc, DETECTS_FROM)


def _metal_scores(evidence: Evidence) -> list[np.ndarray]:
    return [
        evidence.rows("shift_scores", set=name, uncertainty="epistemic")["score"].to_numpy(float)
        for name in ("metal", "test")
    ]


def raw_risk_is_high(evidence: Evidence) -> Finding:
    losses = evidence.rows("maps").groupby("patient")["raw_loss"].mean()
    risk = Bootstrap(losses.index.tolist(), evidence.seed).mean(losses.to_numpy())
    return f"test risk against ε = {evidence.epsilon:g}: {risk}", above(risk, evidence.epsilon)


def risk_is_controlled(evidence: Evidence) -> Finding:
    procedure = "additive" if len(evidence.rows("rcps", procedure="additive")) else evidence.procedure
    rule = evidence.rows("rcps", procedure=procedure, chosen=True).iloc[0]
    if rule["status"] != "ok":
        return rule["status"], UNKNOWN
    losses = evidence.rows("losses", procedure=procedure, bound=rule["bound"])
    risk = Bootstrap(losses["patient"].tolist(), evidence.seed).mean(losses["loss"].to_numpy(float))
    text = f"test risk ({procedure}, {rule['bound']}) against ε = {evidence.epsilon:g}: {risk}"
    return text, at_most(risk, evidence.epsilon)
