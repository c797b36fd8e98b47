"""Keeping freed memory in the process while czsl works, so that it is not faulted in again."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
_LARGEST_ON_HEAP = 2**25
"""The highest mmap threshold that glibc allows. Its own rises to this as blocks are freed."""
_NEVER = -1

_depth = 0


@contextmanager
def reused_memory() -> Iterator[None]:
    """Stop glibc from returning freed blocks to the system until the outermost block ends.

    A training step frees all its activations, and the next one needs as many again. glibc cannot
    be asked for its thresholds, so they are left at the highest values that it reaches by itself.
    """
    global _depth
    if platform.system() != "Linux" or platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_MMAP_THRESHOLD, _LARGEST_ON_HEAP)
    libc.mallopt(_M_TRIM_THRESHOLD, _NEVER)
    _depth += 1
    try:
        yield
    finally:
        _depth -= 1
        if not _depth:
            libc.mallopt(_M_TRIM_THRESHOLD, 2 * _LARGEST_ON_HEAP)
