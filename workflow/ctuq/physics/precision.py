"""Keeps the physics in float32 while the networks around it may compute in less."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor


@contextmanager
def full_float32(device: torch.device) -> Iterator[None]:
    """Turn off autocast, and TF32 or bfloat16 in matrix products. The caller's settings come back after."""
    products = (torch.backends.cuda.matmul, torch.backends.mkldnn.matmul)  # type: ignore[attr-defined]
    reduced = [(one, one.fp32_precision) for one in products if one.fp32_precision not in ("none", "ieee")]
    for backend, _ in reduced:
        backend.fp32_precision = "ieee"
    try:
        with torch.autocast(device.type, enabled=False):
            yield
    finally:
        for backend, before in reduced:
            # "none" follows torch.backends.fp32_precision, which is where `before` may have come from.
            backend.fp32_precision = "none"
            if backend.fp32_precision != before:
                backend.fp32_precision = before


def at_least_float32(values: Tensor) -> Tensor:
    return values.to(torch.promote_types(values.dtype, torch.float32))
