"""Framing a pool's outline in a window of the frame. Points and extents are (x, y)."""

import numpy as np

from indzoo.camera import Frame, Slices
from indzoo.pipelines.pool.thresholds import PoolThresholds


def corner_of(window: Slices) -> np.ndarray:
    rows, columns = window
    return np.array([columns.start, rows.start])


def extent_of(window: Slices) -> np.ndarray:
    rows, columns = window
    return np.array([columns.stop, rows.stop]) - corner_of(window)


def frame_outline(contour: np.ndarray, zoom: float, frame: Frame, thresholds: PoolThresholds) -> Slices:
    """Returns a window `zoom` times the outline's size, moved and cut to lie within the frame."""
    lowest, highest = contour.min(0) + 0.5, contour.max(0) + 0.5
    room = np.array(frame.size[::-1])
    extent = highest - lowest
    extent = np.maximum(extent, extent.max() / thresholds.most_aspect) * zoom
    extent = np.minimum(np.maximum(np.rint(extent), thresholds.least_window), room).astype(int)
    left, top = np.rint((lowest + highest - extent) / 2).clip(0, room - extent).astype(int).tolist()
    width, height = extent.tolist()
    return slice(top, top + height), slice(left, left + width)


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
