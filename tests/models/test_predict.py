"""Drawing from an ensemble."""

import copy

import numpy as np
import pytest
import torch

from ctuq.domains.chest.chest import CHEST
from ctuq.evaluation.quality.scores import score
from ctuq.methods.building import load_trained, save
from ctuq.models.predictor import Predictor
from tests.methods.small import CPU, METHODS, method_settings, model_of, slices, trained
from tests.physics.scenes import scanner

SAMPLERS = METHODS[1:]


def predict(models, records=None, samples=20, **options):
    return list(Predictor(models, samples, **options).predict(scanner(), records or slices(), scored=True))


def assert_same(ours, theirs, tolerance):
    for one, other in zip(ours, theirs, strict=True):
        for name in ("mean", "lower", "upper"):
            np.testing.assert_allclose(getattr(one, name), getattr(other, name), atol=tolerance, rtol=0)


@pytest.mark.parametrize("method", METHODS)
def test_batch_sizes_and_the_order_of_slices_do_not_change_the_result(method):
    models, samples = [trained(method)], None if method == "fbpconvnet" else 20
    together = predict(models, samples=samples, batch_slices=6, batch_draws=20)
    alone = predict(models, slices()[::-1], samples, batch_slices=1, batch_draws=3)
    assert_same(together, alone[::-1], 1e-5)


def test_a_method_with_one_answer_and_several_trainings_gives_their_mean():
    models = [trained("fbpconvnet"), model_of("fbpconvnet").eval()]
    first, second, both = (predict(some, samples=None)[0].mean for some in (models[:1], models[1:], models))
    assert np.abs(first - second).max() > 1e-4
    np.testing.assert_allclose(both, (first + second) / 2, atol=1e-6)


def test_stored_weights_load_in_evaluation_mode(tmp_path):
    model = model_of("dps", batch_norm=True)
    save(model.state_dict(), tmp_path / "weights.pt")
    loaded = load_trained(
        "dps", method_settings()["dps"] | {"batch_norm": True}, tmp_path / "weights.pt", CPU
    )
    assert_same(predict([loaded], batch_draws=2), predict([model.eval()], batch_draws=20), 1e-5)


@pytest.mark.parametrize("method", ["dps", "crps"])
def test_members_share_their_latents_so_equal_members_have_no_epistemic_variance(method):
    for record in predict([trained(method), trained(method)]):
        assert record.variances["epistemic"].max() == 0
        assert record.variances["aleatoric"].mean() > 1e-6


def test_slices_and_seeds_have_latents_of_their_own():
    models, first = [trained("dps")], slices()[0]
    same, renamed = predict(models, [first, first | {"identity": np.int64(99)}])
    (reseeded,) = predict(models, [first], seed=1)
    assert not np.allclose(same.upper, renamed.upper, atol=1e-3)
    assert not np.allclose(same.upper, reseeded.upper, atol=1e-3)


def test_a_generator_that_ignores_its_latent_is_reported_as_collapsed():
    deaf = copy.deepcopy(trained("dps"))
    for weight in deaf.average.decoder.inject.parameters():
        torch.nn.init.zeros_(weight)
    tables = score(
        predict([trained("dps"), deaf], eps=1e-4), list("abcdef"), ["0", "1"], domain=CHEST, eps=1e-4
    )
    assert tables["ssim"]["collapsed"].tolist()[:2] == [False, True]


def test_the_truth_misses_the_sinogram_by_the_noise_level():
    for one in predict([], [record | {"fbp": record["truth"]} for record in slices()], samples=None):
        assert one.extras["residual"] == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize("method", SAMPLERS)
def test_mixed_precision_sampling_is_close_to_float32(method):
    plain, mixed = (predict([trained(method)], mixed_precision=on) for on in (False, True))
    gaps = [np.abs(one.mean - other.mean).mean() for one, other in zip(plain, mixed, strict=True)]
    assert 0 < max(gaps) < 1e-3
    assert mixed[0].variances["aleatoric"].dtype == np.float32
