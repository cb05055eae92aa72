"""Keeping freed memory for the next tensor, on Linux. It holds for the whole process, so only the CLI does it unasked.

glibc hands a large block back to the kernel as soon as it is freed, and the next one faults in page by page. That can
take longer than the arithmetic on it.
"""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_MMAP_MAX = -1, -3, -4


def keep_freed_memory(everything: bool = False) -> None:
    """From now on this process keeps up to 256 MB that it has freed or, as suits training on a CPU, `everything`."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 2**25)
        libc.mallopt(_M_MMAP_MAX, 0 if everything else 65536)
        libc.mallopt(_M_TRIM_THRESHOLD, -1 if everything else 2**28)
