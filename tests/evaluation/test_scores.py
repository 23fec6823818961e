import numpy as np
import pytest

from ctuq.domains.chest.chest import CHEST
from ctuq.errors import InputError
from ctuq.evaluation.quality.scores import score
from ctuq.models.prediction import Prediction
from ctuq.models.reduce import SliceReducer
from ctuq.uq.calibration import calibration_metrics
from tests.evaluation.simulation import AIR, EPS, anatomy, draw_slice, reduced
from tests.uq.peers import skimage_ssim

PATIENTS = ["a", "a", "b"]


@pytest.fixture
def drawn():
    """Samples (slices, members, draws, H, W) and truths of a posterior sampler."""
    random = np.random.default_rng(0)
    return [np.stack(part) for part in zip(*(draw_slice(random) for _ in PATIENTS), strict=True)]


def tables(samples, truths):
    return score(list(map(reduced, samples, truths)), PATIENTS, ["3", "7"], domain=CHEST, eps=EPS)


@pytest.mark.parametrize(("member", "chosen"), [("7", [1]), ("ensemble", [0, 1])])
def test_both_tables_equal_those_made_from_all_the_samples(drawn, member, chosen):
    samples, truths = drawn
    result = tables(samples, truths)
    pooled = samples[:, chosen].reshape(3, -1, 32, 32).astype(np.float64)
    means, stds = pooled.mean(axis=1), np.sqrt(pooled.var(axis=1) + EPS**2)
    ssims = np.array([[skimage_ssim(one, truths[k]) for one in pooled[k]] for k in range(3)])
    mse = ((means - truths) ** 2).mean(axis=(1, 2))
    expected = {
        "ssim_pred": np.mean(list(map(skimage_ssim, means, truths))),
        "ssim_min": ssims.min(axis=1).mean(),
        "ssim_max": ssims.max(axis=1).mean(),
        "ssim_avg": ssims.mean(),
        "psnr": np.mean(10 * np.log10(1 / mse)),
        "rmse_hu": 4000 * np.sqrt(mse.mean()),
    }
    assert result["ssim"].set_index("member").loc[member, list(expected)].to_dict() == pytest.approx(
        expected, rel=1e-5
    )
    rows = result["calibration"].set_index(["member", "region"])
    for region, at in {"all": anatomy() > 0, "body": anatomy() != AIR}.items():
        metrics = calibration_metrics(means[:, at], stds[:, at], truths[:, at])
        assert rows.loc[member, region].to_dict() == pytest.approx(metrics, abs=1e-5)


def test_a_posterior_sampler_has_the_ideal_ratio(drawn):
    table = tables(*drawn)["ssim"]
    assert table["collapse_ratio"].tolist() == pytest.approx([16 / 9, 16 / 9, 32 / 17], rel=0.05)
    assert table["spread_skill"].tolist() == pytest.approx([1, 1, 1], abs=0.05)
    assert not table["collapsed"].any()


def test_a_posterior_sampler_whose_mean_is_exact_has_a_ratio_of_2(drawn):
    exact, predictions = (np.stack([anatomy()] * 2), np.full((2, 32, 32), 0.01**2)), []
    for samples, truth in zip(*drawn, strict=True):
        reducer = SliceReducer(2, 8, eps=EPS, alpha=0.2, truth=truth)
        for member, draws in enumerate(samples):
            reducer.add(member, draws)
        predictions.append(reducer.result(exact).with_extras({"truth": truth}))
    table = score(predictions, PATIENTS, ["3", "7"], domain=CHEST, eps=EPS, exact_mean=True)["ssim"]
    assert table["collapse_ratio_ideal"].tolist() == [2, 2, 2]
    assert table["spread_skill"].tolist() == pytest.approx([1, 1, 1], abs=0.03)


@pytest.mark.parametrize(("deaf", "collapsed"), [([1], [False, True, False]), ([0, 1], [True, True, True])])
@pytest.mark.parametrize("jitter", [0.0, 0.03])
def test_a_member_that_ignores_its_latent_is_reported_as_collapsed(drawn, deaf, collapsed, jitter):
    samples, truths = drawn
    samples[:, deaf] += (1 - jitter) * (samples[:, deaf, :1] - samples[:, deaf])
    assert tables(samples, truths)["ssim"]["collapsed"].tolist() == collapsed


def test_pixel_noise_passes_for_pixels_but_not_for_patches():
    random, centre = np.random.default_rng(0), anatomy(128)
    truths = centre + np.kron(random.normal(0, 0.01, (3, 16, 16)), np.ones((8, 8)))
    samples = centre + random.normal(0, 0.01, (3, 2, 16, 128, 128))
    mace = tables(samples, truths)["calibration"].set_index(["member", "region"])["mace"]["ensemble"]
    assert mace["body"] < 0.04
    assert mace["patches"] > 0.15


def test_scaling_runs_from_the_members_to_the_ensemble(drawn):
    result = tables(*drawn)
    first, second, ensemble = result["ssim"]["ssim_pred"]
    scaling = result["scaling"].set_index(["varied", "count"])["ssim"]
    assert scaling["members"].tolist() == pytest.approx([(first + second) / 2, ensemble])
    assert scaling["draws", 8] == pytest.approx(ensemble)


def test_a_method_with_one_answer_has_one_row_and_no_calibration():
    extras = {"truth": np.zeros((16, 16)), "residual": np.float32(3)}
    records = [Prediction.of_image(np.full((16, 16), 0.02)).with_extras(extras)]
    result = score(records, ["a"], [], domain=CHEST, eps=EPS)
    (row,) = result["ssim"].to_dict("records")
    assert (row["member"], row["collapsed"], row["residual"]) == ("", False, 3)
    assert (row["ssim_pred"], row["ssim_min"], row["rmse_hu"]) == pytest.approx((0.2, 0.2, 80), rel=1e-5)
    assert result["calibration"].empty


def test_members_and_patients_must_match_the_records(drawn):
    records = list(map(reduced, *drawn))
    with pytest.raises(InputError, match="2 members"):
        score(records, PATIENTS, ["0"], domain=CHEST, eps=EPS)
    with pytest.raises(InputError, match="3 test slices but 1"):
        score(records, ["a"], ["0", "1"], domain=CHEST, eps=EPS)
