import numpy as np

from ctuq.domains.chest.chest import CHEST, body_mask, tissue_labels
from ctuq.models.calibration.procedures import block_labels
from ctuq.uq.variance import patch_means
from tests.evaluation.simulation import AIR, BONE, LUNG, SOFT_TISSUE, anatomy


def test_the_body_holds_the_lungs_and_not_the_table():
    image = anatomy()
    body = image != AIR
    image[-2, 2:-2] = BONE
    np.testing.assert_array_equal(body_mask(image), body)


def test_an_empty_slice_has_no_body():
    assert not body_mask(np.zeros((8, 8))).any()


def test_tissues_follow_their_density():
    image = anatomy()
    labels = tissue_labels(image)
    for name, level in {"lung": LUNG, "soft_tissue": SOFT_TISSUE, "bone": BONE}.items():
        np.testing.assert_array_equal(labels == list(CHEST.regions).index(name), image == level)
    np.testing.assert_array_equal(labels == CHEST.outside, image == AIR)


def test_blocks_run_row_by_row():
    assert block_labels((2, 5), 2).tolist() == [[0, 0, 0, 1, 1], [2, 2, 2, 3, 3]]


def test_patch_means_leave_out_the_ragged_edge():
    images = np.random.default_rng(0).uniform(size=(2, 17, 26))
    expected = images[:, :16, :24].reshape(2, 2, 8, 3, 8).mean(axis=(2, 4))
    np.testing.assert_allclose(patch_means(images), expected)
