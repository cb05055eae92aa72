"""How noisy a whole picture is. Seen up close, glinting metal and sensor noise look alike; a calm backdrop tells."""

import math
from typing import Any

import numpy as np

from indzoo.camera.frame import Frame
from indzoo.images import to_float, to_grey

BLOCK = 16
_ORDER = 4  # of the differences, which leave little but a chequerboard's frequency
_MOST_BLOCKS = 32  # a side, which are spread evenly over a larger frame
_DEAD = (0.05 / 255) ** 2  # the variance under which a block is clipped, or drawn by software
_CLIPPED = 0.02  # this near to black or white, part of the noise is cut off


def noise_level(grey: Any) -> Any:
    """Returns the noise's standard deviation in each image of an NxHxW array or tensor, or more if no part is calm.

    It is a soft minimum, over blocks, of the finest diagonal detail, where a lens lets almost nothing through.
    """
    count, rows, columns = grey.shape[0], grey.shape[1] // BLOCK, grey.shape[2] // BLOCK
    blocks = grey[:, : rows * BLOCK, : columns * BLOCK].reshape(count, rows, BLOCK, columns, BLOCK)
    finest = blocks
    for _ in range(_ORDER):
        finest = finest[:, :, 1:] - finest[:, :, :-1]
    for _ in range(_ORDER):
        finest = finest[..., 1:] - finest[..., :-1]
    variance = (finest * finest).mean(2).mean(3) / math.comb(2 * _ORDER, _ORDER) ** 2
    level = blocks.mean(2).mean(3)
    usable = (variance > _DEAD) & (level > _CLIPPED) & (level < 1 - _CLIPPED)
    calmness = usable * (_DEAD / (variance + _DEAD)) ** 4
    return (usable.sum((1, 2)) / calmness.sum((1, 2)).clip(min=1e-30)) ** (1 / 8) * _DEAD**0.5


def noise_of(frame: Frame) -> float:
    """Returns the `noise_level` of a frame of any size, in bounded time and memory."""
    picked = []
    for side in frame.size:
        blocks = np.linspace(0, side // BLOCK - 1, min(side // BLOCK, _MOST_BLOCKS)).round().astype(int)
        picked.append((blocks[:, None] * BLOCK + np.arange(BLOCK)).ravel())
    rows, columns = picked
    if not len(rows) or not len(columns):
        return 0.0
    sample = frame.pixels.take(rows, 0).take(columns, 1)
    return float(noise_level(to_float(to_grey(sample), frame.white)[None])[0])
