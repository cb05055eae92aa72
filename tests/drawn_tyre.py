"""A tyre scan drawn from formulas, so that its geometry is known."""

import numpy as np

from indzoo.images import to_bytes

# Pitch, degrees from the vertical, and first and last column.
PLIES = {"carcass": (7.0, 90, 0, 448), "belt_rising": (4.2, 20, 120, 330), "belt_falling": (4.4, -24, 132, 322)}


def tyre(height=288, gap=False, sway=0.0):
    y, x = np.indices((height, 448))
    passed = np.ones(x.shape)
    for name, (pitch, degrees, first, last) in PLIES.items():
        phase = (x * np.cos(np.radians(degrees)) + y * np.sin(np.radians(degrees))) / pitch
        moved = x - sway * np.sin(2 * np.pi * y / height) * (name == "belt_rising")
        cords = (0.5 + 0.5 * np.cos(2 * np.pi * phase)) ** 1.5 * ((moved >= first) & (moved < last))
        passed *= 1 - 0.6 * cords * ~(gap & (name == "carcass") & (np.abs(phase - 14.5) < 1))
    return to_bytes(0.08 + 0.55 * passed + np.random.default_rng(0).normal(0, 0.005, x.shape))
