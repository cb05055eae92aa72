"""Worn end mills, seen from the side under a microscope."""

import cv2
import numpy as np
from numpy.random import Generator

from indzoo.data.simulate.fields import blend, clouds, grid, inside, turned, wander
from indzoo.images import to_bytes


def draw_tool(rng: Generator, size: int = 384) -> np.ndarray:
    """An 8-bit grey picture of a fluted tip with grinding marks, a wear land, chips and built-up metal."""
    x, y = grid(size, size)
    along, across = turned(x - size / 2, y - size / 2, rng.uniform(0, 2 * np.pi))
    radius, tip = size * rng.uniform(0.22, 0.42), size * rng.uniform(0.15, 0.4)

    # Helical flutes: `turn` runs from 0 at one cutting edge to 1 at the next.
    around = np.arcsin(np.clip(across / radius, -1, 1))
    flutes = rng.choice([2, 3, 4])
    helix = around + along * np.tan(np.radians(rng.uniform(25, 45))) / radius
    pitch = 2 * np.pi * radius / flutes
    ragged = clouds(rng, size, size, 5) * rng.uniform(0.3, 1.2)
    turn = (helix * radius / pitch + rng.random() + ragged / pitch) % 1
    behind_edge = turn * pitch

    marks = wander(rng, turned(along, across, rng.uniform(0.3, 1.3))[0], rng.uniform(1.5, 4))
    flank = rng.uniform(0.3, 0.55) + marks * (1 + 0.4 * clouds(rng, size, size, 14)) * rng.uniform(0.03, 0.08)
    groove = 0.1 + rng.uniform(0.1, 0.35) * np.sin(np.pi * turn) ** 6 + 0.03 * wander(rng, behind_edge, 3)
    tool = blend(groove, flank, inside(pitch * rng.uniform(0.3, 0.5) - behind_edge))

    land = size * rng.uniform(0.01, 0.06) * (1 + 0.3 * wander(rng, along, 12)) * np.exp((along - tip) / size * 2)
    scored = rng.uniform(0.7, 0.95) + 0.1 * wander(rng, along, 2) + 0.05 * clouds(rng, size, size, 2)
    tool = blend(tool, scored, inside(land - np.minimum(behind_edge, 2 * (tip - along))))
    tool = blend(tool * inside(behind_edge - 0.5), 0.9, inside(clouds(rng, size, size, 6) - 2.6, 0.3))
    tool = tool * (0.55 + 0.45 * np.cos(around - rng.uniform(-0.4, 0.4)))

    chips = np.maximum(wander(rng, across, 14) - 0.6, 0) * rng.uniform(0, 10) + ragged
    outline = np.minimum(radius - np.abs(across), tip - along - chips)
    backdrop = rng.choice([0.08, 0.5, 0.8]) + 0.04 * clouds(rng, size, size, size / 2)
    image = blend(backdrop, tool, inside(outline)).astype(np.float32)
    return to_bytes(cv2.GaussianBlur(image, (0, 0), rng.uniform(0.5, 0.9)))
