import numpy as np
import pytest

from ctuq.errors import InputError
from ctuq.uq.quantiles import order_statistics
from ctuq.uq.tails import RunningTails


@pytest.mark.parametrize(
    ("count", "alpha", "ranks"),
    [(128, 0.1, (6, 123)), (640, 0.1, (32, 609)), (19, 0.1, (1, 19)), (99, 0.58, (29, 71))],
)
def test_calibrated_ranks(count, alpha, ranks):
    assert order_statistics(count, alpha) == ranks


def test_too_few_samples_are_refused_with_the_number_needed():
    with pytest.raises(InputError, match="at least 19 samples"):
        order_statistics(18, 0.1)


@pytest.mark.parametrize(("count", "rank", "chunks"), [(2, 1, 2), (64, 3, 1), (80, 4, 7), (333, 40, 5)])
def test_running_tails_equal_a_full_sort(count, rank, chunks):
    samples = np.random.default_rng(0).normal(size=(count, 700)).round(2).astype(np.float32)
    tails = RunningTails(700, rank)
    for chunk in np.array_split(samples, chunks):
        tails.add(chunk)
    np.testing.assert_array_equal(tails.ends(), np.sort(samples, axis=0)[[rank - 1, -rank]])
