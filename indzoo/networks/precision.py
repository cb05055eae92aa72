"""Where 16-bit arithmetic pays, and where it must be kept out."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cache

import torch


@cache
def has_fast_bf16(device: torch.device) -> bool:
    """Whether the hardware computes in bfloat16 itself. Emulating it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    if device.type != "cpu" or not torch.backends.mkldnn.is_available():
        return False
    features = torch.cpu.get_capabilities()
    native = features.get("avx512_bf16") or features.get("amx_bf16")
    withheld = os.environ.get("ONEDNN_MAX_CPU_ISA", "").upper() in ("AVX512_CORE", "AVX512_CORE_VNNI")
    return bool(native and not withheld and torch.ops.mkldnn._is_mkldnn_bf16_supported())


@contextmanager
def full_precision(like: torch.Tensor) -> Iterator[None]:
    """Computes in true float32, for losses, metrics and anything that carries the image's own grey levels."""
    # cuDNN rounds a float32 conv's inputs to TF32 by default. A compiled graph can't change that setting midway.
    has_tf32 = like.device.type == "cuda" and not torch.compiler.is_compiling()
    with torch.autocast(like.device.type, enabled=False), _without_tf32() if has_tf32 else nullcontext():
        yield


@contextmanager
def _without_tf32() -> Iterator[None]:
    convs = torch.backends.cudnn.conv  # type: ignore[attr-defined]
    before, convs.fp32_precision = convs.fp32_precision, "ieee"
    try:
        yield
    finally:
        convs.fp32_precision = before
