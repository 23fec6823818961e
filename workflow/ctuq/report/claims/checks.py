"""One check for each kind of claim. Each returns what was measured, in words, and the verdict."""

import numpy as np
import pandas as pd

from ctuq.evaluation.coverage.shifts import auroc_by_patient
from ctuq.evaluation.quality.differences import column_replicates, mean_interval
from ctuq.io.tables import ENSEMBLE, rounded, select
from ctuq.report.claims.published import BASELINE
from ctuq.report.claims.verdicts import UNKNOWN, Evidence, above, at_least, at_most, every, in_words
from ctuq.uq.bounds import CONFIDENCE_BOUNDS
from ctuq.uq.jackknife import Estimate, difference_interval, range_interval, ratio_interval

Finding = tuple[str, str]

SEED_MATTERS_ABOVE = 0.001
RESEMBLES_FROM = 0.8
LOW_SHARE_UP_TO = 0.5
DETECTS_FROM = 0.9

_FLAT = ("the maps are flat", UNKNOWN)
_NO_METAL = ("the metal shift was not run", UNKNOWN)


def ensemble_extreme(evidence: Evidence, metric: str, *, highest: bool, ties: bool = False) -> Finding:
    """Check that the ensemble has a higher, or a lower, value of `metric` than each of its members."""
    method = evidence.method
    rows = select(evidence.tables["differences"], metric=metric, first=method, second=method)
    gaps = [Estimate(*row) for row in rows[["difference", "low", "high"]].to_numpy(float)]
    leads = [gap if highest else gap.negated() for gap in gaps]
    closest = int(np.argmin([lead.value for lead in leads]))
    text = f"ensemble minus {'highest' if highest else 'lowest'} member: {in_words(gaps[closest])}"
    return text, every(map(at_least if ties else above, leads))


def less_sharp(evidence: Evidence) -> Finding:
    names = [*evidence.members, ENSEMBLE]
    sharpness = np.sqrt(evidence.by_member("sum_variance", names) / evidence.by_member("pixels", names))
    gap = difference_interval(sharpness[:, -1], sharpness[:, :-1].mean(axis=1), evidence.effective)
    return f"ensemble minus members' mean: {in_words(gap)}", above(gap)


def seeds_matter(evidence: Evidence) -> Finding:
    # The heads of one training are named <seed>-head-<k>, and count as one.
    seeds = np.array([member.partition("-head-")[0] for member in evidence.members])
    if len(set(seeds)) < 2:
        return "the members share one seed", UNKNOWN
    members = evidence.by_member("ssim_pred", evidence.members)
    ssims = np.stack([members[:, seeds == seed].mean(axis=1) for seed in np.unique(seeds)], axis=1)
    spread = range_interval(ssims, evidence.effective)
    return f"best minus worst member: {in_words(spread)}", above(spread, SEED_MATTERS_ABOVE)


def beats_baseline(evidence: Evidence, *, members: bool) -> Finding:
    if BASELINE not in evidence.papers_methods:
        return "FBPConvNet was not run", UNKNOWN
    ssims = evidence.by_member("ssim_pred", evidence.members if members else [ENSEMBLE])
    theirs = column_replicates(select(evidence.tables["slices"], method=BASELINE), "ssim_pred")
    gaps = [difference_interval(ssim, theirs, evidence.effective) for ssim in ssims.T]
    text = f"{'worst member' if members else 'ensemble'} minus FBPConvNet: {in_words(min(gaps))}"
    return text, every(map(above, gaps))


def maps_resemble(evidence: Evidence) -> Finding:
    if (mean := _map_mean(evidence, "resemblance")) is None:
        return _FLAT
    return f"correlation: {in_words(mean.within(-1, 1))}", at_least(mean, RESEMBLES_FROM)


def epistemic_is_low(evidence: Evidence) -> Finding:
    share, least = (_map_mean(evidence, column) for column in ("epistemic_share", "least_share"))
    if share is None or least is None:
        return _FLAT
    share = share._replace(low=np.minimum(share.low, least.low)).within(0, 1)
    return f"share: {in_words(share)}", at_most(share, LOW_SHARE_UP_TO)


def _map_mean(evidence: Evidence, column: str) -> Estimate | None:
    rows = evidence.rows("maps").dropna(subset=column)
    return None if rows.empty else mean_interval(rows, column)


def rises_at_metal(evidence: Evidence) -> Finding:
    rows = evidence.rows("shift", shift="metal", uncertainty="epistemic")
    if rows.empty:
        return _NO_METAL
    ratio = rows["ratio"].item()
    if np.isnan(ratio):
        return "the members do not differ", UNKNOWN
    metal, clean = (column_replicates(scores, "score") for scores in _metal_scores(evidence))
    rise = ratio_interval(metal, clean, evidence.effective)
    text = f"metal over clean: {rounded(ratio, 'ratio')} near the metal, {in_words(rise)} at the map's peak"
    return text, every([above(Estimate(ratio, ratio, ratio), 1.0), above(rise, 1.0)])


def detects_metal(evidence: Evidence) -> Finding:
    if evidence.rows("shift", shift="metal").empty:
        return _NO_METAL
    area = auroc_by_patient(*_metal_scores(evidence))
    return f"AUROC: {in_words(area)}", at_least(area, DETECTS_FROM)


def _metal_scores(evidence: Evidence) -> list[pd.DataFrame]:
    return [evidence.rows("shift_scores", set=name, uncertainty="epistemic") for name in ("metal", "test")]


def raw_risk_is_high(evidence: Evidence) -> Finding:
    losses = evidence.rows("maps").groupby("patient", as_index=False)["raw_loss"].mean()
    risk = mean_interval(losses, "raw_loss").within(0, 1)
    return f"test risk against ε = {evidence.epsilon:g}: {in_words(risk)}", above(risk, evidence.epsilon)


def risk_is_controlled(evidence: Evidence) -> Finding:
    procedure = "additive" if len(evidence.rows("rcps", procedure="additive")) else evidence.procedure
    fits = evidence.rows("rcps", procedure=procedure)
    # crc is not RCPS. If it was chosen, the first feasible confidence bound stands in, or the least needy.
    fits = fits[fits["bound"].isin(CONFIDENCE_BOUNDS)]
    if (chosen := select(fits, chosen=True)).empty:
        chosen = fits.sort_values("n_needed", na_position="first", kind="stable")
    fit = chosen.iloc[0]
    if fit["status"] != "ok":
        return fit["status"], UNKNOWN
    losses = evidence.rows("losses", procedure=procedure, bound=fit["bound"])
    risk = mean_interval(losses, "loss").within(0, 1)
    name = "K-RCPS variant" if procedure == "krcps" else procedure
    text = f"test risk ({name}, {fit['bound']}) against ε = {evidence.epsilon:g}: {in_words(risk)}"
    return text, at_most(risk, evidence.epsilon)
