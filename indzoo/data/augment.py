"""albumentations, made silent and repeatable."""

import os
import random
from typing import Any

from numpy.random import Generator

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # or else importing it calls home

import albumentations as A

__all__ = ["A", "apply"]


def apply(transform: A.Compose, rng: Generator, **targets: Any) -> dict[str, Any]:
    """Augments float32 images in [0, 1] with randomness from `rng` alone.

    Left to itself, albumentations repeats its draws in every worker and epoch; given a seed, it ties its coin flips.
    """
    transform.set_random_state(rng, random.Random(int(rng.integers(2**62))))
    return transform(**targets)
