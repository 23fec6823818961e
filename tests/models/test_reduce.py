import numpy as np
import pytest

from ctuq.errors import InputError
from ctuq.models.reduce import SliceReducer
from tests.evaluation.simulation import EPS, draw_slice, reduced
from tests.uq.peers import skimage_ssim


@pytest.mark.parametrize("chunk", [1, 3, 11])
def test_a_record_equals_the_statistics_of_all_samples_in_any_chunks(chunk):
    samples, truth = draw_slice(np.random.default_rng(0), members=3, draws=11, size=16)
    reducer = SliceReducer(3, 11, eps=0.01, alpha=0.2, truth=truth)
    for start in range(0, 11, chunk):
        for member in range(3):
            reducer.add(member, samples[member, start : start + chunk])
    samples = samples.astype(np.float64)
    pooled = samples.reshape(33, 16, 16)
    patches = pooled.reshape(33, 2, 8, 2, 8).mean(axis=(2, 4))
    expected = {
        "mean": pooled.mean(axis=0),
        "aleatoric": samples.var(axis=1).mean(axis=0) + 1e-4,
        "epistemic": samples.mean(axis=1).var(axis=0),
        "lower": np.sort(pooled, axis=0)[2],
        "upper": np.sort(pooled, axis=0)[-3],
        "member_mean": samples.mean(axis=1),
        "member_variance": samples.var(axis=1),
        "sample_ssim": [[skimage_ssim(sample, truth) for sample in draws] for draws in samples],
        "sample_mse": ((samples - truth) ** 2).mean(axis=(2, 3)),
        "patch_mean": patches.mean(axis=0),
        "patch_variance": patches.var(axis=0),
        "ssim_by_draws": [skimage_ssim(samples[:, :k].mean(axis=(0, 1)), truth) for k in (1, 2, 4, 8, 11)],
    }
    record = reducer.result().to_record()
    assert record.keys() == expected.keys()
    for key, values in expected.items():
        np.testing.assert_allclose(record[key], values, rtol=1e-4, atol=1e-12, err_msg=key)


def test_the_raw_quantiles_hold_a_further_sample_at_their_level():
    samples, truth = draw_slice(np.random.default_rng(0), members=1, draws=19, size=128)
    raw = reduced(samples, alpha=0.1)
    assert ((raw.lower <= truth) & (truth <= raw.upper)).mean() == pytest.approx(0.9, abs=0.01)


@pytest.mark.parametrize(
    ("member", "samples", "cause"),
    [
        (0, np.zeros((2, 12, 13)), "draws, 12, 12"),
        (2, np.zeros((2, 12, 12)), "index from 0 to 1"),
        (0, np.zeros((6, 12, 12)), "more than its 5"),
        (0, np.full((2, 12, 12), np.nan), "NaN"),
    ],
)
def test_wrong_samples_are_refused(member, samples, cause):
    with pytest.raises(InputError, match=cause):
        SliceReducer(2, 5, eps=EPS, alpha=0.2, truth=np.zeros((12, 12))).add(member, samples)


def test_missing_draws_are_refused():
    reducer = SliceReducer(2, 5, eps=EPS, alpha=0.2)
    reducer.add(0, np.zeros((5, 4, 4)))
    with pytest.raises(InputError, match=r"not \[5, 0\]"):
        reducer.result()
