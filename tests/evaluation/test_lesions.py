"""What is measured in regions, and the guarantees inside lesions, against closed forms and simulations."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import binom

from ctuq.domains.chest.chest import CHEST
from ctuq.evaluation.coverage.tally import lesion_risks
from ctuq.evaluation.nodules.draws import count_invented, observe
from ctuq.evaluation.nodules.tables import nodule_table
from ctuq.models.calibration.calibration import Calibration
from ctuq.models.calibration.fitting import RiskControl
from ctuq.models.calibration.procedures import IntervalFit
from ctuq.models.calibration.quantities import calibrate_quantities, holds
from ctuq.models.prediction import Prediction
from ctuq.models.region_measures import DARK_SHARE, DIAMETER, MEAN, Region, measure_organ, measure_regions
from ctuq.uq.rcps import units_in_order
from tests.evaluation.simulation import LUNG, anatomy, calibrate, chosen_fit, gaussian_record, reduced

SIZE, CENTRE = 64, (23.3, 30.6)
LEVELS = {"epsilon": 0.1, "delta": 0.05, "bound": "wsr"}


def disc(diameter, centre=CENTRE):
    """Each pixel's share of it."""
    down, across = (np.indices((8 * SIZE, 8 * SIZE)) + 0.5) / 8 - 0.5
    inside = np.hypot(down - centre[0], across - centre[1]) < diameter / 2
    return inside.reshape(SIZE, 8, SIZE, 8).mean((1, 3))


@pytest.mark.parametrize("contrast", [0.2, -0.05])
@pytest.mark.parametrize("diameter", [3, 5.5, 9])
def test_a_discs_diameter_is_read_from_the_image_and_not_from_the_mask(diameter, contrast):
    image = LUNG + contrast * disc(diameter)
    for marked in (diameter - 1, diameter + 1):
        assert Region(disc(marked) >= 0.5).diameter(image[None])[0] == pytest.approx(diameter, abs=0.3)


def test_a_regions_interval_is_that_of_its_means_and_not_the_mean_of_its_intervals():
    labels = (disc(6) >= 0.5).astype(np.uint16)
    samples = 0.3 + 0.01 * np.random.default_rng(0).standard_normal((2, 500, SIZE, SIZE), "f4")
    record = Prediction.from_record({"samples": samples, "mean": samples.mean((0, 1)), "labels": labels})
    (estimate, lower, upper, spread, truth), absent = measure_regions(record, [1, 2], 0.1)["measured_mean"]
    error = 0.01 / labels.sum() ** 0.5
    assert (estimate, lower, upper) == pytest.approx(
        0.3 + np.array([0, -1.645, 1.645]) * error, abs=error / 6
    )
    assert spread == pytest.approx(error, rel=0.06)
    assert np.isnan([truth, *absent]).all()


def test_the_dark_share_is_taken_from_the_draws_since_the_mean_is_too_smooth():
    truth = np.where(anatomy(SIZE) == LUNG, CHEST.to_scale(-900), anatomy(SIZE))
    samples = truth + 50 / 4000 * np.random.default_rng(0).standard_normal((1, 200, SIZE, SIZE))
    found = measure_organ(
        Prediction.from_record({"samples": samples, "mean": truth, "truth": truth}), CHEST, 0.1
    )
    assert found["organ_pixels"] == pytest.approx((anatomy(SIZE) == LUNG).sum(), rel=0.1)
    estimate, *_, true_share = found["measured_dark_share"][0]
    assert (estimate, true_share) == pytest.approx((0.1587, 0), abs=0.01)  # Φ(−1)


def test_only_a_visible_spot_in_clear_lung_is_an_invention():
    truth = anatomy(SIZE) - 0.04 * (anatomy(SIZE) == LUNG)
    spots = [0 * truth, 0.1 * disc(4), 0.02 * disc(4), 0.1 * disc(4, (52, 14))]
    spots += [0.1 * (disc(4) + disc(4, (24, 40)))]
    assert count_invented(truth + np.array(spots), truth, 1.5, CHEST).tolist() == [0, 1, 0, 0, 2]
    assert count_invented((truth + spots[1])[None], truth + spots[1], 1.5, CHEST).tolist() == [0]


def test_the_table_gives_the_contrast_that_a_method_keeps():
    nodule = disc(6) >= 0.5
    truth, faint = (anatomy(SIZE) + contrast * nodule for contrast in (0.1, 0.07))
    samples = (faint + 0.001 * np.random.default_rng(0).standard_normal((1, 40, SIZE, SIZE))).astype("f4")
    extras = {"truth": truth, "labels": 2 * nodule, "pixel_mm": 1.0}
    extras |= {"kinds": np.array(["solid", "ground_glass"]), "diameters_mm": np.array([4.0, 6.0])}
    prediction = replace(reduced(samples), samples=samples, extras=extras)
    unstretched = Calibration(0.1, 0.05, "wsr", "image", 1, (0, 1), [IntervalFit(chosen=True)])
    table = nodule_table([prediction.with_extras(observe(prediction, CHEST, 0.1))], unstretched, CHEST)
    (row,) = table.itertuples()
    assert (row.kind, row.diameter_mm, row.n, row.miss_rate, row.mean_hu_coverage) == (
        "ground_glass",
        6,
        1,
        1,
        0,
    )
    assert (row.contrast_kept, row.bias_hu) == pytest.approx((0.7, -120), rel=0.01)


def slices(random, count, hidden):
    """Of a sampler that is right but for a lesion of the contrast `hidden`, which it does not show."""
    mean, records = anatomy(32), []
    for _ in range(count):
        labels = np.zeros(mean.shape, np.uint16)
        left = random.integers(10, 19)
        labels[10:13, left : left + 3] = 1
        truth = mean + 0.004 * random.standard_normal(mean.shape) + random.uniform(0, hidden) * labels
        measures = {f"measured_{name}": np.empty((0, 5)) for name in (MEAN, DIAMETER, DARK_SHARE)}
        records.append(gaussian_record(mean, 0.004, truth).with_extras({"labels": labels} | measures))
    return records


def test_lesion_holds_inside_unmarked_lesions_where_additive_does_not():
    random, patients = np.random.default_rng(0), [*map(str, range(200))]
    clean, inserted, test = slices(random, 200, 0), slices(random, 200, 0.03), slices(random, 200, 0.03)
    fitted = calibrate(
        clean, patients, domain=CHEST, procedures=["additive", "lesion"], with_nodules=inserted, **LEVELS
    )
    risks = zip(fitted.fits, lesion_risks(fitted, test, patients, CHEST), strict=True)
    inside = {fit.procedure: risk for fit, risk in risks if fit.chosen}
    assert inside["additive"] > 0.6
    assert 0.03 < inside["lesion"] <= 0.1
    unmarked = replace(test[0], extras={})
    width = np.ptp(chosen_fit(fitted, "lesion").interval(unmarked, CHEST), axis=0)
    assert width[anatomy(32) == LUNG].min() > 1.3 * width[22, 6]


@pytest.mark.slow
def test_with_too_few_nodules_only_their_part_of_the_guarantee_falls_back():
    random, patients = np.random.default_rng(0), [*map(str, range(60))]
    clean, inserted = slices(random, 60, 0), slices(random, 60, 0.03)
    for record in inserted[20:]:
        record.extras["labels"][:] = 0

    def calibrated(with_nodules, **more):
        levels = LEVELS | {"procedure": "lesion", "procedures": ["lesion"]} | more
        return calibrate(clean, patients, with_nodules=with_nodules, **levels)

    def fitted(with_nodules, **more):
        return calibrated(with_nodules, **more).usable_fit

    assert fitted(inserted) is None
    fit = fitted(inserted, fallback_bound="crc")
    assert (fit.bound, fit.lesion_bound) == ("wsr", "crc")
    assert fit.lambdas == fitted(inserted, bound="crc").lambdas
    said = calibrated(inserted, fallback_bound="crc").guarantee.describe(CHEST, (32, 32))
    assert said.startswith(
        "With 95% confidence, the intervals miss at most 10% of all pixels, air included, on average"
    )
    assert "Inside lung nodules like the inserted ones, the same limit holds in expectation" in said
    # Where the image asks for more than the nodules do, it keeps its own bound's λ.
    easy = [one.with_extras({"truth": one.mean}) for one in inserted]
    assert fitted(easy, fallback_bound="crc").lambdas > fitted(easy, bound="crc").lambdas
    assert fitted(slices(random, 60, 0.03), fallback_bound="crc").lesion_bound == "wsr"


def measures(random, patients):
    """A patient's six nodules share a bias, so that they count as one."""
    truth = 0.5 + 0.02 * random.standard_normal((patients, 1)) + 0.005 * random.standard_normal((patients, 6))
    return np.stack(np.broadcast_arrays(0.5, 0.49, 0.51, 0.006, truth), axis=-1)


def mean_fit(found, seed=0, **more):
    """Calibrate the interval of the mean on these measures, of one slice for each patient."""
    none = {f"measured_{name}": np.empty((0, 5)) for name in (DIAMETER, DARK_SHARE)}
    predictions = [Prediction.of_image(one).with_extras(none | {f"measured_{MEAN}": one}) for one in found]
    units = units_in_order([*map(str, range(len(found)))], seed)
    return calibrate_quantities(predictions, predictions, units, RiskControl(**LEVELS, **more))[MEAN]


@pytest.mark.slow
def test_a_quantitys_guarantee_holds_over_repeated_calibrations():
    random, risks = np.random.default_rng(1), []
    new = measures(random, 20_000)
    for seed in range(100):
        fit = mean_fit(measures(random, 100), seed)
        assert fit.n_units == 100
        risks.append(1 - holds(MEAN, new, fit.lam).mean())
    assert 1 - holds(MEAN, new, None).mean() > 0.5
    # The bound is tight here: it fails in 48 of 1,000 calibrations.
    assert np.sum(np.array(risks) > 0.1) <= binom.ppf(0.99, len(risks), 0.05)
    assert np.mean(risks) > 0.02


def test_patients_without_a_nodule_do_not_count():
    found = measures(np.random.default_rng(0), 40)
    found[20:] = np.nan
    fit = mean_fit(found)
    assert (fit.n_units, fit.lam) == (20, None)
    assert "infeasible" in fit.status
    fit = mean_fit(found, fallback_bound="crc")
    assert fit.bound == "crc"
    assert 1 - holds(MEAN, found[:20], fit.lam).mean() == pytest.approx(0.1 - 0.9 / 20, abs=1 / 120)
