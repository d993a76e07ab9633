"""Tuning of glibc's allocator, which by default unmaps each large buffer when it is freed."""

import ctypes

_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3


def trim_heap() -> None:
    """Return the heap's free memory to the operating system."""
    ctypes.CDLL(None).malloc_trim(0)


def retain_freed_memory() -> None:
    """Keep freed buffers mapped for reuse, for the rest of this process.

    Avoiding the page faults halves a camera node's time per frame.
    """
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_M_MMAP_THRESHOLD, 32 * 2**20)
    mallopt(_M_TRIM_THRESHOLD, 512 * 2**20)
