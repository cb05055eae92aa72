"""From a finder's maps to separate regions, each with its outline, its kind and its size."""

from dataclasses import dataclass

import cv2
import numpy as np

from indzoo.camera import Box
from indzoo.pipelines.finding import Evidence, suspicion

_FAINT = -1.5  # a logit; pieces that are joined by evidence this strong are one region
_BELOW_PEAK = 1.5  # logits; a region that is nowhere sure is outlined this far below its peak
_BRIDGE = 7  # cells; a narrower gap doesn't part two pieces of one kind
_OWN_SHARE, _OWN_SURENESS = 0.15, 0.9  # what part of a region needs to count as a flaw of another kind
_MOST_REGIONS = 100


@dataclass(eq=False)
class Outline:
    """One flaw, in the pixels of the frame."""

    box: Box
    mask: np.ndarray
    """Bool, of the size of `box`."""
    score: float
    kinds: np.ndarray
    """The probability of each kind."""


def measure(mask: np.ndarray) -> tuple[float, float, float]:
    """Area, length and width, in pixels.

    Length is the longer side of the smallest rectangle round the mask, at any angle. Width is the diameter of the
    largest circle inside it, so that a curved crack is as wide as its stroke.
    """
    padded = np.pad(mask, 1).view(np.uint8)
    contours, _ = cv2.findContours(padded, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    if not contours:
        return 0.0, 0.0, 0.0
    length = max(cv2.minAreaRect(np.concatenate(contours))[1]) + 1  # contours run through the pixels' centres
    depth = cv2.distanceTransform(padded, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    # Across an even width the middle lies between two pixels. The mean of a pixel and its deepest neighbour finds it.
    around = cv2.dilate(depth, np.ones((3, 3), np.uint8))
    return float(mask.sum()), float(length), min(float(length), 2 * float(around.max()) - 0.5)
