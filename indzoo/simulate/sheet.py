"""Coated aluminium sheet, plain or with one of the paper's four defects."""

import math

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from indzoo.images import to_bytes
from indzoo.simulate.canvas import Canvas, bell, inside, turned

DEFECTS = ("dent", "exposed_base", "powder_bump", "scratch")


def draw_plain(rng: Generator, height: int, width: int, level: float | None = None) -> np.ndarray:
    """Draws float32 sheet with uneven light, rolling marks and grain, from none to clearly visible."""
    return _plain(Canvas.single(rng, height, width), level)[0, 0].numpy()


def _plain(c: Canvas, level: float | None = None) -> Tensor:
    along, across = (c.x, c.y) if c.chance(0.5) else (c.y, c.x)
    sheet = (c.uniform(0.3, 0.7) if level is None else level) + c.mottle(200) * c.uniform(0, 0.03)
    marks = c.wander(across / c.uniform(1.5, 12)) * (1 + 0.3 * c.wander(along / 60))
    return sheet + marks * c.uniform(0, 0.1) ** 2 + c.mottle(float(c.uniform(1, 2.5))) * c.uniform(0, 0.14) ** 2


def draw_sheet(rng: Generator, defect: str | None, size: int = 128) -> np.ndarray:
    """Draws an 8-bit grey picture. `defect` is one of DEFECTS, or None for good sheet."""
    c = Canvas.single(rng, size, size)
    sheet = _plain(c)
    x, y = c.x - size * c.uniform(-0.25, 0.25), c.y - size * c.uniform(-0.25, 0.25)
    along, across = turned(x, y, c.uniform(0, math.pi))
    if defect == "scratch":
        for offset in np.cumsum(rng.uniform(2, 9, rng.integers(1, 4))).tolist():
            line = across - offset + along**2 * c.uniform(-0.002, 0.002)
            fade = inside(size * c.uniform(0.25, 0.5) - along.abs(), 15) * (1 + 0.25 * c.wander(along / 6))
            sheet = sheet + fade * c.uniform(0.15, 0.3) * (bell(line) - 0.5 * bell(line - 1.8))
    elif defect == "exposed_base":
        radius = (along / c.uniform(1, 2.2)).hypot(across) + 2.5 * c.mottle(7)
        metal = c.uniform(0.18, 0.3) + 0.05 * c.mottle(1.5, stretch=3)
        sheet = sheet + metal * inside(size * c.uniform(0.07, 0.15) - radius)
    elif defect == "dent":
        radius = size * c.uniform(0.07, 0.14)
        hollow = bell(along / c.uniform(1, 1.6) / radius, across / radius)
        sheet = sheet + c.uniform(0.12, 0.25) * (_lit_from_above(hollow, 0) - 0.4 * hollow)
    elif defect == "powder_bump":
        for dx, dy in rng.normal(0, size * 0.1, (rng.integers(3, 9), 2)).tolist():
            radius = c.uniform(1.8, 3.5)
            sheet = sheet - c.uniform(0.15, 0.3) * _lit_from_above(bell((x - dx) / radius, (y - dy) / radius), 0.1)
    elif defect is not None:
        raise ValueError(f"defect must be None or one of {DEFECTS}, not {defect!r}.")
    return to_bytes(cv2.GaussianBlur(sheet[0, 0].numpy(), (0, 0), 0.5))


def _lit_from_above(relief: Tensor, least_slope: float) -> Tensor:
    [slope] = torch.gradient(relief, dim=2)
    return slope / slope.max().clamp_min(least_slope)


def draw_clutter(rng: Generator, size: int) -> np.ndarray:
    """Draws float32 heaps of shaded shapes, more or less in focus, with the statistics of everyday photographs."""
    image = np.full((size, size), rng.random(), np.float32)
    for radius in np.sort(size * 0.7 * rng.random(int(2 ** rng.uniform(1, 7))) ** 3 + 2)[::-1]:
        corners = rng.uniform(0, size, 2) + radius * rng.uniform(-1, 1, (rng.integers(3, 12), 2))
        cv2.fillConvexPoly(image, cv2.convexHull(corners.astype(np.int32)), rng.random())
    c = Canvas.single(rng, size, size)
    for grain in (2, 8, 40):
        image += (c.mottle(grain) * c.uniform(0, 0.02) * grain**0.5)[0, 0].numpy()
    return cv2.GaussianBlur(0.5 + (image - 0.5) * rng.uniform(0.3, 1), (0, 0), 2 ** rng.uniform(-1, 1.7)).clip(0, 1)
