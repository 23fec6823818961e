"""A stand-in for a processor that honours torch's flags for TF32 and bfloat16."""

from contextlib import contextmanager
from unittest.mock import patch

import torch
from torch.utils._python_dispatch import TorchDispatchMode

_MKLDNN, _ATEN = torch.backends.mkldnn, torch.ops.aten
_FLAGS = {_ATEN.mm: _MKLDNN.matmul, _ATEN.bmm: _MKLDNN.matmul, _ATEN.convolution: _MKLDNN.conv}


class _Rounding(TorchDispatchMode):
    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        flag = _FLAGS.get(operation.overloadpacket)
        reduced = flag and flag.fp32_precision in ("tf32", "bf16")
        if reduced and (args[0].layout, args[0].dtype) == (torch.strided, torch.float32):
            args = [*(factor.bfloat16().float() for factor in args[:2]), *args[2:]]
        return operation(*args, **kwargs or {})


@contextmanager
def tensor_cores():
    """Say that the processor has them, and round the factors of this thread's dense float32 products."""
    capabilities = {**torch.cpu.get_capabilities(), "amx_fp16": True}
    with (
        patch.object(torch.cpu, "get_capabilities", lambda: capabilities),
        patch.object(torch.ops.mkldnn, "_is_mkldnn_bf16_supported", lambda: True),
        _Rounding(),
    ):
        yield
