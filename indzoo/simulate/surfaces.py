"""Flawless surfaces, on which a segmenter learns what is ordinary: grain, weave, edges, holes and light."""

import numpy as np
from numpy.random import Generator

from indzoo.simulate.canvas import mottle
from indzoo.simulate.flaws import log_uniform


def _random_axes(rng: Generator, side: int, angle: float) -> tuple[np.ndarray, np.ndarray]:
    """Returns the coordinates along and across a direction, from a random point."""
    places = np.arange(side, dtype=np.float32)
    x, y = places[None] - rng.uniform(0, side), places[:, None] - rng.uniform(0, side)
    cos, sin = float(np.cos(angle)), float(np.sin(angle))
    return x * cos + y * sin, y * cos - x * sin


def _texture(rng: Generator, side: int) -> np.ndarray:
    """Draws a float32 texture round 0, of grain and some of specks, brush marks and a regular pattern."""
    angle = rng.uniform(0, np.pi) if rng.random() < 0.4 else rng.integers(2) * np.pi / 2 + rng.normal(0, 0.03)
    along, across = _random_axes(rng, side, angle)
    texture = np.zeros((side, side), np.float32)
    for _ in range(rng.integers(1, 4)):
        grain = mottle(rng, side, side, log_uniform(rng, 1, 10), log_uniform(rng, 0.4, 2.5))
        texture += grain * log_uniform(rng, 0.003, 0.06)
    if rng.random() < 0.45:
        specks = mottle(rng, side, side, log_uniform(rng, 1.5, 6), log_uniform(rng, 0.6, 1.7))
        texture += np.maximum(specks - rng.uniform(0.6, 1.7), 0) * log_uniform(rng, 0.03, 0.3) * rng.choice([-1, 1])
    if rng.random() < 0.45:
        profile = mottle(rng, 1, 12 * side, 8 * log_uniform(rng, 1.2, 8))[0]  # eight samples a pixel
        marks = profile[(8 * (across - across.min())).astype(np.int32)]
        texture += marks * (1 + 0.5 * mottle(rng, side, side, 40)) * log_uniform(rng, 0.006, 0.07)
    if rng.random() < 0.25:
        pitch, sway = log_uniform(rng, 0.6, 6), rng.uniform(0, 1.5) * mottle(rng, side, side, 30)
        warp, weft = np.sin((along + sway) / pitch), np.sin((across - sway) / (pitch * rng.uniform(1, 3)))
        pattern = [warp, warp * weft, np.maximum(warp, weft)][rng.integers(3)]
        texture += np.tanh(pattern * log_uniform(rng, 1, 6)) * log_uniform(rng, 0.02, 0.2)
    return texture


def draw_surface(rng: Generator, side: int) -> np.ndarray:
    """Draws a side x side x 3 float32 surface in [0, 1]."""
    surface = rng.uniform(0.3, 0.6) + _texture(rng, side)
    for _ in range(rng.choice([0, 0, 0, 1, 2])):  # the part's edges, rims and bores are straight or round
        along, across = _random_axes(rng, side, rng.integers(4) * np.pi / 2 + rng.normal(0, 0.03))
        depth = along - 0.3 * side
        if rng.random() < 0.3:
            depth = np.hypot(along, across) - rng.uniform(0.6, 1.2) * side
        beyond = rng.uniform(0, 0.35) if rng.random() < 0.7 else rng.uniform(1.4, 2.2)
        surface = surface * (1 + (beyond - 1) * np.clip(depth / log_uniform(rng, 1, 20), 0, 1))
    surface = surface * np.exp(mottle(rng, side, side, rng.uniform(70, 200)) * rng.uniform(0, 0.25))
    tint = 1 + rng.normal(0, 0.2, 3)
    if rng.random() >= 0.35:
        tint = np.ones(3)
    return np.clip(surface[..., None] * tint, 0, 1).astype(np.float32)
