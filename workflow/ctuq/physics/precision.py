"""Keeps the physics in float32 while the networks around it may compute in less."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

_MATRIX_PRODUCTS = {torch.matmul, torch.mm, torch.bmm, Tensor.matmul, Tensor.mm, Tensor.bmm, F.linear}
_MATRIX_PRODUCTS |= {torch.einsum}
_CONVOLUTIONS = {F.conv1d, F.conv2d, F.conv3d, F.conv_transpose1d, F.conv_transpose2d, F.conv_transpose3d}


@contextmanager
def full_float32(device: torch.device) -> Iterator[None]:
    """Rule out autocast, and TF32 or bfloat16 in matrix products, in this thread."""
    with torch.autocast(device.type, enabled=False), exact_products(device):
        yield


def exact_products(device: torch.device, convolutions: bool = False) -> AbstractContextManager[Any]:
    """Keep matrix products, and on request convolutions, from rounding their float32 factors.

    The flags that allow TF32 and bfloat16 belong to the process, and so are left alone. Where `device` would
    honour one, those operations are done in float64.
    """
    backends: Any = torch.backends
    matmul, conv = backends.cuda.matmul, backends.cudnn.conv
    if device.type == "cpu":
        matmul, conv = backends.mkldnn.matmul, backends.mkldnn.conv
    reduced: set[Any] = set()
    if _honours(device, matmul.fp32_precision):
        reduced |= _MATRIX_PRODUCTS
    if convolutions and _honours(device, conv.fp32_precision):
        reduced |= _CONVOLUTIONS
    return _InFloat64(reduced, device) if reduced else nullcontext()


def _honours(device: torch.device, fp32_precision: str) -> bool:
    """Tell whether `device` has this reduced precision. For a CPU, the conditions are torch's own."""
    if fp32_precision in ("none", "ieee"):
        return False
    if device.type != "cpu":
        return True
    if fp32_precision == "tf32":
        return bool(torch.cpu.get_capabilities().get("amx_fp16"))
    return torch.backends.mkldnn.is_available() and torch.ops.mkldnn._is_mkldnn_bf16_supported()


class _InFloat64(TorchFunctionMode):
    """Compute `functions` of dense float32 tensors on `device` in float64, unless autocast is on."""

    def __init__(self, functions: set[Any], device: torch.device) -> None:
        super().__init__()
        self._functions, self._device = functions, device.type

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func in self._functions and not torch.is_autocast_enabled(self._device) and "out" not in kwargs:
            tensors = [one for one in (*args, *kwargs.values()) if isinstance(one, Tensor)]
            kinds = {(one.dtype, one.layout, one.device.type) for one in tensors}
            if kinds == {(torch.float32, torch.strided, self._device)}:
                named = {name: _double(value) for name, value in kwargs.items()}
                return func(*map(_double, args), **named).float()
        return func(*args, **kwargs)


def _double(value: Any) -> Any:
    return value.double() if isinstance(value, Tensor) else value


def at_least_float32(values: Tensor) -> Tensor:
    return values.to(torch.promote_types(values.dtype, torch.float32))
