"""Closed outlines: tracing them in a network's maps, and measuring them. Points are (x, y); pixel centres are whole."""

import math
from typing import NamedTuple

import cv2
import numpy as np
from contourpy import contour_generator


class Shape(NamedTuple):
    width: float
    length: float
    area: float
    centroid: tuple[float, float]
    direction: float


def trace_region(field: np.ndarray) -> np.ndarray | None:
    """The sub-pixel outline of the largest region where `field` is positive. The frame's border closes a cut one."""
    # Mirrored values put the outline of a cut region half a pixel out, on the frame's border itself.
    padded = -np.abs(np.pad(field, 1, mode="edge"))
    padded[1:-1, 1:-1] = field
    loops = [np.asarray(line[:-1], np.float32) - 1 for line in contour_generator(z=padded).lines(0.0)]
    return max((loop for loop in loops if len(loop) >= 3), key=cv2.contourArea, default=None)


def trace_ridge(probability: np.ndarray, rays: int = 180) -> tuple[np.ndarray, float]:
    """The strongest closed path round the middle of a map of thick, broken edges, and its mean probability."""
    weights = probability**8 + 1e-12
    rows, columns = np.indices(probability.shape)
    centre = np.array([np.average(columns, weights=weights), np.average(rows, weights=weights)])
    angles = np.linspace(0, 2 * np.pi, rays, endpoint=False)
    bearings = np.stack([np.cos(angles), np.sin(angles)], 1)
    radii = np.arange(3, max(*probability.shape, 12) * 0.75)
    points = (centre + bearings[:, None] * radii[:, None]).astype(np.float32)
    polar = cv2.remap(cv2.GaussianBlur(probability, (0, 0), 1.5), points[..., 0], points[..., 1], cv2.INTER_LINEAR)

    # Three laps of dynamic programming; the middle one has forgotten where it began and ends, and so it closes.
    jumps = 0.02 * np.subtract.outer(np.log(radii), np.log(radii)).astype(np.float32) ** 2 * (rays / 2 / np.pi) ** 2
    score, came_from = np.zeros(len(radii), np.float32), []
    for step in range(3 * rays):
        options = score - jumps
        came_from.append(options.argmax(1))
        score = options[np.arange(len(radii)), came_from[-1]] + polar[step % rays]
    path = [int(score.argmax())]
    for previous in came_from[:0:-1]:
        path.append(previous[path[-1]])
    lap = (np.arange(rays), np.array(path[::-1][rays : 2 * rays]))
    contour = points[lap]
    return (np.roll(contour, 1, 0) + contour + np.roll(contour, -1, 0)) / 3, float(polar[lap].mean())


def rescaled(contour: np.ndarray, size: tuple[int, ...], new_size: tuple[int, int]) -> np.ndarray:
    """The same outline in an image resized from `size` to `new_size`, both (height, width)."""
    return ((contour + 0.5) * np.divide(new_size, size)[::-1] - 0.5).astype(np.float32)


def fill(contour: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """The pixels whose centres lie inside the outline. OpenCV's fillPoly adds those that the line touches."""
    start, end = contour.astype(np.float64), np.roll(contour, -1, 0).astype(np.float64)
    rows = np.arange(size[0])[:, None]
    row, edge = np.nonzero((start[:, 1] <= rows) != (end[:, 1] <= rows))
    (x0, y0), (x1, y1) = start[edge].T, end[edge].T
    columns = np.ceil(x0 + (row - y0) / (y1 - y0) * (x1 - x0)).clip(0, size[1]).astype(int)
    crossings = np.zeros((size[0], size[1] + 1), np.uint8)
    np.add.at(crossings, (row, columns), 1)
    return (np.cumsum(crossings[:, :-1], 1, dtype=np.uint8) & 1).astype(bool)


def measure(contour: np.ndarray, direction: float | None = None) -> Shape:
    """Length along `direction` (degrees; 0 is right, 90 is up) and width across it; by default along the long axis."""
    middle = contour.mean(0)
    moments = cv2.moments(contour - middle)
    if direction is None:
        direction = -math.degrees(math.atan2(2 * moments["mu11"], moments["mu20"] - moments["mu02"]) / 2)
    cos, sin = math.cos(math.radians(direction)), math.sin(math.radians(direction))
    length, width = np.ptp(contour @ np.array([[cos, sin], [-sin, cos]]), axis=0)
    x, y = middle + np.array([moments["m10"], moments["m01"]]) / (moments["m00"] or 1)
    return Shape(float(width), float(length), moments["m00"], (float(x), float(y)), direction)
