import numpy as np
import pytest
from scipy.stats import norm

from ctuq.evaluation.quality.toolbox import toolbox_metrics
from ctuq.uq.calibration import (
    LEVELS,
    METRICS,
    calibration_curves,
    calibration_metrics,
    metrics_from_sums,
    pixel_sums,
)
from ctuq.uq.variance import decompose


def gaussians(count, bias=0.0, error=1.0):
    random = np.random.default_rng(0)
    mean, std = random.uniform(0, 1, count), random.uniform(0.002, 0.05, count)
    return mean, std, mean + std * (bias + error * random.standard_normal(count))


@pytest.mark.parametrize(
    ("count", "bias", "error"), [(17_000, 0, 1), (500, 0.7, 1), (500, -0.2, 0.3), (500, 0, 30), (3, 0, 1)]
)
def test_table_two_equals_the_toolbox(count, bias, error):
    arrays = gaussians(count, bias, error)
    assert calibration_metrics(*arrays) == pytest.approx(toolbox_metrics(*arrays), abs=1e-9)


def test_float32_images_with_exact_air_equal_the_toolbox():
    mean, std, truth = (values.astype(np.float32).reshape(2, 20, 20) for values in gaussians(800))
    mean[0], std[0], truth[0] = 0, 1e-4, 0
    assert calibration_metrics(mean, std, truth) == pytest.approx(toolbox_metrics(mean, std, truth), abs=1e-5)


def test_the_curve_is_equation_10_and_not_its_mirror_image():
    below, within = calibration_curves(pixel_sums(*gaussians(100_000, bias=1.0)))
    half_widths = norm.ppf(0.5 + LEVELS / 2)
    assert below == pytest.approx(norm.cdf(norm.ppf(LEVELS) - 1), abs=0.01)
    assert within == pytest.approx(norm.cdf(half_widths - 1) - norm.cdf(-half_widths - 1), abs=0.01)


def test_sums_of_parts_give_the_metrics_of_the_whole():
    arrays = gaussians(1000, bias=0.3)
    parts = [pixel_sums(*(values[at] for values in arrays)) for at in (slice(100), slice(100, None))]
    assert metrics_from_sums(sum(parts)) == pytest.approx(calibration_metrics(*arrays))


@pytest.mark.parametrize(("width", "least", "most"), [(1.0, 0, 0.01), (0.5, 0.08, 0.12)])
def test_exact_posterior_samples_are_calibrated_and_narrow_ones_are_not(width, least, most):
    mean, std, truth = gaussians(20_000)
    parts = decompose(mean + width * std * np.random.default_rng(1).standard_normal((2, 50, len(mean))))
    assert least < calibration_metrics(parts.mean, np.sqrt(parts.predictive), truth)["mace"] < most


def test_pixels_without_spread_score_finitely_through_the_floor():
    parts = decompose(np.zeros((2, 4, 10)), eps=1e-4)
    metrics = calibration_metrics(parts.mean, np.sqrt(parts.predictive), np.linspace(0, 1, 10))
    assert list(metrics) == list(METRICS)
    assert np.isfinite(list(metrics.values())).all()
