"""Mapping a slanted picture to true millimetres on the plate, by the four corners of a known rectangle."""

import math
from typing import Any

import cv2
import numpy as np

from indzoo.errors import InputError

_STRAIGHTEST_CORNER = math.sin(math.radians(2))  # nearer to a straight line, a pixel's error spoils every size


class Perspective:
    """Maps a picture's pixels to millimetres on a flat plate.

    `corners` go round the rectangle in the picture. `sides` are the millimetres from the first to the second,
    and from the second to the third. On the plate, the first corner is (0, 0) and x runs towards the second.
    """

    def __init__(self, corners: Any, sides: Any) -> None:
        points, lengths = _as_finite_array(corners), _as_finite_array(sides)
        if points.shape not in ((8,), (4, 2)):
            raise InputError(f"rectangle must be four corners (x, y) in pixels, not {corners!r}.")
        if lengths.shape != (2,) or lengths.min() <= 0:
            raise InputError(f"rectangle_mm must be the rectangle's two sides in millimetres, not {sides!r}.")
        points = points.reshape(4, 2)
        edges = np.roll(points, -1, 0) - points
        edges /= np.linalg.norm(edges, axis=1, keepdims=True).clip(1e-9)
        following = np.roll(edges, -1, 0)
        turns = edges[:, 0] * following[:, 1] - edges[:, 1] * following[:, 0]
        if not ((turns > _STRAIGHTEST_CORNER).all() or (turns < -_STRAIGHTEST_CORNER).all()):
            raise InputError(
                f"rectangle {corners!r} crosses itself or is flat. Give its corners in order, going round."
            )
        on_plate = np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * lengths
        matrix = cv2.getPerspectiveTransform(points.astype(np.float32), on_plate.astype(np.float32))
        plate_side = np.sign(matrix[2] @ [*points[0], 1])
        self.matrix = matrix * plate_side  # so that the plate's side of the horizon is positive

    def shows(self, points: np.ndarray) -> bool:
        """Says whether these pixels all lie on the plate's side of the horizon."""
        return bool((points @ self.matrix[2, :2] + self.matrix[2, 2] > 0).all())

    def on_plate(self, points: np.ndarray) -> np.ndarray:
        return _map_points(points, self.matrix).astype(np.float32)

    def direction_on_plate(self, degrees: float, pixel: np.ndarray) -> float:
        """Returns the direction on the plate that looks like `degrees` at this pixel."""
        return _map_direction(degrees, pixel, self.matrix)

    def direction_in_picture(self, degrees: float, pixel: np.ndarray) -> float:
        return _map_direction(degrees, _map_points(pixel, self.matrix)[0], np.linalg.inv(self.matrix))


def _as_finite_array(values: Any) -> np.ndarray:
    """Returns the values as an array, which is empty unless all are finite numbers."""
    try:
        numbers = np.array(values, float)
    except TypeError, ValueError:
        return np.empty(0)
    return numbers if np.isfinite(numbers).all() else np.empty(0)


def _map_points(points: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    return cv2.perspectiveTransform(points.astype(float).reshape(1, -1, 2), matrix)[0]


def _map_direction(degrees: float, point: np.ndarray, matrix: np.ndarray) -> float:
    step = 1e-3 * np.array([math.cos(math.radians(degrees)), -math.sin(math.radians(degrees))])
    start, end = _map_points(np.array([point, point + step]), matrix)
    return math.degrees(math.atan2(start[1] - end[1], end[0] - start[0]))
