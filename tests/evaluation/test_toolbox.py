"""The check of Table 2 by Uncertainty Toolbox, and its recalibration of the variance."""

import numpy as np
import pytest

from ctuq.domains.chest.chest import CHEST
from ctuq.errors import InputError
from ctuq.evaluation.quality import toolbox
from tests.evaluation.simulation import gaussian_record


def overconfident(slices=4):
    """Return predictions whose errors are twice their spread."""
    random, truth = np.random.default_rng(0), np.full((64, 64), 0.26, np.float32)
    spreads = random.uniform(0.002, 0.01, (slices, 64, 64))
    return [gaussian_record(truth + random.normal(0, 2 * std), std, truth) for std in spreads]


def test_a_wrong_metric_of_ours_stops_the_study(monkeypatch):
    pixels, right = toolbox.sample_pixels(overconfident(), 2000, seed=0), toolbox.calibration_metrics
    assert len(toolbox.compare_metrics("dps", pixels)) == 9

    def wrong(*arrays):
        return right(*arrays) | {"crps": 1.001 * right(*arrays)["crps"]}

    monkeypatch.setattr(toolbox, "calibration_metrics", wrong)
    with pytest.raises(InputError, match="on 2,000 pixels of dps, ctuq's crps is"):
        toolbox.compare_metrics("dps", pixels)


@pytest.mark.slow
def test_recalibration_finds_the_factor_that_the_spread_lacks():
    records = overconfident()
    fitting = toolbox.sample_pixels(records[:2], 3000, 0, CHEST)
    (row,) = toolbox.recalibrate_variance(fitting, records[2:], ["a", "b"], 0.1, CHEST).to_dict("records")
    assert row["std_ratio"] == pytest.approx(2, rel=0.05)
    assert row["test_risk"] == pytest.approx(0.1, abs=0.02)
    assert row["mean_width_hu"] == pytest.approx(3.29 * 0.012 * 4000, rel=0.05)
    assert row["body_mace"] < 0.01
