"""`compute.compile`, as far as tracing goes: the backend here needs no C++ compiler and no GPU."""

import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend

from ctuq.methods.sampler import Step
from ctuq.methods.training.batches import Batches
from tests.methods.small import model_of, slices
from tests.physics.scenes import scanner

CHANGES = {
    "fbpconvnet": {"zero_start": False},
    "dps": {"warm_steps": 0, "critic_steps": 1, "batch_norm": True, "centre_critic": False},
    "crps": {"stage_steps": [2]},
}


def gradients(method, compiled):
    """Return the second step's gradients. SGD stands in for Adam, which would magnify rounding."""
    model = model_of(method, compiled=compiled, widths=[4, 8], **CHANGES[method])
    optimizers = {
        name: torch.optim.SGD(adam.param_groups[0]["params"], 1e-4)
        for name, adam in model.make_optimizers().items()
    }
    batches = Batches(slices(), scanner(), seed=0)
    for number in range(2):
        model.train_step(Step(number, 2, batches, optimizers))
    return {name: weight.grad for name, weight in model.named_parameters() if weight.requires_grad}


@pytest.mark.filterwarnings("ignore:`torch.jit.script_method` is deprecated")
@pytest.mark.parametrize("method", CHANGES)
@pytest.mark.slow
def test_compiled_networks_get_the_same_gradients_under_the_same_names(method):
    graphs = CompileCounterWithBackend("aot_eager")
    with torch.compiler.set_stance(force_backend=graphs):
        compiled = gradients(method, compiled=True)
    assert graphs.frame_count > 0
    torch.testing.assert_close(compiled, gradients(method, compiled=False), atol=1e-5, rtol=1e-3)
