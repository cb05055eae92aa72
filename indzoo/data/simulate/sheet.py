"""Coated aluminium sheet, plain or with one of the paper's four defects."""

import cv2
import numpy as np
from numpy.random import Generator

from indzoo.data.simulate.fields import blend, clouds, grid, inside, turned, wander
from indzoo.images import to_bytes

DEFECTS = ("dent", "exposed_base", "powder_bump", "scratch")


def draw_plain(rng: Generator, height: int, width: int, level: float | None = None) -> np.ndarray:
    """Float32 sheet with uneven light, rolling marks and grain, from none to clearly visible."""
    along, across = turned(*grid(height, width), rng.choice([0, np.pi / 2]))
    sheet = (rng.uniform(0.3, 0.7) if level is None else level) + np.zeros((height, width), np.float32)
    sheet += clouds(rng, height, width, 200) * rng.uniform(0, 0.03)
    marks = wander(rng, across, rng.uniform(1.5, 12)) * (1 + 0.3 * wander(rng, along, 60))
    sheet += marks * rng.uniform(0, 0.1) ** 2
    return sheet + clouds(rng, height, width, rng.uniform(1, 2.5)) * rng.uniform(0, 0.14) ** 2


def draw_sheet(rng: Generator, defect: str | None, size: int = 128) -> np.ndarray:
    """An 8-bit grey picture. `defect` is one of DEFECTS, or None for good sheet."""
    sheet = draw_plain(rng, size, size)
    x, y = grid(size, size)
    x, y = x - size * rng.uniform(0.25, 0.75), y - size * rng.uniform(0.25, 0.75)
    along, across = turned(x, y, rng.uniform(0, np.pi))
    if defect == "scratch":
        for offset in np.cumsum(rng.uniform(2, 9, rng.integers(1, 4))):
            line = across - offset + along**2 * rng.uniform(-0.002, 0.002)
            fade = inside(size * rng.uniform(0.25, 0.5) - np.abs(along), 15) * (1 + 0.25 * wander(rng, along, 6))
            sheet += fade * rng.uniform(0.15, 0.3) * (np.exp(-(line**2)) - 0.5 * np.exp(-((line - 1.8) ** 2)))
    elif defect == "exposed_base":
        radius = np.hypot(along / rng.uniform(1, 2.2), across) + 2.5 * clouds(rng, size, size, 7)
        metal = sheet + rng.uniform(0.18, 0.3) + 0.05 * clouds(rng, size, size, 1.5, 3)
        sheet = blend(sheet, metal, inside(size * rng.uniform(0.07, 0.15) - radius))
    elif defect == "dent":
        hollow = np.exp(-((along / rng.uniform(1, 1.6)) ** 2 + across**2) / (size * rng.uniform(0.07, 0.14)) ** 2)
        slope = np.gradient(hollow, axis=0)
        sheet += rng.uniform(0.12, 0.25) * (slope / slope.max() - 0.4 * hollow)
    elif defect == "powder_bump":
        for dx, dy in rng.normal(0, size * 0.1, (rng.integers(3, 9), 2)):
            slope = np.gradient(np.exp(-((x - dx) ** 2 + (y - dy) ** 2) / rng.uniform(1.8, 3.5) ** 2), axis=0)
            sheet -= rng.uniform(0.15, 0.3) * slope / max(slope.max(), 0.1)
    elif defect is not None:
        raise ValueError(f"defect must be None or one of {DEFECTS}, not {defect!r}.")
    return to_bytes(cv2.GaussianBlur(sheet.astype(np.float32), (0, 0), 0.5))


def draw_clutter(rng: Generator, size: int) -> np.ndarray:
    """Float32 heaps of shaded shapes, more or less in focus. They have the statistics of everyday photographs."""
    image = np.full((size, size), rng.random(), np.float32)
    for radius in np.sort(size * 0.7 * rng.random(int(2 ** rng.uniform(1, 7))) ** 3 + 2)[::-1]:
        corners = rng.uniform(0, size, 2) + radius * rng.uniform(-1, 1, (rng.integers(3, 12), 2))
        cv2.fillConvexPoly(image, cv2.convexHull(corners.astype(np.int32)), rng.random())
    image += sum(clouds(rng, size, size, grain) * rng.uniform(0, 0.02) * grain**0.5 for grain in (2, 8, 40))
    return cv2.GaussianBlur(0.5 + (image - 0.5) * rng.uniform(0.3, 1), (0, 0), 2 ** rng.uniform(-1, 1.7)).clip(0, 1)
