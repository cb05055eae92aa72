"""Flawless surfaces of many kinds, on which a finder learns what is ordinary: grain, weave, edges, holes and light."""

import cv2
import numpy as np
from numpy.random import Generator

from indzoo.data.simulate.fields import blend, clouds, grid, inside, turned, wander
from indzoo.data.simulate.flaws import log_uniform


def _texture(rng: Generator, side: int) -> np.ndarray:
    """Float32 round 0: some of grain, specks, brush marks and a regular pattern."""
    angle = rng.uniform(0, np.pi) if rng.random() < 0.4 else rng.integers(2) * np.pi / 2 + rng.normal(0, 0.03)
    along, across = turned(*grid(side, side), angle)
    texture = np.zeros((side, side), np.float32)
    for _ in range(rng.integers(1, 4)):
        grain = clouds(rng, side, side, log_uniform(rng, 1, 10), log_uniform(rng, 0.4, 2.5))
        texture += grain * log_uniform(rng, 0.003, 0.06)
    if rng.random() < 0.45:
        specks = clouds(rng, side, side, log_uniform(rng, 1.5, 6), log_uniform(rng, 0.6, 1.7))
        texture += np.maximum(specks - rng.uniform(0.6, 1.7), 0) * log_uniform(rng, 0.03, 0.3) * rng.choice([-1, 1])
    if rng.random() < 0.45:
        marks = wander(rng, across, log_uniform(rng, 1.2, 8)) * (1 + 0.5 * clouds(rng, side, side, 40))
        texture += marks * log_uniform(rng, 0.006, 0.07)
    if rng.random() < 0.25:
        pitch, sway = log_uniform(rng, 0.6, 6), rng.uniform(0, 1.5) * clouds(rng, side, side, 30)
        warp, weft = np.sin((along + sway) / pitch), np.sin((across - sway) / (pitch * rng.choice([1, 1.5, 3])))
        pattern = [warp, warp * weft, np.maximum(warp, weft)][rng.integers(3)]
        texture += np.tanh(pattern * log_uniform(rng, 1, 6)) * log_uniform(rng, 0.02, 0.2)
    return texture


def draw_surface(rng: Generator, side: int) -> np.ndarray:
    """side x side x 3 float32 in [0, 1]."""
    surface = rng.uniform(0.3, 0.6) + _texture(rng, side)
    for _ in range(rng.choice([0, 0, 1, 2, 3])):  # the part's edges, rims and bores are straight or round
        x, y = grid(side, side)
        x, y = x - rng.uniform(0, side), y - rng.uniform(0, side)
        if rng.random() < 0.35:
            depth = (np.hypot(x, y) - rng.uniform(0.2, 0.9) * side) * rng.choice([-1, 1])
        else:
            depth = turned(x, y, rng.integers(4) * np.pi / 2 + rng.normal(0, 0.03))[0] - 0.3 * side
        beyond = surface * rng.uniform(0, 0.35) if rng.random() < 0.7 else surface * rng.uniform(1.4, 2.2)
        surface = blend(surface, beyond, inside(depth.astype(np.float32), log_uniform(rng, 1, 20)))
    surface = surface * np.exp(clouds(rng, side, side, rng.uniform(70, 200)) * rng.uniform(0, 0.25))
    tint = 1 + rng.normal(0, 0.2, 3) * (rng.random() < 0.35)
    return np.clip(surface[..., None] * tint, 0, 1).astype(np.float32)
