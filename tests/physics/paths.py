"""The ways in which a projector computes."""

from contextlib import contextmanager

import pytest
import torch

from ctuq import native
from ctuq.native import threads
from ctuq.physics import fbp
from ctuq.physics.kernel import portable, sums

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
PATHS = ["compiled", "torch", "torch in blocks"]
PATHS += [pytest.param(name, marks=needs_gpu) for name in ("cuda", "cuda in blocks")]


def on_path(path, monkeypatch):
    """Send projectors along `path`, and return its device."""
    fbp._backprojection.cache_clear()
    monkeypatch.setattr(native, "HAS_COMPILER", path == "compiled")
    if path.endswith("in blocks"):
        monkeypatch.setattr(sums, "_KEPT_CROSSINGS", 0)
        monkeypatch.setattr(portable, "BLOCK_CROSSINGS", 5000)
    return "cuda" if path.startswith("cuda") else "cpu"


@contextmanager
def on_threads(count):
    """Share even the least work among `count` threads."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(threads, "_WORK_A_THREAD", 1)
            yield
    finally:
        torch.set_num_threads(before)
