"""Each procedure's guarantee, in a population whose risk under any interval is known in closed form."""

from functools import cache

import numpy as np
import pytest
from scipy.special import ndtr
from scipy.stats import binom

from ctuq.domains.chest.chest import CHEST
from ctuq.models.calibration.procedures import PROCEDURES
from tests.evaluation.simulation import (
    BONE,
    LUNG,
    SOFT_TISSUE,
    anatomy,
    calibrate,
    chosen_fit,
    gaussian_record,
)

pytestmark = pytest.mark.slow

EPSILON, DELTA, DRAWS = 0.3, 0.2, 30
IMAGE = anatomy(8)
ROWS, COLUMNS = np.indices(IMAGE.shape)
# The sampler claims SPREAD. Its true error is larger in bone and in one corner.
SPREAD = 0.002 * (1 + COLUMNS % 4)
ERROR = SPREAD * np.where(IMAGE == BONE, 6, 1) * np.where((ROWS < 4) & (COLUMNS < 4), 3, 1)
CLAIM = gaussian_record(IMAGE, SPREAD, IMAGE)

EVERYWHERE = [IMAGE > 0]
GUARANTEED = {
    "tissue": [np.equal(IMAGE, level) for level in (LUNG, SOFT_TISSUE, BONE)],
    "entrywise": [block == ROWS // 4 * 2 + COLUMNS // 4 for block in range(4)],
}


@cache
def fits(patients):
    """A patient's pixels share one standard normal, the dependence under which a bound has least to spare."""
    random, results = np.random.default_rng(patients), []
    names = [str(number) for number in range(patients)]
    for seed in range(DRAWS):
        records = [CLAIM.with_extras({"truth": IMAGE + ERROR * z}) for z in random.standard_normal(patients)]
        settings = {"epsilon": EPSILON, "delta": DELTA, "blocks": 2, "groups": 2, "limits": None}
        results.append(calibrate(records, names, domain=CHEST, bound="wsr", seed=seed, **settings))
    return results


def worst_risk(rule, regions):
    low, high = rule.interval(CLAIM, CHEST)
    risk = ndtr((low - IMAGE) / ERROR) + ndtr((IMAGE - high) / ERROR)
    return max(risk[region].mean() for region in regions)


# Groups share one λ with 16 patients, and get one each with 60.
@pytest.mark.parametrize("patients", [16, 60])
@pytest.mark.parametrize("bound", ["hoeffding", "hb", "wsr"])
@pytest.mark.parametrize("procedure", PROCEDURES)
def test_the_true_risk_exceeds_epsilon_in_at_most_delta_of_the_draws(procedure, bound, patients):
    rules = [rule for fit in fits(patients) for rule in fit.fits]
    rules = [rule for rule in rules if (rule.procedure, rule.bound) == (procedure, bound)]
    risks = np.array([worst_risk(rule, GUARANTEED.get(procedure, EVERYWHERE)) for rule in rules])
    assert len(risks) == DRAWS
    assert (risks > EPSILON).sum() <= binom.ppf(0.95, DRAWS, DELTA)
    assert risks.mean() > EPSILON / 5, "the intervals are needlessly wide"


@pytest.mark.parametrize("patients", [9, 16, 60])
@pytest.mark.parametrize("procedure", PROCEDURES)
def test_under_crc_each_guaranteed_risk_is_near_epsilon_on_average_but_often_above(procedure, patients):
    rules = [rule for fit in fits(patients) for rule in fit.fits]
    rules = [rule for rule in rules if (rule.procedure, rule.bound) == (procedure, "crc")]
    for region in GUARANTEED.get(procedure, EVERYWHERE):
        risks = np.array([worst_risk(rule, [region]) for rule in rules])
        error = 2.5 * risks.std() / DRAWS**0.5
        # The lower end is the paper's Theorem 2.
        assert EPSILON - 2 / (rules[0].n_units + 1) - error < risks.mean() < EPSILON + error
        assert (risks > EPSILON).any()


@pytest.mark.parametrize("regions", GUARANTEED)
def test_control_of_the_average_does_not_keep_the_stronger_guarantees(regions):
    risks = [worst_risk(chosen_fit(fit, "scaled"), GUARANTEED[regions]) for fit in fits(60)]
    assert np.median(risks) > EPSILON


@pytest.mark.parametrize("procedure", GUARANTEED)
def test_groups_get_their_own_lambda_only_with_enough_patients(procedure):
    few, many = (chosen_fit(fits(patients)[0], procedure).lambdas[:3] for patients in (16, 60))
    assert len(set(few)) == 1
    assert len(set(many)) > 1
