"""The width of a wear land, square to the cutting edge: VB of ISO 8688 and ISO 3685.

Of the land's two long sides, the smoother one is the cutting edge. Where that is chipped, the width counts from where
the edge used to be. Points are (x, y), and directions are unit vectors.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np
from numpy.polynomial import Polynomial

from indzoo.geometry import trace_region
from indzoo.pipelines.wear.thresholds import DEFAULTS, WearThresholds

_MOST_CUTS = 3
_STEP = 0.5  # pixels between an outline's points
_SMOOTHING = 3  # pixels along the edge, which evens out the steps of a mask


class Width(NamedTuple):
    """A land's sizes in pixels."""

    most: float = 0.0
    mean: float = 0.0
    """Along the worn parts of the edge."""
    length: float = 0.0
    gauge: np.ndarray | None = None
    """2 x 2: the ends of the line that is `most` long, the first on the cutting edge."""


class Sides(NamedTuple):
    """A piece as seen along a direction: at each pixel of its length, how far across it starts and stops."""

    along: np.ndarray
    near: np.ndarray
    far: np.ndarray

    @property
    def slenderness(self) -> float:
        return len(self.along) / max(1.0, float(np.quantile(self.far - self.near, 0.8)))


def outlines_of(field: np.ndarray, least_peak: float = 0.0, least_area: float = 0.0) -> list[np.ndarray]:
    """Returns the sub-pixel outline of each piece where `field` is positive, if it is large and high enough."""
    count, numbers, boxes, _ = cv2.connectedComponentsWithStats((field > 0).view(np.uint8))
    outlines = []
    for number in np.flatnonzero(boxes[1:count, cv2.CC_STAT_AREA] >= least_area) + 1:
        x, y, width, height, _ = boxes[number]
        left, top = max(0, x - 1), max(0, y - 1)
        part = slice(top, y + height + 1), slice(left, x + width + 1)
        piece = np.where(numbers[part] == number, field[part], -np.abs(field[part]))
        outline = trace_region(piece) if piece.max() > least_peak else None
        if outline is not None:
            outlines.append(outline + np.array([left, top], np.float32))
    return outlines


def width_of_mask(mask: np.ndarray, direction: float | None = None) -> Width:
    """Measures the land in an HxW bool mask."""
    return width_of(outlines_of(mask - np.float32(0.5)), direction)


def width_of(
    outlines: list[np.ndarray], direction: float | None = None, thresholds: WearThresholds = DEFAULTS
) -> Width:
    """Measures a land of any number of pieces. The edge's `direction` is in degrees: 0 is right, 90 is up."""
    pieces = [_resample(outline) for outline in outlines]
    if not pieces:
        return Width()
    if direction is not None:
        given = np.array([math.cos(math.radians(direction)), -math.sin(math.radians(direction))])
        parts = [_measure_square_to(piece, given, thresholds) for piece in pieces]
    else:
        parts = [part for piece in pieces for part in _measure_piece(piece, pieces, thresholds)]
    length = sum(part.length for part in parts)
    mean = sum(part.mean * part.length for part in parts) / length
    return max(parts, key=lambda part: part.most)._replace(mean=mean, length=length)


def axis_of(points: np.ndarray) -> np.ndarray:
    """Returns the direction of the longest straight side of the points' hull."""
    hull = cv2.convexHull(points.astype(np.float32))
    corners = cv2.approxPolyDP(hull, 1.0, closed=True)[:, 0].astype(float)
    sides = np.roll(corners, -1, 0) - corners
    longest = sides[np.hypot(*sides.T).argmax()]
    return longest / np.hypot(*longest) if longest.any() else np.array([1.0, 0.0])


def sides_of(points: np.ndarray, axis: np.ndarray) -> Sides:
    along, across = points @ axis, points @ normal_to(axis)
    places = (along - along.min()).astype(int)
    near, far = np.full(places.max() + 1, np.inf), np.full(places.max() + 1, -np.inf)
    np.minimum.at(near, places, across)
    np.maximum.at(far, places, across)
    reached = np.flatnonzero(np.isfinite(near))
    return Sides(along.min() + 0.5 + reached, near[reached], far[reached])


def normal_to(axis: np.ndarray) -> np.ndarray:
    return np.array([-axis[1], axis[0]])


def _resample(outline: np.ndarray) -> np.ndarray:
    closed = np.vstack([outline, outline[:1]]).astype(float)
    run = np.concatenate([[0], np.hypot(*np.diff(closed, axis=0).T).cumsum()])
    places = np.arange(0, run[-1] + _STEP, _STEP)
    return np.column_stack([np.interp(places, run, coordinate) for coordinate in closed.T])


def _measure_piece(piece: np.ndarray, pieces: list[np.ndarray], thresholds: WearThresholds) -> list[Width]:
    """Returns the widths of a piece's parts. A short piece takes the edge's direction from the row that it lies in."""
    axis = axis_of(piece)
    if sides_of(piece, axis).slenderness >= thresholds.slender:
        return list(_measure_along_edge(piece, _MOST_CUTS, thresholds))
    by_distance = sorted(pieces, key=lambda other: np.hypot(*(other - piece.mean(0)).T).min())
    for count in range(2, len(pieces) + 1):
        row = np.concatenate(by_distance[:count])
        row_axis = axis_of(row)
        if np.ptp(row @ row_axis) >= thresholds.slender * np.ptp(row @ normal_to(row_axis)):
            return [_measure_square_to(piece, row_axis, thresholds)]
    return [_measure_square_to(piece, axis, thresholds)]


def _measure_along_edge(piece: np.ndarray, cuts: int, thresholds: WearThresholds) -> Iterator[Width]:
    """Yields the width of a slender piece, or of its parts if the edge turns too much and `cuts` are left."""
    axis = axis_of(piece)
    sides, edge = _fit_edge(piece, axis, thresholds)
    slopes = np.arctan(edge.deriv()(sides.along))
    if cuts and np.ptp(slopes) > thresholds.most_turn:
        chord = np.linspace(edge(sides.along[0]), edge(sides.along[-1]), len(slopes))
        bulge = np.abs((sides.near + sides.far) / 2 - chord)
        middle = slice(len(bulge) // 8, -len(bulge) // 8)
        before = piece @ axis < sides.along[middle][bulge[middle].argmax()]
        yield from _measure_along_edge(piece[before], cuts - 1, thresholds)
        yield from _measure_along_edge(piece[~before], cuts - 1, thresholds)
        return
    turn = float(np.median(slopes))
    yield _measure_square_to(piece, axis * math.cos(turn) + normal_to(axis) * math.sin(turn), thresholds, follow=True)


def _fit_edge(piece: np.ndarray, axis: np.ndarray, thresholds: WearThresholds) -> tuple[Sides, Polynomial]:
    """Returns the piece's sides, and the curve through the smoother one."""
    sides = sides_of(piece, axis)
    degree = 1
    if sides.slenderness >= thresholds.curved:
        degree = 2 if sides.slenderness < 4 * thresholds.curved else 3
    fits = [_fit_curve(sides.along, side, degree) for side in (sides.near, sides.far)]
    return sides, min(fits, key=lambda fit: fit[1])[0]


def _fit_curve(along: np.ndarray, side: np.ndarray, degree: int) -> tuple[Polynomial, float]:
    """Returns a curve that chips and the land's ends don't bend, and how far the side usually is from it."""
    if len(along) <= degree + 1:
        return Polynomial([side.mean()]), 0.0
    weights = np.ones(len(along))
    for _ in range(8):
        curve = Polynomial.fit(along, side, degree, w=weights)
        misses = np.abs(side - curve(along))
        weights = 1 / (1 + (misses / (2 * np.median(misses) + 0.1)) ** 2)
    return curve, float(np.quantile(misses, 0.6))


def _measure_square_to(piece: np.ndarray, axis: np.ndarray, thresholds: WearThresholds, follow: bool = False) -> Width:
    """Measures square to `axis` or, with `follow`, square to the edge at each place."""
    sides, edge = _fit_edge(piece, axis, thresholds)
    line, slope = edge(sides.along), edge.deriv()(sides.along) * follow
    is_near = np.median(np.abs(sides.near - line)) <= np.median(np.abs(sides.far - line))
    start, stop, inwards = (sides.near, sides.far, 1) if is_near else (sides.far, sides.near, -1)
    chip_depth = max(thresholds.chip_pixels, thresholds.chip_share * float((sides.far - sides.near).max()))
    chipped = (start - line) * inwards > chip_depth
    # A side that falls away towards the land's end is no chip.
    between = np.maximum.accumulate(~chipped) & np.maximum.accumulate(~chipped[::-1])[::-1]
    start = np.where(chipped & between, line, start)
    steps = np.hypot(1, slope)
    widths = (stop - start) * inwards / steps
    widths = cv2.blur(widths[None], (_SMOOTHING, 1), borderType=cv2.BORDER_REPLICATE)[0]
    at = int(widths.argmax())
    tip = axis * sides.along[at] + normal_to(axis) * stop[at]
    square = (normal_to(axis) - axis * slope[at]) / steps[at] * inwards
    gauge = np.array([tip - square * widths[at], tip])
    return Width(float(widths[at]), float(np.average(widths, weights=steps)), float(steps.sum()), gauge)
