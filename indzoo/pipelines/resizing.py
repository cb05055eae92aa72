"""Resizing a frame to a network's own size, exactly as training does, without holding a large frame in floats.

Pillow gives the same values, but only from floats, and takes two to six times as long on a camera's frame.
"""

from collections.abc import Callable
from functools import lru_cache

import cv2
import numpy as np

from indzoo.camera import Frame, Slices
from indzoo.images import to_grey

_ROWS_AT_A_TIME = 64


def resize_frame(frame: Frame, part: Slices, size: tuple[int, int], colour: bool = False) -> np.ndarray:
    """Resizes a part to `size` (height, width), antialiased and bilinear: float32 in [0, 1], HxWx3 if `colour`."""
    pixels = frame.pixels[part]
    if pixels.shape[:2] == size:
        return frame.rgb(part) if colour else frame.grey(part)
    has_colour = colour and pixels.ndim == 3 and pixels.shape[2] >= 3
    shorter = _resize_rows(pixels, size[0], (lambda rows: rows[..., :3]) if has_colour else to_grey)
    image = cv2.transpose(_resize_rows(cv2.transpose(shorter), size[1], np.asarray))
    image /= frame.white
    return cv2.cvtColor(image, cv2.COLOR_GRAY2RGB) if colour and not has_colour else image


def _resize_rows(pixels: np.ndarray, count: int, prepare: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    sources, weights = _triangle_filter(len(pixels), count)
    bands = []
    for start in range(0, count, _ROWS_AT_A_TIME):
        band = slice(start, start + _ROWS_AT_A_TIME)
        first, last = sources[band].min(), sources[band].max()
        rows = prepare(pixels[first : last + 1])[sources[band] - first]
        bands.append(np.einsum("rk,rk...->r...", weights[band], rows, dtype=np.float32, casting="same_kind"))
    return np.concatenate(bands)


@lru_cache(64)
def _triangle_filter(length: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns for each of `count` new rows the rows that it is made of, and their weights."""
    step = length / count
    reach = max(step, 1)
    centres = (np.arange(count)[:, None] + 0.5) * step - 0.5
    sources = np.ceil(centres - reach).astype(int) + np.arange(int(np.ceil(2 * reach)))
    weights = (1 - np.abs(sources - centres) / reach).clip(0)
    weights[(sources < 0) | (sources >= length)] = 0
    return sources.clip(0, length - 1), (weights / weights.sum(1, keepdims=True)).astype(np.float32)
