"""One square picture and its randomness. Unlike a batch on a `Canvas`, it pays only for the parts that it has."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

type Field = np.ndarray


class Scene(NamedTuple):
    light: Field
    """What reaches the lens; 1 is the sensor's white."""
    level: Field
    """A field that is positive in the pool, and smooth across its outline."""
    exposed: bool = False
    """Whether the camera's exposure and noise are in the picture already, or its exposure decides the outline."""


class NumpyCanvas:
    """One picture's coordinates and random draws. Lengths are shares of the side, from the picture's middle."""

    def __init__(self, rng: Generator, size: int, photos: Sequence[Field] = ()) -> None:
        self.rng, self.size, self.photos = rng, size, photos
        steps = (np.arange(size, dtype=np.float32) + 0.5) / size - 0.5
        self.x, self.y = np.meshgrid(steps, steps)

    def uniform(self, low: float = 0.0, high: float = 1.0) -> float:
        return low + (high - low) * self.rng.random()

    def scale(self, low: float, high: float) -> float:
        """Draws a value that is uniform in its logarithm."""
        return math.exp(self.uniform(math.log(low), math.log(high)))

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def count(self, low: int, high: int) -> int:
        return int(self.rng.integers(low, high + 1))

    def grain(self, rows: int, columns: int) -> Field:
        return self.rng.standard_normal((rows, columns), dtype=np.float32)

    def clouds(self, features: float) -> Field:
        """Draws smooth noise of about unit spread, with this many features across the picture."""
        side = min(int(features) + 1, self.size)
        return cv2.resize(self.grain(side, side), (self.size, self.size), interpolation=cv2.INTER_CUBIC)

    def texture(self, u: Field, v: Field) -> Field:
        """Draws smooth noise of about unit spread at any coordinates, with features one unit in size."""
        table = cv2.resize(self.grain(64, 64), (256, 256), interpolation=cv2.INTER_CUBIC)
        return cv2.remap(table, u * 4 + 128, v * 4 + 128, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)

    def wander(self, u: Field) -> Field:
        """Draws noise like `texture`'s, along one coordinate."""
        return self.texture(u, np.zeros_like(u))

    def photo(self) -> Field:
        """Returns a random part of one of the real pictures."""
        photo = self.photos[int(self.rng.integers(len(self.photos)))]
        height, width = (max(1, round(side * self.uniform(0.3, 1))) for side in photo.shape)
        top, left = self.count(0, photo.shape[0] - height), self.count(0, photo.shape[1] - width)
        return resize(photo[top : top + height, left : left + width].astype(np.float32) / 255, self.size)


def resize(field: Field, side: int) -> Field:
    return cv2.resize(
        field, (side, side), interpolation=cv2.INTER_AREA if side < min(field.shape) else cv2.INTER_LINEAR
    )


def turned(x: Field, y: Field, angle: float) -> tuple[Field, Field]:
    """Returns the coordinates along and across the direction `angle`, in radians."""
    return x * math.cos(angle) + y * math.sin(angle), y * math.cos(angle) - x * math.sin(angle)


def ramp(distance: Field, softness: float = 1.0) -> Field:
    """Returns 1 where `distance` is positive and 0 where it is negative, with a slope `softness` wide between."""
    return np.clip(distance / softness + 0.5, 0, 1)


def hump(first: Field, second: Field | float = 0.0) -> Field:
    """Returns exp(-r²), cut off where it would underflow into slow denormal numbers."""
    return np.exp(-np.minimum(first * first + second * second, 20))


def radius(x: Field, y: Field) -> Field:
    return np.sqrt(x * x + y * y)


def mix(ground: Field, paint: Field | float, cover: Field | float) -> Field:
    return ground + (paint - ground) * cover


def blur(field: Field, sigma: float) -> Field:
    return cv2.GaussianBlur(field, (0, 0), sigma)
