"""Random fields and soft shapes that the simulators share."""

import cv2
import numpy as np
from numpy.random import Generator


def grid(height: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """x as a row and y as a column, in float32; they broadcast to the image."""
    return np.arange(width, dtype=np.float32)[None], np.arange(height, dtype=np.float32)[:, None]


def turned(x: np.ndarray, y: np.ndarray, angle: float) -> tuple[np.ndarray, np.ndarray]:
    """Coordinates along and across the direction `angle`, in radians."""
    cos, sin = float(np.cos(angle)), float(np.sin(angle))
    return x * cos + y * sin, y * cos - x * sin


def clouds(rng: Generator, height: int, width: int, grain: float, stretch: float = 1.0) -> np.ndarray:
    """Smooth noise of about unit spread, with features `grain` pixels high and `stretch` times as wide."""
    rows, columns = int(height / grain) + 2, int(width / (grain * stretch)) + 2
    coarse = rng.standard_normal((min(rows, height), min(columns, width)), dtype=np.float32)
    return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)


def wander(rng: Generator, at: np.ndarray, grain: float) -> np.ndarray:
    """Smooth noise of about unit spread along one coordinate, with features `grain` long."""
    steps = (at - at.min()) * (8 / grain)
    curve = clouds(rng, 1, int(steps.max()) + 10, 8)[0]
    below = steps.astype(np.int32)
    return curve[below] + (steps - below).astype(np.float32) * np.diff(curve)[below]


def inside(distance: np.ndarray, softness: float = 1.0) -> np.ndarray:
    """1 where `distance` is positive and 0 where it is negative, with a ramp `softness` pixels wide between."""
    return np.clip(distance / softness + 0.5, 0, 1)


def blend(ground: np.ndarray, paint: np.ndarray | float, cover: np.ndarray) -> np.ndarray:
    return ground + (paint - ground) * cover
