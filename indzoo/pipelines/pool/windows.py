"""Framing a pool's outline in a window of the frame. Points and extents are (x, y)."""

import numpy as np

from indzoo.camera import Frame, Slices
from indzoo.pipelines.pool.thresholds import PoolThresholds
from indzoo.pipelines.tiling import window_at


def corner_of(window: Slices) -> np.ndarray:
    rows, columns = window
    return np.array([columns.start, rows.start])


def extent_of(window: Slices) -> np.ndarray:
    rows, columns = window
    return np.array([columns.stop, rows.stop]) - corner_of(window)


def frame_outline(contour: np.ndarray, zoom: float, frame: Frame, thresholds: PoolThresholds) -> Slices:
    """Returns a window `zoom` times the outline's size, moved and cut to lie within the frame."""
    lowest, highest = contour.min(0) + 0.5, contour.max(0) + 0.5
    extent = highest - lowest
    extent = np.maximum(extent, extent.max() / thresholds.most_aspect) * zoom
    width, height = np.maximum(np.rint(extent), thresholds.least_window).astype(int).tolist()
    x, y = ((lowest + highest) / 2).tolist()
    return window_at((y, x), (height, width), frame.size)


def is_cut_by_window(contour: np.ndarray, window: Slices, frame: Frame) -> bool:
    """Whether an outline ends at a side of its window that is not the frame's, and so is no edge of the pool."""
    first = corner_of(window)
    last = first + extent_of(window) - 1
    before = (contour.min(0) <= first) & (first > 0)
    after = (contour.max(0) >= last) & (last < np.array(frame.size[::-1]) - 1)
    return bool((before | after).any())


def is_well_framed(contour: np.ndarray, window: Slices, frame: Frame, thresholds: PoolThresholds) -> bool:
    """Whether the window leaves room round the outline, and not too much."""
    tightest, loosest = (frame_outline(contour, zoom, frame, thresholds) for zoom in thresholds.framed_zooms)
    leaves_room = all(
        span.start <= tight.start and tight.stop <= span.stop for span, tight in zip(window, tightest, strict=True)
    )
    return leaves_room and bool((extent_of(window) <= extent_of(loosest)).all())
