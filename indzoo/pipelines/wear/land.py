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

_SLENDER = 3.0  # length over width, from which a piece shows the edge's direction by itself
_CURVED = 4.0  # and from which it shows the edge's curve
_MOST_TURN = math.radians(25)  # an edge that turns by more, as round a nose radius, is measured in parts
_MOST_CUTS = 3
_CHIP_PIXELS, _CHIP_SHARE = 2.0, 0.12  # how deep a gap in the edge must be to count as a chip, and of the width
_STEP = 0.5  # pixels between an outline's points
_SMOOTHING = 3  # pixels along the edge, which evens out the steps of a mask


class Width(NamedTuple):
    """In pixels."""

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
    """The sub-pixel outline of each piece where `field` is positive, if it is large enough and reaches the peak."""
    count, numbers, boxes, _ = cv2.connectedComponentsWithStats((field > 0).view(np.uint8))
    outlines = []
    for number in np.flatnonzero(boxes[1:count, cv2.CC_STAT_AREA] >= least_area) + 1:
        x, y, width, height, _ = boxes[number]
        left, top = max(0, x - 1), max(0, y - 1)
        part = slice(top, y + height + 1), slice(left, x + width + 1)
        own = np.where(numbers[part] == number, field[part], -np.abs(field[part]))
        if own.max() > least_peak and (outline := trace_region(own)) is not None:
            outlines.append(outline + np.array([left, top], np.float32))
    return outlines


def width_of_mask(mask: np.ndarray, direction: float | None = None) -> Width:
    """Of HxW bool."""
    return width_of(outlines_of(mask - np.float32(0.5)), direction)


def width_of(outlines: list[np.ndarray], direction: float | None = None) -> Width:
    """Of a land in any number of pieces. The edge's `direction` in degrees (0 is right, 90 is up) may be given."""
    pieces = [_dense(outline) for outline in outlines]
    if not pieces:
        return Width()
    if direction is not None:
        given = np.array([math.cos(math.radians(direction)), -math.sin(math.radians(direction))])
        parts = [_square_to(piece, given) for piece in pieces]
    else:
        parts = [part for piece in pieces for part in _parts(piece, pieces)]
    length = sum(part.length for part in parts)
    mean = sum(part.mean * part.length for part in parts) / length
    return max(parts, key=lambda part: part.most)._replace(mean=mean, length=length)


def axis_of(points: np.ndarray) -> np.ndarray:
    """The direction of the longest straight side of the hull round them."""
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


def _dense(outline: np.ndarray) -> np.ndarray:
    closed = np.vstack([outline, outline[:1]]).astype(float)
    run = np.concatenate([[0], np.hypot(*np.diff(closed, axis=0).T).cumsum()])
    places = np.arange(0, run[-1] + _STEP, _STEP)
    return np.column_stack([np.interp(places, run, coordinate) for coordinate in closed.T])


def _parts(piece: np.ndarray, pieces: list[np.ndarray]) -> list[Width]:
    """A short piece takes the edge's direction from a slender one beside it, or from the row that all of them form."""
    axis = axis_of(piece)
    if sides_of(piece, axis).slenderness >= _SLENDER:
        return list(_along_the_edge(piece, _MOST_CUTS))
    by_distance = sorted(pieces, key=lambda other: np.hypot(*(other - piece.mean(0)).T).min())
    for count in range(2, len(pieces) + 1):
        row = np.concatenate(by_distance[:count])
        row_axis = axis_of(row)
        if np.ptp(row @ row_axis) >= _SLENDER * np.ptp(row @ normal_to(row_axis)):
            return [_square_to(piece, row_axis)]
    return [_square_to(piece, axis)]


def _along_the_edge(piece: np.ndarray, cuts: int) -> Iterator[Width]:
    axis = axis_of(piece)
    sides, edge = _edge_of(piece, axis)
    slopes = np.arctan(edge.deriv()(sides.along))
    if cuts and np.ptp(slopes) > _MOST_TURN:
        chord = np.linspace(edge(sides.along[0]), edge(sides.along[-1]), len(slopes))
        bulge = np.abs((sides.near + sides.far) / 2 - chord)
        middle = slice(len(bulge) // 8, -len(bulge) // 8)
        before = piece @ axis < sides.along[middle][bulge[middle].argmax()]
        yield from _along_the_edge(piece[before], cuts - 1)
        yield from _along_the_edge(piece[~before], cuts - 1)
        return
    turn = float(np.median(slopes))
    yield _square_to(piece, axis * math.cos(turn) + normal_to(axis) * math.sin(turn), follow=True)


def _edge_of(piece: np.ndarray, axis: np.ndarray) -> tuple[Sides, Polynomial]:
    """The curve through the smoother side."""
    sides = sides_of(piece, axis)
    degree = 1 if sides.slenderness < _CURVED else 2 if sides.slenderness < 4 * _CURVED else 3
    fits = [_fitted(sides.along, side, degree) for side in (sides.near, sides.far)]
    return sides, min(fits, key=lambda fit: fit[1])[0]


def _fitted(along: np.ndarray, side: np.ndarray, degree: int) -> tuple[Polynomial, float]:
    """A curve that chips and the land's ends don't bend, and how far the side usually is from it."""
    if len(along) <= degree + 1:
        return Polynomial([side.mean()]), 0.0
    weights = np.ones(len(along))
    for _ in range(8):
        curve = Polynomial.fit(along, side, degree, w=weights)
        misses = np.abs(side - curve(along))
        weights = 1 / (1 + (misses / (2 * np.median(misses) + 0.1)) ** 2)
    return curve, float(np.quantile(misses, 0.6))


def _square_to(piece: np.ndarray, axis: np.ndarray, follow: bool = False) -> Width:
    """Square to `axis` or, to `follow` the edge, to that where it leans from it."""
    sides, edge = _edge_of(piece, axis)
    line, slope = edge(sides.along), edge.deriv()(sides.along) * follow
    is_near = np.median(np.abs(sides.near - line)) <= np.median(np.abs(sides.far - line))
    start, stop, inwards = (sides.near, sides.far, 1) if is_near else (sides.far, sides.near, -1)
    chipped = (start - line) * inwards > max(_CHIP_PIXELS, _CHIP_SHARE * float((sides.far - sides.near).max()))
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
