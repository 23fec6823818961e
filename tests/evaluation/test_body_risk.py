"""The risk within the body, in a population whose air is never missed and whose risk has a closed form."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy.special import ndtr
from scipy.stats import binom

from ctuq.domains.chest.chest import CHEST
from ctuq.evaluation.coverage.tally import assess
from ctuq.study.settings.resolve import resolve
from tests.evaluation.simulation import AIR, SOFT_TISSUE, calibrate, chosen_fit, gaussian_record

EPSILON, DELTA, DRAWS = 0.3, 0.2, 12
IMAGE = np.pad(np.full((4, 4), SOFT_TISSUE), 2, constant_values=AIR)
BODY = IMAGE > AIR
ERROR = np.where(BODY, 0.02, 1e-5)
CLAIM = gaussian_record(IMAGE, 0.004, IMAGE)
PROCEDURES = ("additive", "scaled", "krcps", "entrywise")


def patients(seed, count):
    errors = np.random.default_rng(seed).standard_normal(count)
    return [CLAIM.with_extras({"truth": IMAGE + ERROR * z}) for z in errors], [*map(str, range(count))]


@cache
def fitted(within, seed):
    levels = {"epsilon": EPSILON, "delta": DELTA, "bound": "wsr", "blocks": 2, "groups": 2, "limits": None}
    return calibrate(*patients(seed, 40), domain=CHEST, procedures=PROCEDURES, within=within, **levels)


def body_risk(within, seed, procedure):
    low, high = chosen_fit(fitted(within, seed), procedure).interval(CLAIM, CHEST)
    return (ndtr((low - IMAGE) / ERROR) + ndtr((IMAGE - high) / ERROR))[BODY].mean()


@pytest.mark.slow
@pytest.mark.parametrize("procedure", PROCEDURES)
def test_it_is_held_only_if_asked_for(procedure):
    risks = np.array([body_risk("body", seed, procedure) for seed in range(DRAWS)])
    assert (risks > EPSILON).sum() <= binom.ppf(0.95, DRAWS, DELTA)
    assert risks.mean() > EPSILON / 3, "the intervals are needlessly wide"
    assert body_risk("image", 0, procedure) > 1.5 * EPSILON


@pytest.mark.slow
def test_the_table_gives_it():
    calibration = fitted("body", 0)
    table = assess(replace(calibration, fits=[calibration.chosen], curves={}), *patients(100, 1000), CHEST)[
        "rcps"
    ]
    (row,) = table.query("chosen and procedure == 'additive'").itertuples()
    assert row.body_risk == pytest.approx(body_risk("body", 0, "additive"), abs=0.04)
    assert row.test_risk == pytest.approx(row.body_risk * BODY.mean())


@pytest.mark.parametrize("preset", ["smoke", "demo", "cpu", "compare", "htc", "paper"])
def test_every_preset_but_the_papers_holds_it(preset):
    rcps = resolve(preset).rcps
    assert rcps.within == ("image" if preset == "paper" else "body")
    assert rcps.procedure == ("additive" if preset in ("paper", "htc") else "lesion")
