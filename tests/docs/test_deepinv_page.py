"""The example of docs/deepinv.md runs, where deepinv is installed."""

import numpy as np
import pytest
import torch

from tests.docs.pages import blocks


@pytest.mark.slow
def test_the_model_gets_intervals_that_hold_its_truth_and_are_narrower_than_fbps():
    pytest.importorskip("deepinv")
    page = {}
    np.random.seed(0)  # noqa: NPY002 (deepinv's phantoms come from this generator)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        exec(blocks("deepinv.md", "python")[0], page)
    x, y, summary = page["x"], page["y"], page["result"].summary
    assert 0 < summary["body_miss_rate"].mean() < 0.1
    fbp = page["ctuq"].conformalize(lambda y, A: A.fbp(y), y[:50], x[:50], geometry=page["mine"].geometry)
    assert summary["mean_width"].mean() < fbp.reconstruct(y[50:]).summary["mean_width"].mean()
