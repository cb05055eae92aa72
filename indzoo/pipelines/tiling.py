"""Parts of an image: windows, crops, and overlapping tiles whose results join without seams."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from tqdm.auto import tqdm

from indzoo.camera import Slices

WHOLE_SIDE = 1.6  # a side of up to this many windows is looked at whole


class Tile(NamedTuple):
    """The part to `read` of the input, the part to `keep` of its output, and where to `write` that."""

    read: Slices
    keep: Slices
    write: Slices

    def shrunk(self, stride: int) -> Tile:
        """Returns the same tile in a map that is `stride` times smaller."""

        def shrink(span: slice) -> slice:
            return slice(span.start // stride, math.ceil(span.stop / stride))

        return Tile(*((shrink(rows), shrink(columns)) for rows, columns in self))


def tiles(height: int, width: int, size: int, halo: int, scale: int = 1, multiple: int = 1) -> Iterable[Tile]:
    """Returns near-equal tiles of about `size`, each read with `halo` more pixels on its inner sides.

    With a halo as wide as the network sees, the joined result equals that of the whole image. The output is `scale`
    times the input; a strided network needs its tiles to start at a `multiple` of its stride.
    """
    rows, columns = (_spans(length, size, halo, scale, multiple) for length in (height, width))
    grid = [Tile(*zip(row, column, strict=True)) for row in rows for column in columns]
    return tqdm(grid, unit="tile", delay=2, leave=False, disable=None) if len(grid) > 50 else grid


def run_tiled(
    run: Callable[[Slices], Mapping[str, np.ndarray]],
    size: tuple[int, int],
    strides: Mapping[str, int],
    side: int,
    halo: int,
    multiple: int,
) -> dict[str, np.ndarray]:
    """Runs a network on each tile of an image of `size`, and returns its joined maps as CxHxW float32, by name.

    `run` gives the 1xCxHxW outputs for a part of the image. `strides` says which to join, and how much smaller each is.
    """
    joined: dict[str, np.ndarray] = {}
    for tile in tiles(*size, side, halo, multiple=multiple):
        outputs = run(tile.read)
        for name, stride in strides.items():
            [maps], part = outputs[name], tile.shrunk(stride)
            if name not in joined:
                height, width = (math.ceil(length / stride) for length in size)
                joined[name] = np.empty((len(maps), height, width), np.float32)
            joined[name][:, *part.write] = maps[:, *part.keep]
    return joined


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
    """Returns half-overlapping windows that cover an image. A side little longer than the window is taken whole."""

    def spans(length: int, side: int) -> list[slice]:
        if length <= WHOLE_SIDE * side:
            return [slice(0, length)]
        gaps = math.ceil((length - side) / (side / 2))
        starts = (round(place * (length - side) / gaps) for place in range(gaps + 1))
        return [slice(start, start + side) for start in starts]

    return [(rows, columns) for rows in spans(size[0], window[0]) for columns in spans(size[1], window[1])]


def window_at(centre: Sequence[float], window: Sequence[int], size: Sequence[int]) -> Slices:
    """Returns a window round `centre`, moved and cut to lie within an image of `size`. All are (rows, columns)."""
    spans = []
    for middle, side, length in zip(centre, window, size, strict=True):
        start = max(0, min(round(middle - side / 2), length - side))
        spans.append(slice(start, min(start + side, length)))
    rows, columns = spans
    return rows, columns


def center_crop(window: Sequence[int], size: Sequence[int]) -> Slices:
    """Returns the middle of an image of `size`, at most as large as `window`. Both are (height, width)."""
    centre = [(length - side) // 2 + side / 2 for side, length in zip(window, size, strict=True)]
    return window_at(centre, window, size)


def blend_weights(part: Slices) -> np.ndarray:
    """Returns weights that fall towards a window's sides, for blending the results of overlapping windows."""
    rows, columns = (np.hanning(span.stop - span.start + 2)[1:-1].astype(np.float32) for span in part)
    return rows[:, None] * columns + np.float32(1e-6)
