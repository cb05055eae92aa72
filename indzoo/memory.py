"""Reusing freed memory for the next tensor, on Linux.

glibc hands a large block back to the kernel as soon as it is freed, and the next one faults in page by page. That can
take longer than the arithmetic on it.
"""

import ctypes
import platform
from functools import cache

import numpy as np

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_MMAP_MAX = -1, -3, -4


@cache
def expect_large_blocks() -> None:
    """Frees one block of 31 MB, untouched, as reading a large image would.

    glibc learns from the largest block that it has seen, up to 32 MB, and then reuses twice that much by itself.
    It learns nothing in a program that has set its thresholds, as with MALLOC_TRIM_THRESHOLD_.
    """
    np.empty(31 * 2**20, np.uint8)


def keep_freed_memory(everything: bool = False) -> None:
    """From now on the whole process keeps up to 256 MB that it has freed or, for training on a CPU, `everything`.

    The command line does this for itself. The library never does it to a program that imports it.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 2**25)
        libc.mallopt(_M_MMAP_MAX, 0 if everything else 65536)
        libc.mallopt(_M_TRIM_THRESHOLD, -1 if everything else 2**28)
