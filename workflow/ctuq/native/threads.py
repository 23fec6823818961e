"""Run compiled loops on torch's own threads, which spin between its operations and leave others no core."""

import ctypes
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch

# Every OpenMP library has this function. A build of torch may have none, and the loops then get one thread.
_in_parallel = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)
# Less work, in multiplications of vectors, is done before another thread has woken.
_WORK_A_THREAD = 2**18


def threads_for(work: int) -> int:
    """Return how many threads should share `work` multiplications of vectors."""
    return max(min(torch.get_num_threads(), work // _WORK_A_THREAD), 1) if _in_parallel else 1


def run_all(tasks: list[Callable[[], None]], threads: int) -> None:
    """Let each thread take tasks until none is left, or until one has failed or was interrupted."""
    waiting, errors, flushed = iter(tasks), list[BaseException](), _flushes_denormals()

    def work(_: object = None) -> None:
        try:
            with denormals(flushed):
                for task in waiting:
                    task()
        except BaseException as error:
            errors.append(error)
            tasks.clear()

    if threads > 1 and _in_parallel:
        # All of torch's, since OpenMP ends the threads that a smaller team leaves over.
        _in_parallel(ctypes.CFUNCTYPE(None, ctypes.c_void_p)(work), None, torch.get_num_threads(), 0)
    else:
        work()
    if errors:
        raise errors[0]


@contextmanager
def denormals(flushed: bool) -> Iterator[None]:
    """Set whether this thread takes subnormal numbers for 0."""
    before = _flushes_denormals()
    torch.set_flush_denormal(flushed)
    try:
        yield
    finally:
        torch.set_flush_denormal(before)


def _flushes_denormals() -> bool:
    """The flag is the processor's, and torch cannot read it."""
    return sys.float_info.min / 2 == 0
