"""Compute as a study's jobs do, inside a caller's process, and change none of torch's global state.

Setting a flag and restoring it is not enough, since other threads see it meanwhile. So all that is changed
here belongs to the calling thread. What torch keeps for the whole process, such as the default dtype and the
generator, is bypassed by a function mode, which is thread-local too.
"""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from ctuq.native.threads import denormals
from ctuq.physics.precision import exact_products

# Without a dtype, these give the default one: always, or if they are given Python floats.
_FLOAT_FACTORIES = {torch.empty, torch.zeros, torch.ones, torch.eye, torch.rand, torch.randn, torch.linspace}
_FLOAT_FACTORIES |= {torch.logspace, torch.fft.fftfreq, torch.fft.rfftfreq}
_INFERRING_FACTORIES = {torch.tensor, torch.as_tensor, torch.full, torch.arange}
_CASTS = {Tensor.to, Tensor.type, Tensor.view, Tensor.double, Tensor.half, Tensor.bfloat16}

_RANDOM = {torch.rand, torch.randn, torch.randint, torch.rand_like, torch.randn_like, torch.randint_like}
_RANDOM |= {torch.randperm, torch.normal, torch.bernoulli, torch.multinomial, torch.poisson}
_RANDOM |= {Tensor.uniform_, Tensor.normal_, Tensor.bernoulli_, Tensor.random_, Tensor.exponential_}
_RANDOM |= {Tensor.bernoulli, Tensor.multinomial}
# These take no generator. Each has the number of last axes over which its mask is constant.
_DROPOUTS: dict[Any, int] = {F.dropout: 0, F.dropout1d: 1, F.dropout2d: 2, F.dropout3d: 3}


class TorchDefaults(ExitStack):
    """Give this thread torch's defaults: float32 on the CPU, with no autocast and no inference mode.

    Where the caller has kept the defaults, no mode is entered, and nothing is slower.
    """

    def __enter__(self) -> Self:
        self.enter_context(torch.inference_mode(False))
        for device in ("cpu", "cuda"):
            self.enter_context(torch.autocast(device, enabled=False))
        if torch.get_default_device().type != "cpu":
            self.enter_context(torch.device("cpu"))
        if torch.get_default_dtype() != torch.float32:
            self.enter_context(_DefaultFloat32())
        self.enter_context(exact_products(torch.device("cpu"), convolutions=True))
        return self

    def outside(self, callback: Callable[..., None]) -> Callable[..., None]:
        """Wrap the caller's `callback`, so that it runs with the caller's own settings."""

        def wrapped(*arguments: Any) -> None:
            self.close()
            callback(*arguments)
            self.__enter__()

        return wrapped


class _DefaultFloat32(TorchFunctionMode):
    """Make float32 whatever would take the default dtype."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if kwargs.get("dtype") is not None or func in _CASTS:
            return func(*args, **kwargs)
        if func in _FLOAT_FACTORIES:
            return func(*args, **kwargs | {"dtype": torch.float32})
        result = func(*args, **kwargs)
        if not isinstance(result, Tensor) or result.dtype != torch.get_default_dtype():
            return result
        if _has_floating_array([*args, *kwargs.values()]):
            return result
        if func in _INFERRING_FACTORIES:
            return func(*args, **kwargs | {"dtype": torch.float32})
        return result.float()  # integers were promoted, as in arange(n) / n


def _has_floating_array(value: Any) -> bool:
    """Tell whether `value` is, or holds, a tensor or numpy array of other numbers than integers."""
    if isinstance(value, list | tuple):
        return any(map(_has_floating_array, value))
    if isinstance(value, Tensor):
        return value.is_floating_point() or value.is_complex()
    return getattr(getattr(value, "dtype", None), "kind", None) == "f"


class PrivateGenerator(TorchFunctionMode):
    """Draw in this thread what the global generator would after `torch.manual_seed(seed)`, and leave it be.

    If the code within calls `torch.manual_seed` itself, it gets the numbers of that seed.
    """

    def __init__(self, seed: int) -> None:
        super().__init__()
        self._seed, self._global_state = seed, torch.get_rng_state()
        self._generators: dict[torch.device, torch.Generator] = {}

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func in _DROPOUTS and kwargs["training"] and 0 < kwargs["p"] < 1:
            return self._dropout(args[0], 1 - kwargs["p"], _DROPOUTS[func], kwargs["inplace"])
        # The functions of torch.nn.init pass generator=None.
        if (func in _RANDOM or "generator" in kwargs) and kwargs.get("generator") is None:
            given = (one.device for one in (*args, *kwargs.values()) if isinstance(one, Tensor))
            device = torch.device(kwargs.get("device") or next(given, "cpu"))
            kwargs = kwargs | {"generator": self._generator(device)}
        return func(*args, **kwargs)

    def _dropout(self, values: Tensor, kept: float, axes: int, inplace: bool) -> Tensor:
        mask = values.new_empty((*values.shape[:-axes], *[1] * axes)) if axes else torch.empty_like(values)
        mask.bernoulli_(kept, generator=self._generator(values.device)).div_(kept)
        return values.mul_(mask) if inplace else values * mask

    def _generator(self, device: torch.device) -> torch.Generator | None:
        if device.type == "meta":
            return None
        if not torch.equal(state := torch.get_rng_state(), self._global_state):
            self._global_state, seed = state, torch.initial_seed()
            if torch.equal(state, torch.Generator().manual_seed(seed).get_state()):
                self._seed, self._generators = seed, {}
        if device not in self._generators:
            self._generators[device] = torch.Generator(device).manual_seed(self._seed)
        return self._generators[device]


@contextmanager
def flushing_denormals() -> Iterator[None]:
    """Flush subnormal numbers to 0 in this thread."""
    # A new thread keeps the flag of its parent, so a parallel operation starts OpenMP's threads beforehand.
    torch.ones(2**16, dtype=torch.uint8, device="cpu")
    with denormals(flushed=True):
        yield


@contextmanager
def single_threaded() -> Iterator[None]:
    """Run this thread's operations on one core.

    `torch.set_num_threads` would also set the count of every thread that starts later. The functions of
    OpenMP and MKL that it calls are thread-local. A build of torch may lack either library.
    """
    count, linked = torch.get_num_threads(), ctypes.CDLL(torch._C.__file__)
    with ExitStack() as stack:
        if hasattr(linked, "omp_set_num_threads"):
            linked.omp_set_num_threads(1)
            stack.callback(linked.omp_set_num_threads, count)
        if hasattr(linked, "MKL_Set_Num_Threads_Local"):
            stack.callback(linked.MKL_Set_Num_Threads_Local, linked.MKL_Set_Num_Threads_Local(1))
        yield
