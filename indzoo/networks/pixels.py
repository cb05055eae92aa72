"""Tensor operations on images that networks, losses, metrics and data must all do the same way."""

import torch
from torch import Tensor
from torch.nn import functional as F

from indzoo.networks.precision import full_precision


def luma(images: Tensor) -> Tensor:
    """Returns BT.601 Y of N x (1 or 3) x H x W, in float32. Grey stored as RGB comes out unchanged, bit for bit."""
    if images.ndim != 4 or images.shape[1] not in (1, 3) or not images.is_floating_point():
        raise ValueError(f"Expected float NCHW in [0, 1] with 1 or 3 channels, not {images.dtype} {[*images.shape]}.")
    if images.shape[1] == 1:
        return images.float()
    red, green, blue = images.float().split(1, dim=1)
    return green + 0.299 * (red - green) + 0.114 * (blue - green)


def shrink(images: Tensor, scale: int) -> Tensor:
    """Shrinks by antialiased bicubic, as the super-resolution literature does."""
    size = (images.shape[-2] // scale, images.shape[-1] // scale)
    return F.interpolate(images, size, mode="bicubic", antialias=True)


def enlarge(images: Tensor, scale: int, detail: Tensor | None = None) -> Tensor:
    """Enlarges by OpenCV's bicubic, in float32, and adds `detail` to every channel.

    `detail` has the input's size and one channel for each of the scale x scale output pixels. Bicubic enlargement is
    linear, so adding the same detail to R, G and B is exactly sharpening Y beside bicubic chroma.
    """
    batch, channels, height, width = images.shape
    with full_precision(images):
        if not images.is_cpu:  # where a conv might round the grey levels to TF32
            enlarged = F.interpolate(images.float(), scale_factor=scale, mode="bicubic")
            return enlarged if detail is None else enlarged + F.pixel_shuffle(detail.float(), scale)
        # A CPU's own bicubic and pixel shuffle are not vectorised. A conv gives each pixel's scale² x channels at once.
        padded = F.pad(images.float(), (2, 2, 2, 2), mode="replicate")
        phases = F.conv2d(padded, _cubic_kernels(scale, channels))
        if detail is not None:
            to_each_channel = torch.eye(scale**2).repeat_interleave(channels, 0)[..., None, None]
            phases += detail.float() if channels == 1 else F.conv2d(detail.float(), to_each_channel)
        if channels == 1 and torch.compiler.is_exporting():
            return pixel_shuffle(phases, scale)
        rows = phases.permute(0, 2, 3, 1).unflatten(3, (scale, scale * channels)).transpose(2, 3)
        return rows.reshape(batch, height * scale, width * scale, channels).permute(0, 3, 1, 2)


def pixel_shuffle(cells: Tensor, scale: int) -> Tensor:
    """Shuffles channels into pixels. An export moves one axis at a time, which ONNX Runtime does many times faster."""
    if not torch.compiler.is_exporting():
        return F.pixel_shuffle(cells, scale)
    batch, channels, height, width = cells.shape
    rows = cells.reshape(-1, scale, height * width).transpose(1, 2)
    planes = rows.reshape(-1, scale, height, width * scale).transpose(1, 2)
    return planes.reshape(batch, channels // scale**2, height * scale, width * scale)


def _cubic_kernels(scale: int, channels: int) -> Tensor:
    """Returns the weights of the 5x5 nearest input pixels, for each channel and output pixel within an input pixel."""

    def cubic_weight(x: float, a: float = -0.75) -> float:
        if x < 1:
            return ((a + 2) * x - a - 3) * x * x + 1
        return a * (((x - 5) * x + 8) * x - 4) if x < 2 else 0.0

    taps = torch.tensor(
        [[cubic_weight(abs((at + 0.5) / scale - 0.5 - tap)) for tap in range(-2, 3)] for at in range(scale)]
    )
    kernels = torch.einsum("yi,xj,cd->yxcdij", taps, taps, torch.eye(channels)).flatten(0, 2)
    return kernels.to(memory_format=torch.channels_last)


def resize(images: Tensor, size: tuple[int, int]) -> Tensor:
    """Resizes by antialiased bilinear in float32, for networks that work at a fixed size."""
    if not torch.compiler.is_exporting() and images.shape[-2:] == size:
        return images
    with full_precision(images):
        return F.interpolate(images.float(), size, mode="bilinear", antialias=True)


def outline(masks: Tensor) -> Tensor:
    """Returns the pixels of boolean NCHW regions that touch the outside: a closed line one pixel wide.

    The frame's own border is no edge.
    """
    padded = F.pad(masks.float(), (1, 1, 1, 1), value=1) > 0
    core = padded[..., :-2, 1:-1] & padded[..., 2:, 1:-1] & padded[..., 1:-1, :-2] & padded[..., 1:-1, 2:]
    return masks & ~core


def pad_to_multiple(images: Tensor, multiple: int, mode: str = "replicate") -> Tensor:
    """Extends the bottom and right edges until both sides are a multiple."""
    height, width = images.shape[-2:]
    below, beside = ((side + multiple - 1) // multiple * multiple - side for side in (height, width))
    if not torch.compiler.is_compiling() and below == beside == 0:  # padding by nothing would still copy
        return images
    return F.pad(images, (0, beside, 0, below), mode=mode)


def crop_like(images: Tensor, other: Tensor) -> Tensor:
    """Undoes `pad_to_multiple`."""
    return images.narrow(2, 0, other.shape[2]).narrow(3, 0, other.shape[3])
