"""The one place where `fit`, `test` and the command line's `predict` choose their device."""

import multiprocessing
import os
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

import torch

from indzoo.errors import InputError
from indzoo.networks.precision import has_fast_bf16


class Choice(NamedTuple):
    device: torch.device
    has_bf16: bool


def choose_device(wanted: str | None = None, before_a_fork: bool = False, gpu: int = 0) -> Choice:
    """Returns the `wanted` device if it works. By default, NVIDIA GPU number `gpu` if that works, or else the CPU.

    A process that has started CUDA can't fork, so `before_a_fork` tries the GPU in a process of its own.
    """
    name = wanted or ("cuda" if torch.cuda.device_count() else "cpu")
    if name == "cuda":
        name = f"cuda:{gpu}"
    try:
        if name != "cpu" and before_a_fork and not torch.cuda.is_initialized():
            with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as executor:
                return executor.submit(_tried, name).result()
        return _tried(name)
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = str(error).strip().split("\n")[0]
        if wanted:
            raise InputError(f"The device {wanted!r} (--device) can't be used: {cause}") from None
        print(f"Using the CPU, because this PyTorch can't use the GPU: {cause}", file=sys.stderr)
        # Lightning sets this, and PyTorch then calls CUDA available with any driver. Even a CPU's Adam would start it.
        os.environ.pop("PYTORCH_NVML_BASED_CUDA_CHECK", None)
        return _tried("cpu")


def _tried(name: str) -> Choice:
    """Runs a kernel on the device. An old driver or card is counted like any other, and fails only then."""
    device = torch.device(name)
    with warnings.catch_warnings(action="ignore"):
        (torch.ones(1, device=device) + 1).item()
    return Choice(device, has_fast_bf16(device))
