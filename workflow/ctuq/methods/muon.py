"""Muon (Jordan and others, 2024): a kernel's momentum is made orthogonal before the kernel takes its step.

Every direction of the kernel then learns at the same pace. torch's own Muon takes only matrices, one at a
time, and computes in bfloat16, which most CPUs lack.
"""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor

_MOMENTUM = 0.9
# An odd polynomial that, applied so many times, lifts all but the least singular values to near 1.
_POLYNOMIAL, _ROUNDS = (3.4445, -4.775, 2.0315), 5
# Narrower layers make the output, or belong to the head of a sampler.
_FEWEST_CHANNELS = 16
_BETAS = (0.9, 0.98)


def make_optimizer(parameters: Iterable[Tensor], weight_decay: float, muon: float) -> torch.optim.Optimizer:
    """Return the optimiser of `crps` and the baselines: Muon, or AdamW if `muon` is 0."""
    if muon:
        return Muon(parameters, weight_decay, muon)
    return torch.optim.AdamW(parameters, betas=_BETAS, weight_decay=weight_decay, fused=True)


class Muon(torch.optim.AdamW):
    """Updates wide convolution kernels by about `size` × the learning rate (RMS), and the rest by AdamW."""

    def __init__(self, parameters: Iterable[Tensor], weight_decay: float, size: float) -> None:
        super().__init__(parameters, betas=_BETAS, weight_decay=weight_decay, fused=True)
        self._size, self._kernels = size, defaultdict(list)
        for parameter in self.param_groups[0]["params"]:
            if parameter.ndim == 4 and len(parameter) >= _FEWEST_CHANNELS:
                self._kernels[parameter.shape].append(parameter)

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        gradients: dict[Tensor, Tensor | None] = {}
        for same_shape in self._kernels.values():
            if kernels := [kernel for kernel in same_shape if kernel.grad is not None]:
                self._step_kernels(kernels)
                gradients |= {kernel: kernel.grad for kernel in kernels}
        for kernel in gradients:  # so that AdamW passes over it
            kernel.grad = None
        super().step()
        for kernel, gradient in gradients.items():
            kernel.grad = gradient

    def _step_kernels(self, kernels: list[Tensor]) -> None:
        rate, decay = (self.param_groups[0][key] for key in ("lr", "weight_decay"))
        ahead = []
        for kernel in kernels:
            assert kernel.grad is not None
            if not (state := self.state[kernel]):
                # AdamW loads no state without a step.
                state |= {"step": torch.tensor(0.0), "momentum": torch.zeros_like(kernel)}
            ahead.append(kernel.grad.lerp(state["momentum"].lerp_(kernel.grad, 1 - _MOMENTUM), _MOMENTUM))
        steps = newton_schulz(torch.stack([one.flatten(1) for one in ahead]))
        length = rate * self._size * max(steps.shape[1:]) ** 0.5
        for kernel, step in zip(kernels, steps, strict=True):
            kernel.mul_(1 - rate * decay).sub_(step.view(kernel.shape), alpha=length)


def newton_schulz(matrices: Tensor) -> Tensor:
    """Orthogonalise (n, rows, columns) `matrices`: bring their singular values near to 1."""
    linear, cubic, quintic = _POLYNOMIAL
    matrices = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp_min(1e-12)
    for _ in range(_ROUNDS):
        gram = matrices @ matrices.mT
        matrices = matrices.baddbmm(
            gram.baddbmm(gram, gram, beta=cubic, alpha=quintic), matrices, beta=linear
        )
    return matrices
