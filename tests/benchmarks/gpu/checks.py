"""The same small piece of work on a device and on the CPU, with the same random numbers."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

from ctuq.methods.kinds import Untrained
from ctuq.methods.sampler import Step
from ctuq.methods.training.batches import Batches, collate
from ctuq.models.predictor import HostLatents
from ctuq.physics.consistency import data_consistency_step
from tests.benchmarks.gpu.cases import Case, images, scanners

CPU = torch.device("cpu")
# Of a result's size. A gradient jumps where rounding moves a value across the bend of an activation.
TOLERANCE, GRADIENT_TOLERANCE = 1e-3, 2e-2

Outputs = dict[str, Tensor]


class HostRandom(TorchDispatchMode):
    """Draws from torch's global generator on the CPU, since a GPU's gives other numbers."""

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if torch.Tag.nondeterministic_seeded not in function.tags:
            return function(*args, **kwargs)
        device = kwargs.get("device") or next((one.device for one in args if isinstance(one, Tensor)), CPU)
        there = kwargs | ({"device": CPU} if kwargs.get("device") else {})
        drawn = function(*tree_map_only(Tensor, lambda one: torch.zeros_like(one, device=CPU), args), **there)
        in_place = function.overloadpacket.__name__.endswith("_")
        return args[0].copy_(drawn) if in_place else drawn.to(device)


def difference(found: Tensor, expected: Tensor) -> float:
    """Over the size of what is expected. It is NaN if that is 0, which shows nothing."""
    found, expected = (one.detach().cpu().double() for one in (found, expected))
    return float((found - expected).norm() / expected.norm())


def against_cpu(work: Callable[[torch.device], Outputs], device: torch.device) -> Iterator[dict]:
    """A row for each of the outputs of `work`."""
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        found, expected = work(device), work(CPU)
    for name, value in expected.items():
        gap, limit = difference(found[name], value), GRADIENT_TOLERANCE if "gradient" in name else TOLERANCE
        yield {"work": name, "mode": "against the CPU", "difference": gap, "agrees": gap <= limit}


def physics(device: torch.device) -> Outputs:
    truth, outputs = torch.from_numpy(images(64, 3)).to(device), {}
    for name, scanner in scanners(64, device).items():
        sinogram = scanner.project(truth)
        guess, variance = torch.full_like(truth, 0.1), 0.01 * (truth + 0.1)
        outputs |= {
            f"{name}: projection": sinogram,
            f"{name}: adjoint": scanner.backproject(sinogram),
            f"{name}: FBP": scanner.fbp(sinogram),
            f"{name}: data consistency": data_consistency_step(scanner, sinogram, guess, variance, 4),
        }
    return outputs


def last_step(case: Case, model, batches: Batches) -> Step:
    """For `crps`, a step of the last stage, which trains the heads too."""
    number = sum(case.options.get("stage_steps", [0])[:-1]) + ("stage_steps" in case.options)
    return Step(number, model.count_steps(len(batches)), batches, model.make_optimizers())


def samples_of(model, batch, count: int) -> Tensor:
    """Of the first slice, less its FBP, which would hide what the method adds."""
    latents = HostLatents(range(count), batch.fbp.device)
    with torch.no_grad():
        return model.eval().sample(model.condition(batch.measurement()), 0, latents) - batch.fbp[:1]


def method(case: Case, device: torch.device) -> Outputs:
    slices, scanner, model = case.slices(5), case.scanner(device), case.model(device)
    outputs = {"samples": samples_of(model, collate(slices[:2], scanner), 2)}
    if not isinstance(model, Untrained):
        step = last_step(case, model.train(), Batches(slices, scanner, 0))
        # Adam's first step is the gradient's sign, which would blow rounding up.
        plain = {
            name: torch.optim.SGD(one.param_groups[0]["params"], 1e-6)
            for name, one in step.optimizers.items()
        }
        torch.manual_seed(0)
        with HostRandom():
            losses = model.train_step(Step(step.number, step.total, step.slices, plain))
        outputs["a step's losses"] = torch.stack([*losses.values()])
        outputs["a step's gradient"] = torch.cat(
            [p.grad.flatten() for p in model.parameters() if p.grad is not None]
        )
    return outputs
