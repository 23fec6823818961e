"""The challenge's score against scikit-learn and scikit-image."""

import numpy as np
import pytest
from skimage.filters import threshold_otsu
from sklearn.metrics import matthews_corrcoef, roc_auc_score

from ctuq.domains.disc.disc import DISC
from ctuq.evaluation.quality.segmentation import ideal_object, matthews, segment, segmentation_scores
from ctuq.models.prediction import Prediction
from tests.evaluation.simulation import gaussian_record
from tests.physics.scenes import radii

OUTLINE = radii(96) < 40
MASK = OUTLINE & (np.roll(radii(96), 12, axis=1) > 14)


def test_the_scores_are_those_of_the_peers():
    random = np.random.default_rng(0)
    spread = random.uniform(0.02, 0.3, MASK.shape)
    mean = 0.66 * MASK + spread * random.normal(size=MASK.shape)
    found = segment(mean, 96)
    assert np.mean(found != (mean.clip(0) > threshold_otsu(mean.clip(0)))) < 0.002
    scores = segmentation_scores(gaussian_record(mean, spread, None), MASK, DISC)
    wrong = (found != MASK)[OUTLINE]
    peers = [
        matthews_corrcoef(MASK.ravel(), found.ravel()),
        wrong.mean(),
        roc_auc_score(wrong, spread[OUTLINE]),
    ]
    assert list(scores.values()) == pytest.approx(peers, abs=1e-5)


def test_a_coarse_image_is_enlarged_over_the_same_field():
    coarse = MASK.reshape(24, 4, 24, 4).mean((1, 3))
    best = matthews(segment(coarse, 96), MASK)
    assert best > 0.98
    assert all(matthews(np.roll(segment(coarse, 96), shift, 0), MASK) < best for shift in (-1, 1))


def test_an_empty_image_scores_0_and_one_answer_has_no_auroc():
    scores = segmentation_scores(Prediction.of_image(np.zeros((24, 24))), MASK, DISC)
    assert scores["mcc"] == 0
    assert np.isnan(scores["auroc"])


def test_a_masks_ideal_object_is_acrylic_with_partial_pixels_at_its_edges():
    shares = MASK.reshape(24, 4, 24, 4).mean((1, 3))
    np.testing.assert_allclose(ideal_object(MASK, 24, DISC), shares * 0.033 / 0.05, atol=1e-6)
