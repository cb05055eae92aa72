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
    """In the upright scan."""
    is_defect: bool
    layers: tuple[str, ...]
    """Those that it may be in."""
    drawn: Box
    """In the scan as it came."""


def marks_of(record: Labelled, frame: Frame, posture: ScanOrientation) -> list[MarkedBox]:
    """Those inside the frame's roi. A name that could mean either thing is refused."""
    marks = []
    for shape in record.shapes:
        name = re.sub(r"[-\s]+", "_", (shape.name or "defect").strip().lower())
        if name not in (known := (*_FALSE_ALARM, *_DEFECT, *LAYERS)):
            remedy = suggest(name, known) if get_close_matches(name, known) else "Name it `defect` or `false_alarm`."
            raise InputError(f"{record.annotation}: a box named {shape.name!r} could mean either thing. {remedy}")
        x0, y0, x1, y1 = map(int, shape.box)
        if boxes_overlap(box := (x0, y0, x1 + 1, y1 + 1), frame.box_of(frame.whole)):
            marks.append(
                MarkedBox(
                    posture.upright_box(frame, box),
                    name not in _FALSE_ALARM,
                    (name,) if name in LAYERS else LAYERS,
                    box,
                )
            )
    return marks


def marked_tiles(rngs: list[Generator], marked: list[tuple[StoredImage, MarkedBox]], side: int) -> dict[str, Tensor]:
    """A tile round one mark for each generator, with masks of its box in the layers that it may be in."""
    tiles, missed, false_alarms = [], [], []
    for rng in rngs:
        image, mark = marked[rng.integers(len(marked))]
        x0, y0, x1, y1 = mark.box
        # A place in the box goes somewhere in the tile's middle half.
        top, left = (
            int(np.clip(rng.uniform(first, last) - side * rng.uniform(0.25, 0.75), 0, length - side))
            for first, last, length in ((y0, y1, image.size[0]), (x0, x1, image.size[1]))
        )
        tile = image.frame().grey((slice(top, top + side), slice(left, left + side)))[None]
        mask = np.zeros((len(LAYERS), side, side), np.float32)
        layers = [LAYERS.index(layer) for layer in mark.layers]
        mask[layers, max(0, y0 - top) : y1 - top, max(0, x0 - left) : x1 - left] = 1
        masks = np.stack([mask, np.zeros_like(mask)])  # of defects, and of false alarms
        if not mark.is_defect:
            masks = masks[::-1].copy()
            tile, masks[0, LAYERS.index("carcass")] = _with_foreign_matter(tile, mask.max(0) > 0, rng)
        if rng.random() < 0.5:
            tile, masks = tile[..., ::-1, ::-1], masks[..., ::-1, ::-1]
        if rng.random() < 0.5:  # a mirror swaps the belts
            tile, masks = tile[..., ::-1], masks[:, [0, 2, 1], :, ::-1]
        tiles.append(tile ** np.float32(rng.uniform(0.8, 1.25)))
        missed.append(masks[0])
        false_alarms.append(masks[1])
    named = {"marked": tiles, "missed": missed, "false_alarms": false_alarms}
    return {name: torch.from_numpy(np.stack(planes)) for name, planes in named.items()}


def _with_foreign_matter(tile: np.ndarray, taken: np.ndarray, rng: Generator) -> tuple[np.ndarray, np.ndarray]:
    """A drawn splinter beside a false alarm, and its mask. Or the lesson would be that nothing dark is a defect."""
    around = cv2.dilate(taken.astype(np.uint8), np.ones((_CLEAR, _CLEAR))) > 0
    level = cv2.blur(tile[0], (15, 15))
    free = np.argwhere(~around & (level > 0.6 * level.max()))  # not in the shadow between panels
    cover = np.zeros(taken.shape, np.uint8)
    if len(free):
        y, x = free[rng.integers(len(free))]
        corners = np.array([x, y]) + rng.uniform(-1, 1, (6, 2)) * rng.uniform(5, 18, 2) @ _turn(rng.uniform(0, np.pi))
        cv2.fillConvexPoly(cover, cv2.convexHull(corners.astype(np.int32)), 255, cv2.LINE_AA)
    passed = 1 - np.float32(rng.uniform(0.45, 0.9) / 255) * cv2.GaussianBlur(cover, (0, 0), 0.8)
    return tile * passed, (cv2.dilate(cover, np.ones((7, 7))) > 127) & ~taken


def _turn(angle: float) -> np.ndarray:
    return np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
