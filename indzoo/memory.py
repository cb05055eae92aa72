"""Keeping freed memory for the next tensor, on Linux.

glibc hands a large block back to the kernel as soon as it is freed, and the next one faults in page by page. That can
take longer than the arithmetic on it.
"""

import ctypes
import platform
from functools import cache

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_MMAP_MAX = -1, -3, -4


@cache
def _glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def keep_freed_memory(everything: bool) -> None:
    """Keeps `everything`, as training wants; or else up to 256 MB, in blocks the size of a tile's feature maps."""
    if libc := _glibc():
        libc.mallopt(_M_MMAP_THRESHOLD, 2**25)
        libc.mallopt(_M_MMAP_MAX, 0 if everything else 65536)
        libc.mallopt(_M_TRIM_THRESHOLD, -1 if everything else 2**28)
        libc.malloc_trim(0)
