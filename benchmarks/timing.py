"""Timing in fresh processes, so that nothing inherits another's warm caches, memory settings or peak."""

import math
import multiprocessing
import os
import re
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch.utils.flop_counter import FlopCounterMode

DEVICE = "cuda" if torch.cuda.device_count() else "cpu"
clock = time.process_time if os.environ.get("CLOCK") == "cpu" else time.perf_counter  # for a busy computer
_PRELOADED = ["__main__", "timm", *(f"indzoo.models.{name}" for name in ("loading", "tool_sr", "pool_hed"))]


def seconds(work: Callable[[], object], budget: float = 1.0, long: float = math.inf) -> float:
    """Returns the median time of the runs that fit the budget, less the first. On a CPU, a `long` first is enough."""
    times: list[float] = []
    with torch.no_grad():
        while len(times) < 3 or sum(times[1:]) < budget:
            start = clock()
            work()
            if torch.cuda.is_initialized():
                torch.cuda.synchronize()
            times.append(clock() - start)
            if times[0] >= long and DEVICE == "cpu":
                break
    return statistics.median(times[1:] or times)


def run_isolated(work: Callable[..., Any], *arguments: Any) -> Any:
    """Returns `work(*arguments)`, run in a process that has done nothing yet but import."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(_PRELOADED)
    with ProcessPoolExecutor(1, context) as pool:
        return pool.submit(work, *arguments).result()


def megabytes(field: str = "VmHWM") -> float:
    """Returns this process's peak memory, or with "VmRSS" its present one (Linux)."""
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def flops(work: Callable[[], object]) -> int:
    """Counts the arithmetic in `work`'s convs and matrix products."""
    with FlopCounterMode(display=False) as counter:
        work()
    return counter.get_total_flops()


def _matmul_rate(dtype: torch.dtype) -> float:
    side = 8192 if DEVICE == "cuda" else 1536
    matrix = torch.rand(side, side, device=DEVICE).to(dtype)
    # The same product as a 1x1 conv: PyTorch's two CPU libraries differ twofold, and the faster one is the limit.
    image = matrix.view(1, -1, 32, side).permute(0, 3, 1, 2)
    ways = (lambda: matrix @ matrix, lambda: torch.conv2d(image, matrix.view(side, side, 1, 1)))
    return 2 * side**3 / min(seconds(way, 0.5) for way in ways)


@cache
def matmul_rate(dtype: torch.dtype) -> float:
    """Measures the machine's FLOP a second."""
    return run_isolated(_matmul_rate, dtype)
