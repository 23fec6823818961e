"""A setting of glibc's allocator that makes a network on a CPU about a quarter faster."""

import ctypes
import platform

# From malloc.h.
_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8


def reuse_freed_memory() -> None:
    """Make malloc reuse freed memory. By default each large tensor gets fresh pages, and faults on each.

    This holds for the whole process, so only commands and jobs call it, and never the Python interface.
    """
    if platform.libc_ver()[0] == "glibc":
        for option, value in ((_MMAP_THRESHOLD, 2**25), (_TRIM_THRESHOLD, 2**29), (_ARENA_MAX, 1)):
            ctypes.CDLL(None).mallopt(option, value)
