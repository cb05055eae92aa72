"""Closed outlines: tracing them in a network's maps, and measuring them. Points are (x, y); pixel centres are whole."""

import math
from typing import NamedTuple

import cv2
import numpy as np
from contourpy import contour_generator
from numpy.lib.stride_tricks import sliding_window_view

FAR = 16.0  # signed distances are cut off at this many pixels
_OVERLAP_CELLS = 256
_LONGEST_JUMP = 31  # in pixels of radius, from one ray to the next


class OutlineSizes(NamedTuple):
    width: float
    length: float
    area: float
    centroid: tuple[float, float]
    direction: float


def trace_region(field: np.ndarray) -> np.ndarray | None:
    """Returns the sub-pixel outline of the largest region where `field` is positive. The border closes a cut one."""
    # Mirrored values put the outline of a cut region half a pixel out, on the frame's border itself.
    padded = -np.abs(np.pad(field, 1, mode="edge"))
    padded[1:-1, 1:-1] = field
    loops = [np.asarray(line[:-1], np.float32) - 1 for line in contour_generator(z=padded).lines(0.0)]
    return max((loop for loop in loops if len(loop) >= 3), key=cv2.contourArea, default=None)


def trace_ridge(probability: np.ndarray, rays: int = 180) -> tuple[np.ndarray, float]:
    """Returns the strongest closed path round the middle of a map of thick edges, and its weak parts' strength."""
    weights = probability**8 + 1e-12
    rows, columns = np.indices(probability.shape)
    centre = np.array([np.average(columns, weights=weights), np.average(rows, weights=weights)])
    angles = np.linspace(0, 2 * np.pi, rays, endpoint=False)
    bearings = np.stack([np.cos(angles), np.sin(angles)], 1)
    radii = np.arange(3, max(*probability.shape, 12) * 0.75)
    points = (centre + bearings[:, None] * radii[:, None]).astype(np.float32)
    polar = cv2.remap(cv2.GaussianBlur(probability, (0, 0), 1.5), points[..., 0], points[..., 1], cv2.INTER_LINEAR)

    # Three laps of dynamic programming; the middle one has forgotten where it began and ends, and so it closes.
    steps = np.arange(-_LONGEST_JUMP, _LONGEST_JUMP + 1)
    jumps = (0.02 * (np.log((radii + steps[:, None]).clip(1) / radii) * rays / 2 / np.pi) ** 2).astype(np.float32)
    padded = np.full((3 * rays + 1, len(radii) + len(steps) - 1), -np.inf, np.float32)
    scores, before_jump = padded[:, _LONGEST_JUMP:-_LONGEST_JUMP], sliding_window_view(padded, len(radii), 1)
    scores[0] = 0
    for ray in range(3 * rays):
        scores[ray + 1] = (before_jump[ray] - jumps).max(0) + polar[ray % rays]
    path = [scores[-1].argmax()]
    for earlier in reversed(before_jump[1:-1]):
        radius = path[-1]
        path.append(radius + steps[(earlier[:, radius] - jumps[:, radius]).argmax()])
    path.reverse()
    lap = (np.arange(rays), np.array(path[rays : 2 * rays]))
    contour = points[lap]
    strength = float(min(polar[lap].mean(), np.percentile(polar[lap], 10)))
    return (np.roll(contour, 1, 0) + contour + np.roll(contour, -1, 0)) / 3, strength


def rescale_outline(contour: np.ndarray, size: tuple[int, ...], new_size: tuple[int, int]) -> np.ndarray:
    """Returns the same outline in an image resized from `size` to `new_size`, both (height, width)."""
    return ((contour + 0.5) * np.divide(new_size, size)[::-1] - 0.5).astype(np.float32)


def fill(contour: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Marks the pixels whose centres lie inside the outline. OpenCV's fillPoly adds those that the line touches."""
    start, end = contour.astype(np.float64), np.roll(contour, -1, 0).astype(np.float64)
    rows = np.arange(size[0])[:, None]
    row, edge = np.nonzero((start[:, 1] <= rows) != (end[:, 1] <= rows))
    (x0, y0), (x1, y1) = start[edge].T, end[edge].T
    columns = np.ceil(x0 + (row - y0) / (y1 - y0) * (x1 - x0)).clip(0, size[1]).astype(int)
    mask, order = np.zeros(size, bool), np.lexsort((columns, row))
    # Along a row, the outline is crossed inwards and outwards in turn.
    for y, (first, last) in zip(row[order][::2].tolist(), columns[order].reshape(-1, 2).tolist(), strict=True):
        mask[y, first:last] = True
    return mask


def mask_iou(first: np.ndarray, second: np.ndarray, if_empty: float = 1.0) -> float:
    """Returns the intersection over union of two masks of one size."""
    union = np.count_nonzero(first | second)
    return float(np.count_nonzero(first & second) / union) if union else if_empty


def outline_iou(first: np.ndarray | None, second: np.ndarray | None) -> float:
    """Returns the IoU of two outlines, to about 0.01; 0 if either is missing."""
    if first is None or second is None:
        return 0.0
    points = np.concatenate([first, second])
    corner, cell = points.min(0), np.ptp(points, axis=0).clip(1e-3) / _OVERLAP_CELLS
    one, other = np.zeros((2, _OVERLAP_CELLS + 1, _OVERLAP_CELLS + 1), np.uint8)
    for mask, outline in ((one, first), (other, second)):
        cv2.fillPoly(mask, [np.rint((outline - corner) / cell).astype(np.int32)], 1)
    return mask_iou(one, other)


def measure_outline(contour: np.ndarray, direction: float | None = None) -> OutlineSizes:
    """Measures the length along `direction` and the width across it; by default along the long axis.

    The direction is in degrees: 0 is right, 90 is up.
    """
    middle = contour.mean(0)
    moments = cv2.moments(contour - middle)
    if direction is None:
        direction = -math.degrees(math.atan2(2 * moments["mu11"], moments["mu20"] - moments["mu02"]) / 2)
    cos, sin = math.cos(math.radians(direction)), math.sin(math.radians(direction))
    length, width = np.ptp(contour @ np.array([[cos, sin], [-sin, cos]]), axis=0)
    x, y = middle + np.array([moments["m10"], moments["m01"]]) / (moments["m00"] or 1)
    return OutlineSizes(float(width), float(length), moments["m00"], (float(x), float(y)), direction)


def signed_distance(cover: np.ndarray) -> np.ndarray:
    """Returns each pixel's distance to the outline, positive inside and cut off at FAR.

    `cover` is the share of each pixel that lies inside.
    """
    mask = (cover > 0.5).astype(np.uint8)
    within, without = cv2.distanceTransform(mask, cv2.DIST_L2, 5), cv2.distanceTransform(1 - mask, cv2.DIST_L2, 5)
    distance = np.where(mask, within - 0.5, 0.5 - without).clip(-FAR, FAR)
    return np.where(np.abs(distance) < 1, cover - 0.5, distance)
