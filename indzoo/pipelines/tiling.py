"""Cutting a large image into overlapping tiles whose results join without seams."""

import math
from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from tqdm.auto import tqdm

from indzoo.camera import Slices


class Tile(NamedTuple):
    """`read` from the input; of the network's output `keep` this part, and `write` it there."""

    read: Slices
    keep: Slices
    write: Slices

    def shrunk(self, stride: int) -> Tile:
        """The same tile in a map that is `stride` times smaller."""
        spans = [slice(span.start // stride, -(-span.stop // stride)) for part in self for span in part]
        return Tile(*zip(spans[::2], spans[1::2], strict=True))


def tiles(height: int, width: int, size: int, halo: int, scale: int = 1, multiple: int = 1) -> Iterable[Tile]:
    """Near-equal tiles of about `size`, each read with `halo` more pixels on its inner sides.

    With a halo as wide as the network sees, the joined result equals that of the whole image. The output is `scale`
    times the input; a strided network needs its tiles to start at a `multiple` of its stride.
    """
    rows, columns = (_spans(length, size, halo, scale, multiple) for length in (height, width))
    grid = [Tile(*zip(row, column, strict=True)) for row in rows for column in columns]
    return tqdm(grid, unit="tile", delay=2, leave=False, disable=None) if len(grid) > 50 else grid


def _spans(length: int, size: int, halo: int, scale: int, multiple: int) -> list[tuple[slice, slice, slice]]:
    step = math.ceil(length / math.ceil(length / size) / multiple) * multiple
    halo = math.ceil(halo / multiple) * multiple
    spans = []
    for start, stop in pairwise([*range(0, length, step), length]):
        first = max(0, start - halo)
        read = slice(first, min(length, stop + halo))
        spans.append((read, slice((start - first) * scale, (stop - first) * scale), slice(start * scale, stop * scale)))
    return spans


def windows(size: tuple[int, int], window: tuple[int, int]) -> list[Slices]:
    """Half-overlapping windows that cover an image. A side up to 1.6 windows long is taken whole."""

    def spans(length: int, side: int) -> list[slice]:
        if length <= 1.6 * side:
            return [slice(0, length)]
        gaps = math.ceil((length - side) / (side / 2))
        starts = (round(place * (length - side) / gaps) for place in range(gaps + 1))
        return [slice(start, start + side) for start in starts]

    return [(rows, columns) for rows in spans(size[0], window[0]) for columns in spans(size[1], window[1])]


def blend_weights(part: Slices) -> np.ndarray:
    """Weights that fall towards a window's sides, for blending the results of overlapping windows."""
    rows, columns = (np.hanning(span.stop - span.start + 2)[1:-1].astype(np.float32) for span in part)
    return rows[:, None] * columns + np.float32(1e-6)
