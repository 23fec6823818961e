"""The losses of Adler and Öktem's conditional Wasserstein GAN, whose critic sees pairs of images."""

from collections.abc import Callable

import torch
from torch import Tensor

# (pairs (n, 2, H, W), condition (n, C, H, W)) -> (n,)
Critic = Callable[[Tensor, Tensor], Tensor]


def pairs(truth: Tensor, first: Tensor, second: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """(x, g₁), (g₂, x) and (g₁, g₂). A generator that ignores its latent gives itself away in the last."""
    return torch.cat([truth, first], 1), torch.cat([second, truth], 1), torch.cat([first, second], 1)


def pair_distance(
    critic: Critic, truth: Tensor, first: Tensor, second: Tensor, condition: Tensor
) -> tuple[Tensor, Tensor]:
    """W = ½D(x, g₁, y) + ½D(g₂, x, y) − D(g₁, g₂, y), and the drift: the mean D² of the pairs with x."""
    scores = critic(torch.cat(pairs(truth, first, second)), condition.repeat(3, 1, 1, 1)).float()
    mixed, generated = scores[: 2 * len(truth)], scores[2 * len(truth) :]
    return mixed.mean() - generated.mean(), mixed.square().mean()


def gradient_penalty(
    critic: Critic, truth: Tensor, first: Tensor, second: Tensor, condition: Tensor
) -> Tensor:
    """Mean (‖∇D‖ − 1)² between a generated pair and one with the truth. The norm is over a whole pair."""
    left, right, generated = pairs(truth, first, second)
    side, share = torch.rand(2, len(truth), 1, 1, 1, device=truth.device)
    between = torch.lerp(generated, torch.where(side < 0.5, left, right), share).detach().requires_grad_()
    # A second derivative is too coarse in half precision.
    with torch.autocast(truth.device.type, enabled=False):
        (gradient,) = torch.autograd.grad(critic(between, condition).sum(), between, create_graph=True)
        return (torch.linalg.vector_norm(gradient.flatten(1), dim=1) - 1).square().mean()
