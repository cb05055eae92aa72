"""Varying a classifier's crops. They are so small that a library's calls would take longer than the network does."""

import cv2
import numpy as np
from numpy.random import Generator


def varied(crop: np.ndarray, rng: Generator, quarter_turns: bool) -> np.ndarray:
    """A square HxWxC float32 crop in [0, 1], flipped, relit, and now and then blurred or noisy."""
    across, down, turn, relight, blur, noise = rng.random(6)
    if relight < 0.8:
        crop = (crop * rng.uniform(0.7, 1.3) + rng.uniform(-0.15, 0.15)).clip(0, 1)
    if blur < 0.3:
        crop = np.atleast_3d(cv2.GaussianBlur(crop, (5, 5), rng.uniform(0.3, 0.8)))
    if noise < 0.3:
        crop = (crop + rng.standard_normal((*crop.shape[:2], 1), np.float32) * rng.uniform(0, 0.012)).clip(0, 1)
    crop = crop[:: -1 if down < 0.5 else 1, :: -1 if across < 0.5 else 1]
    return np.ascontiguousarray(crop.swapaxes(0, 1) if quarter_turns and turn < 0.5 else crop)
