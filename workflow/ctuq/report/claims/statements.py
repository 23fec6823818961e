"""The claims of the two sources, and the table that judges each of them for each sampler."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

import pandas as pd

from ctuq.io.tables import ENSEMBLE
from ctuq.report.claims import checks, published
from ctuq.report.claims.published import BASELINE, MEMBERS, PAPER, SAMPLER, SLIDES
from ctuq.report.claims.verdicts import UNKNOWN, Evidence
from ctuq.uq.calibration import SCORING_RULES
from ctuq.uq.jackknife import FEWEST_PATIENTS

COLUMNS = ["method", "claim", "source", "published", "measured", "verdict", "rule", "note", "name"]


@dataclass(frozen=True)
class Claim:
    """`rule` says in words when `check` finds that it holds."""

    name: str
    text: str
    source: str
    published: str
    rule: str
    check: Callable[[Evidence], checks.Finding]
    needs_ensemble: bool = True


def judge(samplers: Iterable[Evidence]) -> pd.DataFrame:
    """Return a row for each sampler and claim. The paper makes its claims about DPS only."""
    rows = []
    for evidence in samplers:
        is_the_papers = evidence.method == SAMPLER and SAMPLER in evidence.papers_methods
        for claim in CLAIMS:
            note = "the test data differ"
            if not is_the_papers and claim.source != SLIDES:
                note += ", and the paper's claim is about DPS"
            said = (claim.text, claim.source, claim.published)
            rows.append((evidence.method, *said, *_finding(claim, evidence), claim.rule, note, claim.name))
    return pd.DataFrame(rows, columns=COLUMNS)


def _finding(claim: Claim, evidence: Evidence) -> checks.Finding:
    if claim.needs_ensemble and len(evidence.members) < 2:
        return "there is only one member", UNKNOWN
    measured, verdict = claim.check(evidence)
    if len(set(evidence.patients)) < FEWEST_PATIENTS:
        return f"{measured}; a verdict needs at least {FEWEST_PATIENTS} test patients", UNKNOWN
    return measured, verdict


_SSIMS = published.published_ssim().set_index("method")
_TABLE_1 = _SSIMS.loc[[SAMPLER]].set_index("member")
_TABLE_2 = published.published_calibration().set_index("member")
_BASELINE_SSIM = _SSIMS["ssim_pred"][BASELINE]
_MEMBER_SSIMS = _TABLE_1["ssim_pred"][MEMBERS]


def _extreme(metric: str, text: str, *, highest: bool, ties: bool = False) -> Claim:
    number, values = (1, _TABLE_1[metric]) if metric in _TABLE_1 else (2, _TABLE_2[metric])
    closest = values[MEMBERS].max() if highest else values[MEMBERS].min()
    side = "above" if highest else "below"
    return Claim(
        metric,
        text,
        f"{PAPER}, Table {number}",
        f"ensemble {values[ENSEMBLE]:.4f}, {'highest' if highest else 'lowest'} member {closest:.4f}",
        f"against every member, the interval lies {'at or ' if ties else ''}{side} 0",
        partial(checks.ensemble_extreme, metric=metric, highest=highest, ties=ties),
    )


CLAIMS = (
    _extreme("ssim_pred", "The ensemble's mean has a higher SSIM than every member's", highest=True),
    _extreme("ssim_max", "The ensemble has the best SSIM-Max", highest=True, ties=True),
    _extreme("ssim_min", "The ensemble has the worst SSIM-Min", highest=False, ties=True),
    *(
        _extreme(rule, f"The ensemble beats every member on the scoring rule {rule.upper()}", highest=False)
        for rule in SCORING_RULES
    ),
    _extreme("rmsce", "The ensemble has a lower RMSCE than every member", highest=False),
    Claim(
        "sharpness",
        "The ensemble is less sharp than its average member",
        f"{PAPER}, Table 2",
        f"ensemble {_TABLE_2['sharpness'][ENSEMBLE]:.4f}, members' mean "
        f"{_TABLE_2['sharpness'][MEMBERS].mean():.4f}",
        "the interval lies above 0, since a larger value is less sharp",
        checks.less_sharp,
    ),
    Claim(
        "seeds",
        "The members' SSIM varies with the seed",
        f"{PAPER}, Table 1",
        f"best minus worst member {_MEMBER_SSIMS.max() - _MEMBER_SSIMS.min():.4f}",
        f"the interval, made to cover all pairs at once, lies above {checks.SEED_MATTERS_ABOVE}",
        checks.seeds_matter,
    ),
    Claim(
        "beats_fbpconvnet",
        "The ensemble beats FBPConvNet in SSIM",
        f"{PAPER}, Table 1",
        f"ensemble {_TABLE_1['ssim_pred'][ENSEMBLE]:.4f}, FBPConvNet {_BASELINE_SSIM:.4f}",
        "the interval lies above 0",
        partial(checks.beats_baseline, members=False),
        needs_ensemble=False,
    ),
    Claim(
        "members_beat_fbpconvnet",
        "Every member beats FBPConvNet in SSIM",
        f"{PAPER}, Table 1",
        f"worst member {_MEMBER_SSIMS.min():.4f}, FBPConvNet {_BASELINE_SSIM:.4f}",
        "for every member, the interval lies above 0",
        partial(checks.beats_baseline, members=True),
        needs_ensemble=False,
    ),
    Claim(
        "resemblance",
        "One sampler's predictive map resembles the ensemble's aleatoric map",
        f"{PAPER}, Figure 2",
        "seen in one slice",
        f"the interval of their smoothed correlation in the body lies at or above {checks.RESEMBLES_FROM}",
        checks.maps_resemble,
    ),
    Claim(
        "low_epistemic",
        "Epistemic uncertainty is low on familiar slices",
        f"{PAPER}, Figure 2",
        "seen in one slice",
        "the interval of its share of the body's variance, widened for the noise of few samples, "
        f"lies at or below {checks.LOW_SHARE_UP_TO}",
        checks.epistemic_is_low,
    ),
    Claim(
        "metal",
        "Epistemic uncertainty rises at metal",
        f"{PAPER}, Figure 2",
        "seen in one slice",
        "the median ratio near the metal exceeds 1, and the interval of the peak's ratio lies above 1",
        checks.rises_at_metal,
    ),
    Claim(
        "detection",
        "Epistemic uncertainty can single out the slices with metal",
        f"{PAPER}, Section 3",
        "argued from that slice, not measured",
        f"the interval of the AUROC lies at or above {checks.DETECTS_FROM}",
        checks.detects_metal,
    ),
    Claim(
        "raw_quantiles",
        "Raw sample quantiles do not control the risk",
        SLIDES,
        "risk above ε = 0.1",
        "the interval of the test risk lies above ε",
        checks.raw_risk_is_high,
        needs_ensemble=False,
    ),
    Claim(
        "rcps",
        "RCPS controls the risk",
        SLIDES,
        "risk at most ε = 0.1",
        "the interval of the test risk lies at or below ε",
        checks.risk_is_controlled,
        needs_ensemble=False,
    ),
)
