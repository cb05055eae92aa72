"""Worn end mills, seen from the side under a microscope."""

import math

import numpy as np
import torch
from numpy.random import Generator

from indzoo.images import to_bytes
from indzoo.simulate.canvas import Canvas, inside, turned


def draw_tool(rng: Generator, size: int = 384) -> np.ndarray:
    """Draws a fluted tip in 8-bit grey, with grinding marks, a wear land, chips and built-up metal."""
    c = Canvas.single(rng, size, size)
    along, across = turned(c.x, c.y, c.uniform(0, 2 * math.pi))
    radius, tip = size * c.uniform(0.22, 0.42), size * c.uniform(0.15, 0.4)

    # Helical flutes: `turn` runs from 0 at one cutting edge to 1 at the next.
    around = (across / radius).clamp(-1, 1).asin()
    helix = around + along * c.uniform(25, 45).deg2rad().tan() / radius
    pitch = 2 * math.pi * radius / c.uniform(2, 5).floor()
    ragged = c.mottle(5) * c.uniform(0.3, 1.2)
    turn = (helix * radius / pitch + c.uniform() + ragged / pitch) % 1
    behind_edge = turn * pitch

    marks = c.wander(turned(along, across, c.uniform(0.3, 1.3))[0] / c.uniform(1.5, 4))
    flank = c.uniform(0.3, 0.55) + marks * (1 + 0.4 * c.mottle(14)) * c.uniform(0.03, 0.08)
    groove = 0.1 + c.uniform(0.1, 0.35) * (math.pi * turn).sin() ** 6 + 0.03 * c.wander(behind_edge / 3)
    tool = groove.lerp(flank, inside(pitch * c.uniform(0.3, 0.5) - behind_edge))

    land = size * c.uniform(0.01, 0.06) * (1 + 0.3 * c.wander(along / 12)) * ((along - tip) / size * 2).exp()
    scored = c.uniform(0.7, 0.95) + 0.1 * c.wander(along / 2) + 0.05 * c.mottle(2)
    tool = tool.lerp(scored, inside(land - behind_edge.minimum(2 * (tip - along))))
    tool = (tool * inside(behind_edge - 0.5)).lerp(torch.tensor(0.9), inside(c.mottle(6) - 2.6, 0.3))
    tool = tool * (0.55 + 0.45 * (around - c.uniform(-0.4, 0.4)).cos())

    chips = (c.wander(across / 14) - 0.6).clamp_min(0) * c.uniform(0, 10) + ragged
    outline = (radius - across.abs()).minimum(tip - along - chips)
    backdrop = float(rng.choice([0.08, 0.5, 0.8])) + 0.04 * c.clouds(4)
    return to_bytes(c.blurred(backdrop.lerp(tool, inside(outline)), c.uniform(0.5, 0.9))[0, 0].numpy())


def draw_glints(rng: Generator, size: int = 384) -> np.ndarray:
    """Draws rough metal under a hard light in 8-bit grey: facets that glitter, clip and fall out of focus."""
    c = Canvas.single(rng, size, size)
    picture = c.uniform(0.05, 0.3) * (1 + 0.25 * c.clouds(3))
    for _ in range(4):
        along, across = turned(c.x, c.y, c.uniform(0, math.pi))
        grain, stretch = c.scale(1.2, 4), c.scale(1, 4) ** c.chance(0.6)
        # Light from many small facets adds up as waves do, which gives a few very bright points.
        waves = [c.texture(along / grain / stretch, across / grain) for _ in range(2)]
        speckle = ((waves[0] ** 2 + waves[1] ** 2) / 1.5) ** c.uniform(0.6, 1.5) * (0.4 * c.mottle(9)).exp()
        facet = c.uniform(0.05, 0.3) + c.scale(0.08, 0.9) * (0.7 * c.clouds(3)).exp() * speckle.lerp(
            torch.tensor(1.0), c.uniform(0, 0.6)
        )
        ragged = c.wander(along / 6) * c.uniform(0, 2) + c.wander(along / 60) * c.uniform(0, 6)
        half_width = size * c.scale(0.01, 0.3)
        picture = picture.lerp(facet, inside(half_width - (across + size * c.uniform(-0.4, 0.4) + ragged).abs()))
    picture = c.blurred(picture, c.uniform(0.6, 1.2)).lerp(
        c.blurred(picture, c.uniform(1.2, 2.5)), inside(c.clouds(2) - 0.7)
    )
    return to_bytes((picture + c.grain() * c.uniform(0.002, 0.006))[0, 0].numpy())
