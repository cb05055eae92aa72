"""Keeping freed memory for the next tensor, on Linux.

glibc hands a large block back to the kernel as soon as it is freed, and the next one faults in page by page. That can
take longer than the arithmetic on it.
"""

import ctypes
import platform
import sys
from functools import cache

from lightning import Callback, LightningModule, Trainer

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_MMAP_MAX = -1, -3, -4


def _keep(everything: bool) -> None:
    if sys.platform == "linux" and platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 2**25)
        libc.mallopt(_M_MMAP_MAX, 0 if everything else 65536)
        libc.mallopt(_M_TRIM_THRESHOLD, -1 if everything else 2**28)
        libc.malloc_trim(0)


@cache
def keep_some_freed_memory() -> None:
    """From now on: up to 256 MB, in blocks the size of a tile's feature maps."""
    _keep(everything=False)


class KeepFreedMemory(Callback):
    """Keeps all of it while training on a CPU, and gives it back afterwards."""

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        _keep(everything=pl_module.device.type == "cpu")

    def on_fit_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        _keep(everything=False)

    def on_exception(self, trainer: Trainer, pl_module: LightningModule, exception: BaseException) -> None:
        _keep(everything=False)
