from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import mannwhitneyu

from ctuq.domains.chest.chest import CHEST
from ctuq.errors import InputError
from ctuq.evaluation.coverage.shifts import assess_shifts, auroc
from ctuq.models.calibration.procedures import IntervalFit
from ctuq.models.review import ReviewFlag, shift_peak
from tests.evaluation.simulation import AIR, anatomy, gaussian_record

IMAGE = anatomy(64)
ROWS, COLUMNS = np.indices(IMAGE.shape)
DISTANCE = np.hypot(ROWS - 40, COLUMNS - 30)
RULE = IntervalFit(lambdas=[0.01], limits=None)


def clean(spread=0.01):
    return gaussian_record(IMAGE, spread, IMAGE)


def assessed(shifted, rule=RULE, false_alarm=0.1):
    calibration = [clean(spread) for spread in np.linspace(0.002, 0.02, 19)]
    names = [str(number) for number in range(19)]
    return assess_shifts(
        calibration,
        names,
        [clean()] * 3,
        ["a", "a", "b"],
        shifted,
        domain=CHEST,
        fit=rule,
        false_alarm=false_alarm,
    )


def with_metal(factor, error):
    """The epistemic spread is `factor` times higher up to 8 pixels from one changed pixel."""
    changed = clean().with_extras({"region": DISTANCE == 0, "truth": IMAGE + error * (DISTANCE == 0)})
    return with_epistemic(changed, changed.variances["epistemic"] * np.where(DISTANCE <= 8, factor**2, 1))


def with_epistemic(prediction, variance):
    return replace(prediction, variances={**prediction.variances, "epistemic": variance})


def test_a_local_shift_is_measured_near_the_change():
    tables, review = assessed({"metal": [with_metal(1, 0.02), with_metal(5, 0.5), with_metal(30, 0.5)]})
    table = tables["shift"].set_index("uncertainty")
    assert table["ratio"].to_dict() == pytest.approx({"epistemic": 5, "aleatoric": 1, "predictive": 7**0.5})
    assert table["auroc"].tolist() == pytest.approx([5 / 6, 0.5, 5 / 6])
    row = table.loc["epistemic"]
    # One pixel is missed in half of patient a's slices and in all of patient b's.
    assert (row.miss_rate, row.miss_rate_near) == pytest.approx((0.75 / 64**2, 0.75 / (DISTANCE <= 8).sum()))
    assert (row.flagged, row.flagged_clean) == pytest.approx((2 / 3, 0))
    assert review.threshold == pytest.approx(0.019 / 2)
    assert tables["shift_scores"]["set"].value_counts().to_dict() == {
        "calibration": 57,
        "test": 9,
        "metal": 9,
    }


def test_a_global_shift_is_measured_over_the_body():
    record = clean(np.where(IMAGE == AIR, 0.5, 0.02)).with_extras({"region": np.ones(IMAGE.shape, bool)})
    assert assessed({"noise": [record] * 3})[0]["shift"]["ratio"].tolist() == pytest.approx([2, 2, 2])


def test_what_cannot_be_measured_is_left_empty():
    unchanged = clean().with_extras({"region": np.zeros(IMAGE.shape, bool)})
    tables, review = assessed({"lesion": [unchanged] * 3}, rule=None, false_alarm=0.01)
    assert tables["shift"][["ratio", "miss_rate", "miss_rate_near", "flagged"]].isna().all(axis=None)
    assert (review.threshold, review.reason) == (None, "needs at least 99 calibration patients, has 19")


def test_one_member_has_no_epistemic_auroc():
    one = with_epistemic(clean(), 0 * IMAGE)
    shifted = {"metal": [one.with_extras({"region": DISTANCE == 0})]}
    tables, _ = assess_shifts([one], ["a"], [one], ["b"], shifted, domain=CHEST, fit=RULE, false_alarm=0.1)
    assert tables["shift"].set_index("uncertainty")["auroc"].dropna().index.tolist() == [
        "aleatoric",
        "predictive",
    ]


def test_without_shifts_there_is_still_a_threshold():
    tables, review = assessed({})
    assert tables["shift"].empty
    assert review.threshold > 0


def test_shifted_slices_must_match_the_test_slices():
    with pytest.raises(InputError, match="2 metal slices"):
        assessed({"metal": [with_metal(2, 0)] * 2})


def test_a_blob_outscores_a_brighter_single_pixel():
    blob, speck = (with_epistemic(clean(), one) for one in (1.0 * (DISTANCE <= 4), 9.0 * (DISTANCE == 0)))
    assert shift_peak(blob, None).score == pytest.approx(1, abs=0.01)
    assert shift_peak(speck, None).score < 0.5


def test_auroc_is_the_mann_whitney_statistic():
    first, second = np.random.default_rng(0).integers(0, 6, (2, 30)) + np.array([[1], [0]])
    assert auroc(first, second[:20]) == pytest.approx(mannwhitneyu(first, second[:20]).statistic / 600)


@pytest.mark.parametrize("copies", [1, 3, 7])
def test_copies_of_a_patients_slice_do_not_move_the_conformal_threshold(copies):
    scores = np.repeat(np.arange(1.0, 100), copies)
    assert ReviewFlag.fit(scores, scores.astype(str), 0.29).threshold == 71


def test_new_slices_are_flagged_at_nearly_and_at_most_the_stated_rate():
    random, patients = np.random.default_rng(0), np.repeat(np.arange(20), 4)

    def scores(count):
        return (random.normal(size=(count, 1)) + random.normal(0, 0.5, (count, 4))).ravel()

    thresholds = [ReviewFlag.fit(scores(20), patients, 0.1).threshold for _ in range(500)]
    assert 0.05 < (scores(2000)[:, None] > thresholds).mean() <= 0.1


def test_the_peak_is_sought_in_the_body():
    epistemic = np.zeros((32, 32))
    epistemic[0:2, 0:5], epistemic[20:23, 9:12] = 1, 0.01
    record = with_epistemic(gaussian_record(anatomy(), 0.01, None), epistemic)
    assert shift_peak(record, None).row == 0
    assert shift_peak(record, CHEST)[1:] == (21, 10)


@pytest.mark.parametrize(("row", "expected"), [(48, True), (20, False)], ids=["a rod", "a vein of contrast"])
def test_what_is_denser_than_bone_is_flagged_at_the_back_though_the_members_agree(row, expected):
    image = np.where(np.hypot(ROWS - row, COLUMNS - 32) < 2.5, 1, IMAGE).astype(IMAGE.dtype)
    record, flag = gaussian_record(image, 0.01, image), ReviewFlag(0.05, None, 0.05, 19)
    peak = flag.peak(record, CHEST)
    assert (peak.score > flag.threshold and peak[1:] == (row, 32)) == expected
    assert replace(flag, foreign=False).peak(record, CHEST).score < flag.threshold
