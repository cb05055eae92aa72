"""An inspector's boxes on tyre scans, which mark a missed defect or a false alarm."""

import re
from difflib import get_close_matches
from typing import NamedTuple

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from indzoo.camera import Box, Frame
from indzoo.data.labels import Labelled
from indzoo.data.store import StoredImage
from indzoo.defects import KINDS, LAYERS, boxes_overlap
from indzoo.errors import InputError, suggest
from indzoo.pipelines.belt.orientation import ScanOrientation

_CLEAR = 37  # the side of the square round a marked pixel in which nothing is drawn
_FALSE_ALARM = ("false_alarm", "false_positive", "ok", "good")
_DEFECT = ("defect", "missed", "missed_defect", "missing", *KINDS)


class MarkedBox(NamedTuple):
    box: Box
    """The box in the upright scan."""
    is_defect: bool
    layers: tuple[str, ...]
    """The layers that it may be in."""
    drawn: Box
    """The box in the scan as it came."""


def read_marks(record: Labelled, frame: Frame, orientation: ScanOrientation) -> list[MarkedBox]:
    """Returns the marked boxes that reach into the frame's roi. A name that could mean either thing is refused."""
    known = (*_FALSE_ALARM, *_DEFECT, *LAYERS)
    marks = []
    for shape in record.shapes:
        name = re.sub(r"[-\s]+", "_", (shape.name or "defect").strip().lower())
        if name not in known:
            remedy = suggest(name, known) if get_close_matches(name, known) else "Name it `defect` or `false_alarm`."
            raise InputError(f"{record.annotation}: a box named {shape.name!r} could mean either thing. {remedy}")
        x0, y0, x1, y1 = map(int, shape.box)
        box = (x0, y0, x1 + 1, y1 + 1)
        if boxes_overlap(box, frame.box_of(frame.whole)):
            upright = orientation.upright_box(frame, box)
            layers = (name,) if name in LAYERS else LAYERS
            marks.append(MarkedBox(upright, is_defect=name not in _FALSE_ALARM, layers=layers, drawn=box))
    return marks


def marked_tiles(rngs: list[Generator], marked: list[tuple[StoredImage, MarkedBox]], side: int) -> dict[str, Tensor]:
    """Cuts a tile round one mark for each generator, with masks of its box in the layers that it may be in."""
    tiles, missed, false_alarms = [], [], []
    for rng in rngs:
        image, mark = marked[rng.integers(len(marked))]
        x0, y0, x1, y1 = mark.box
        top = _draw_start(rng, y0, y1, side, image.size[0])
        left = _draw_start(rng, x0, x1, side, image.size[1])
        tile = image.frame().grey((slice(top, top + side), slice(left, left + side)))[None]
        mask = np.zeros((len(LAYERS), side, side), np.float32)
        layers = [LAYERS.index(layer) for layer in mark.layers]
        mask[layers, max(0, y0 - top) : y1 - top, max(0, x0 - left) : x1 - left] = 1
        masks = np.stack([mask, np.zeros_like(mask)])  # of defects, and of false alarms
        if not mark.is_defect:
            masks = masks[::-1].copy()
            tile, masks[0, LAYERS.index("carcass")] = _add_foreign_matter(tile, mask.max(0) > 0, rng)
        if rng.random() < 0.5:
            tile, masks = tile[..., ::-1, ::-1], masks[..., ::-1, ::-1]
        if rng.random() < 0.5:  # a mirror swaps the belts
            tile, masks = tile[..., ::-1], masks[:, [0, 2, 1], :, ::-1]
        tiles.append(tile ** np.float32(rng.uniform(0.8, 1.25)))
        missed.append(masks[0])
        false_alarms.append(masks[1])
    named = {"marked": tiles, "missed": missed, "false_alarms": false_alarms}
    return {name: torch.from_numpy(np.stack(planes)) for name, planes in named.items()}


def _draw_start(rng: Generator, first: int, last: int, side: int, length: int) -> int:
    """Draws where a tile starts along one axis, so that a place from `first` to `last` lies in its middle half."""
    return int(np.clip(rng.uniform(first, last) - side * rng.uniform(0.25, 0.75), 0, length - side))


def _add_foreign_matter(tile: np.ndarray, taken: np.ndarray, rng: Generator) -> tuple[np.ndarray, np.ndarray]:
    """Returns the tile with a splinter beside the false alarm, and its mask. It shows that dark can be a defect."""
    around = cv2.dilate(taken.astype(np.uint8), np.ones((_CLEAR, _CLEAR))) > 0
    level = cv2.blur(tile[0], (15, 15))
    free = np.argwhere(~around & (level > 0.6 * level.max()))  # not in the shadow between panels
    cover = np.zeros(taken.shape, np.uint8)
    if len(free):
        y, x = free[rng.integers(len(free))]
        corners = np.array([x, y]) + rng.uniform(-1, 1, (6, 2)) * rng.uniform(5, 18, 2) @ _rotation_matrix(
            rng.uniform(0, np.pi)
        )
        cv2.fillConvexPoly(cover, cv2.convexHull(corners.astype(np.int32)), 255, cv2.LINE_AA)
    passed = 1 - np.float32(rng.uniform(0.45, 0.9) / 255) * cv2.GaussianBlur(cover, (0, 0), 0.8)
    return tile * passed, (cv2.dilate(cover, np.ones((7, 7))) > 127) & ~taken


def _rotation_matrix(angle: float) -> np.ndarray:
    return np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
