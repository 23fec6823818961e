"""`ctuq.conformalize`. Most tests measure the image itself with Gaussian noise, whose risk is known."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.stats import norm

import ctuq
from ctuq.errors import InputError
from ctuq.models.calibration.procedures import PROCEDURES
from tests.api.scenes import codes
from tests.api.shapes import WATER_PER_MM, pairs

# Its sinograms have the shape of its images.
SQUARE = ctuq.Geometry(16, 1.0, np.arange(0, 176, 11), bins=16)
DISC = np.hypot(*np.indices((16, 16)) - 7.5) < 6
SIGMA = 0.05


def noisy(count, seed=0, sigma=SIGMA):
    """Return noisy images of discs, and their truth."""
    random = np.random.default_rng(seed)
    truth = DISC * random.uniform(0.8, 1.2, (count, 1, 1))
    return truth + sigma * random.standard_normal(truth.shape), truth


Y, TRUTH = noisy(40)
NEW, NEW_TRUTH = noisy(20, seed=1)


def identity(y, A):
    return y


def sampler(draws):
    """Return a model whose draws are half as wide as its error."""
    random = np.random.default_rng(draws)
    return lambda y, A: y[:, None] + SIGMA / 2 * random.standard_normal((len(y), draws, 16, 16))


def conformalized(model=identity, y=Y, truth=TRUTH, **options):
    return ctuq.conformalize(model, y, truth, **{"geometry": SQUARE} | options)


def chosen(mine):
    (row,) = mine.tables["rcps"].query("chosen").to_dict("records")
    return row


def missed(result, truth):
    return (truth < result.maps["lower"]) | (truth > result.maps["upper"])


@pytest.mark.parametrize("bound", ["hoeffding", "hb", "wsr", "crc"])
@pytest.mark.parametrize("groups", [None, np.arange(40) // 2])
def test_lambda_is_that_of_calibrate_rcps(bound, groups):
    options = {"epsilon": 0.4, "delta": 0.1, "bound": bound, "groups": groups, "seed": 3}
    mine = conformalized(y=300 * Y, truth=300 * TRUTH, within="image", **options)
    fit = ctuq.calibrate_rcps(300 * Y, 300 * Y, 300 * TRUTH, **options)
    assert [chosen(mine)[name] for name in ("lambda", "n_units", "calibration_risk")] == pytest.approx(
        [fit.lam, fit.n_units, fit.risk], rel=1e-4
    )
    result = mine.reconstruct(300 * NEW)
    np.testing.assert_allclose(
        [result.maps["lower"], result.maps["upper"]], fit.apply(300 * NEW, 300 * NEW), atol=1e-3
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("procedure", "draws"),
    [*((name, draws) for name in PROCEDURES for draws in (1, 19)), ("scaled", 2), ("scaled", 200)],
)
def test_every_procedure_keeps_its_limit_and_is_not_far_below_it(procedure, draws):
    model = identity if draws == 1 else sampler(draws)
    mine = conformalized(model, 5 * Y, 5 * TRUTH, procedure=procedure, bound="crc")
    result = mine.reconstruct(5 * NEW, truth=5 * NEW_TRUTH)
    misses = missed(result, 5 * NEW_TRUTH)
    assert 0.04 < misses.mean() < 0.1
    assert misses[:, DISC].mean() < 0.1
    np.testing.assert_allclose(result.summary["miss_rate"], misses.mean((1, 2)))
    widths = result.maps["upper"] - result.maps["lower"]
    np.testing.assert_allclose(result.summary["mean_width"], widths.mean((1, 2)), rtol=1e-4)
    assert set(result.maps) - {"mean", "lower", "upper"} == ({"predictive"} if draws > 1 else set())
    if draws == 200:
        assert result.maps["predictive"].mean() == pytest.approx(SIGMA / 2, rel=0.02)


def test_the_lambda_of_one_image_is_in_the_truths_unit_under_every_procedure():
    mine = conformalized(y=5 * Y, truth=5 * TRUTH, procedure="entrywise")
    maps = mine.reconstruct(5 * NEW[0]).maps
    np.testing.assert_allclose(maps["upper"] - maps["mean"], chosen(mine)["lambda"], rtol=1e-4)


@pytest.mark.slow
def test_the_guarantee_holds_over_many_calibration_sets():
    """One patient in five has four times the noise, in both of their slices."""
    sigmas, shares, random, risks = SIGMA * np.array([1, 4]), [0.8, 0.2], np.random.default_rng(0), []
    for seed in range(50):
        y, truth = noisy(40, seed, random.choice(sigmas, 20, p=shares).repeat(2)[:, None, None])
        mine = conformalized(y=y, truth=truth, groups=np.arange(40) // 2, epsilon=0.2, delta=0.1)
        lambdas = mine.tables["rcps"].set_index("bound")["lambda"][["wsr", "crc"]].to_numpy()
        risks.append(2 * norm.sf(lambdas[:, None] / sigmas) @ shares)
    wsr, crc = np.transpose(risks)
    assert np.mean(wsr > 0.2) <= 0.1
    assert 0.05 < wsr.mean() < crc.mean() < 0.2


@pytest.mark.parametrize(("factor", "offset"), [(1000, -1000), (0.02, 0), (1, -5), (1e-12, 0), (3e9, 0)])
def test_the_unit_of_the_truth_does_not_matter(factor, offset):
    plain = conformalized(bound="crc").reconstruct(NEW, truth=NEW_TRUTH)
    mine = conformalized(lambda y, A: factor * y + offset, truth=factor * TRUTH + offset, bound="crc")
    result = mine.reconstruct(NEW, truth=factor * NEW_TRUTH + offset)
    for name, maps in result.maps.items():
        np.testing.assert_allclose(
            (maps.astype(float) - offset) / factor, plain.maps[name], atol=1e-5, err_msg=name
        )
    np.testing.assert_allclose(result.summary["body_miss_rate"], plain.summary["body_miss_rate"], atol=0.01)


@pytest.mark.parametrize(
    ("air", "solid", "domain"), [(0, 0.02, None), (0.1, 0.7, None), (-999.9, 40.1, "chest")]
)
@pytest.mark.parametrize("draws", [1, 3])
def test_a_truth_that_lies_exactly_on_an_end_is_inside(air, solid, domain, draws):
    truth = np.where(TRUTH > 0, solid, air)
    segment = lambda y, A: np.where(y > 0.4, solid, air).astype(np.float32)[:, None].repeat(draws, 1)  # noqa: E731
    result = conformalized(segment, truth=truth, domain=domain).reconstruct(NEW)
    assert not missed(result, truth[:20]).any()
    assert not missed(result, truth[:20].astype(np.float32)).any()
    assert (result.maps["upper"] - result.maps["lower"]).max() < 1e-5 * (solid - air)


def test_exact_air_does_not_hide_the_misses_in_the_object():
    truth = TRUTH * (np.arange(40) < 20)[:, None, None]  # half are of air alone
    model = lambda y, A: y * (y > 0.4)  # noqa: E731
    rates = {}
    for within in ("body", "image"):
        result = conformalized(model, Y - TRUTH + truth, truth, bound="crc", within=within).reconstruct(NEW)
        rates[within] = missed(result, NEW_TRUTH)[:, DISC].mean()
    assert rates["body"] < 0.1 < 0.25 < rates["image"]


def test_a_chests_fbp_gets_intervals_in_hu_for_each_tissue():
    geometry = ctuq.Geometry(32, 11.0, np.arange(0, 180, 6))
    y, truth = pairs(geometry, range(16))
    in_hu = lambda y, A: 1000 * (A.fbp(y) / WATER_PER_MM - 1)  # noqa: E731
    mine = ctuq.conformalize(
        in_hu, y[:12], truth[:12], geometry=geometry, domain="chest", procedure="tissue", bound="crc"
    )
    result = mine.reconstruct(y[12:], truth=truth[12:])
    np.testing.assert_allclose(result.maps["mean"], in_hu(y[12:], ctuq.Projector(geometry)), atol=1e-3)
    assert (result.unit, len(np.unique((result.maps["upper"] - result.maps["mean"]).round()))) == ("HU", 4)
    assert result.summary["body_miss_rate"].mean() < 0.1


def test_the_model_always_gets_the_kind_of_array_that_it_was_calibrated_with():
    seen = set()

    def model(y, A):
        seen.add((y.dtype, len(y), A.geometry))
        return y.mul_(2) / 2

    y = torch.tensor(Y, dtype=torch.float32)
    before = y.clone()
    mine = conformalized(model, y, torch.tensor(TRUTH)[:, None], batch_size=20)
    np.testing.assert_allclose(mine.reconstruct(NEW).maps["mean"], NEW, atol=1e-6)
    assert seen == {(torch.float32, count, SQUARE) for count in (1, 20)}
    assert torch.equal(y, before)


class Network(torch.nn.Module):
    """It is left in training mode, in which its normalisation looks across the batch."""

    def __init__(self, dropout=0.0):
        super().__init__()
        self.normalise, self.dropout = torch.nn.BatchNorm2d(1), dropout

    def forward(self, y, A):
        images = y[:, None] + 0.1 * self.normalise(y[:, None])
        return (
            torch.nn.functional.dropout(images.expand(-1, 5, -1, -1), self.dropout)
            if self.dropout
            else images
        )


def test_a_module_takes_arrays_and_a_result_does_not_depend_on_its_batch():
    state, mine = torch.get_rng_state(), conformalized(Network())
    assert torch.equal(torch.get_rng_state(), state)
    together, alone = mine.reconstruct(NEW), pickle.loads(pickle.dumps(mine)).reconstruct(NEW[3])
    np.testing.assert_array_equal(together.maps["upper"][3], alone.maps["upper"][0])
    assert codes(alone) == [""]


@pytest.mark.parametrize("dropout", [0.0, 0.05])
def test_further_training_withdraws_the_guarantee(dropout):
    mine = conformalized(network := Network(dropout))
    assert codes(mine.reconstruct(NEW[0])) == [""]
    with torch.no_grad():
        network.normalise.bias += 0.3
    assert codes(result := mine.reconstruct(NEW[0])) == ["changed"]
    assert "confidence" not in " ".join(result.notes)


def test_only_the_same_rays_and_a_like_noise_have_the_guarantee():
    mine = conformalized(sampler(3))
    assert codes(result := mine.reconstruct(Y[:2], geometry=replace(SQUARE))) == ["", ""]
    assert "With 95% confidence" in result.notes[0]
    assert "(40 images)" in result.notes[0]
    for change in ({"angles_degrees": SQUARE.angles_degrees[::-1]}, {"bin_mm": 1.2}, {"pixel_mm": 1.05}):
        assert codes(mine.reconstruct(Y[0], geometry=replace(SQUARE, **change))) == ["rays"]
    assert (
        codes(mine.reconstruct(noisy(1, sigma=5 * SIGMA)[0]))
        == codes(mine.reconstruct(10 * Y[0]))
        == ["noise"]
    )


def test_krcps_names_all_the_groups_that_set_it():
    mine = conformalized(sampler(3), groups=[f"P{n // 2}" for n in range(40)], procedure="krcps", bound="crc")
    assert chosen(mine)["n_units"] == 18
    assert "(20 groups)" in mine.reconstruct(Y[0]).notes[0]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"model": Y}, "must be a function"),
        ({"model": lambda y, A: y[0]}, r"not \(16, 16\)"),
        ({"model": lambda y, A: np.stack([y, y, y])}, r"not \(3, 1, 16, 16\)"),
        ({"model": lambda y, A: y * np.nan}, "NaN"),
        ({"model": lambda y, A: None}, "real numbers"),
        ({"model": lambda y, A: y[:, None].repeat(2 + (y.max() > 1.1), 1)}, "one number of draws"),
        ({"y": Y[:, :8]}, r"\(n, 16, 16\)"),
        ({"y": Y * (np.arange(40) != 7)[:, None, None]}, "Sinogram 7"),
        ({"y": Y[:39]}, "39 sinograms, but 40"),
        ({"truth": TRUTH[:, :8]}, "true images"),
        ({"truth": np.where(DISC, np.inf, TRUTH)}, "infinity"),
        ({"truth": 0 * TRUTH}, "Add images"),
        ({"geometry": None}, r"ctuq\.Geometry"),
        ({"groups": range(39)}, "groups"),
        ({"groups": np.arange(40) // 2}, "Too few groups: there are 20, .* at least 32"),
        ({"bound": "hoeffding"}, "Too few images: there are 40, .* at least 150"),
        ({"bound": "best"}, "bound"),
        ({"procedure": "lesion"}, "procedure"),
        ({"within": "lung"}, "within"),
        ({"epsilon": 10}, "epsilon"),
        ({"delta": 0}, "delta"),
        ({"delta": None, "bound": "crc"}, "delta"),
        ({"domain": "chest"}, "in HU"),
        ({"domain": "head"}, "domain"),
        ({"batch_size": 0}, "batch_size"),
        ({"seed": 0.5}, "seed"),
    ],
)
def test_bad_input_is_refused_with_its_cause(options, cause):
    with pytest.raises(InputError, match=cause):
        conformalized(**options)
