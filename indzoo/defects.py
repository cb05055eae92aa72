"""From maps of defect probability to a ranked list of boxes."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from indzoo.camera import Box

LAYERS = ("carcass", "belt_rising", "belt_falling")
STRIDE = 4  # a defect map has one cell for this many pixels each way
COARSEST_STRIDE = 16  # of the tyre networks; their tiles must start at a multiple of it
REACH = 128  # how many pixels away they can be influenced from

_OUTLINE_LEVEL = 0.3  # a defect reaches as far as its probability stays above this
_BRIDGE = np.ones((9, 9), np.uint8)  # pieces this close, in map cells, are one defect
_SURE_CELLS = 16  # a score is the mean of this many best cells, so that a speck scores low


@dataclass(frozen=True)
class Defect:
    layer: str
    box: Box
    """(x0, y0, x1, y1) in the whole image."""
    score: float


def find_defects(maps: np.ndarray, layers: Sequence[str], stride: int, within: Box, threshold: float) -> list[Defect]:
    """Best first. `maps` has one map for each of `layers`, `stride` times smaller than the box `within` it covers."""
    left, top, right, bottom = within
    found = []
    for layer, probability in zip(layers, maps, strict=True):
        marked = probability > min(_OUTLINE_LEVEL, threshold)
        if not marked.any():
            continue
        _, pieces, boxes, _ = cv2.connectedComponentsWithStats(cv2.dilate(marked.view(np.uint8), _BRIDGE))
        for number, (x, y, width, height, _) in enumerate(boxes[1:], 1):
            part = slice(y, y + height), slice(x, x + width)
            own = (pieces[part] == number) & marked[part]
            score = float(np.sort(probability[part][own])[-_SURE_CELLS:].sum() / _SURE_CELLS)
            if score >= threshold:
                dx, dy, width, height = cv2.boundingRect(own.view(np.uint8))
                x0, y0 = left + int(x + dx) * stride, top + int(y + dy) * stride
                box = (x0, y0, min(right, x0 + width * stride), min(bottom, y0 + height * stride))
                found.append(Defect(layer, box, score))
    return sorted(found, key=lambda defect: -defect.score)
