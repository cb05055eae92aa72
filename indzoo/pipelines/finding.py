"""Showing a frame to a finder, at its resolution and in tiles, and reading how suspect each spot is."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import cv2
import numpy as np

from indzoo.camera import Frame
from indzoo.pipelines.tiling import tiles

STRIDE = 16
_TILE, _HALO = 768, 176  # the halo is as wide as the finder sees
_LEVEL, _MOST_GAIN = 0.5, 8.0
_SPOT = 5  # cells of the map, of two pixels each, over which evidence is averaged
_SOFTNESS = 4.0  # keeps scores apart where a plain sigmoid would round them all to 0 or 1


class Evidence(NamedTuple):
    """What a finder makes of one picture."""

    flaw: np.ndarray
    """H/2 x W/2: the logit that a pixel is flawed."""
    kinds: np.ndarray
    """kinds x H/8 x W/8: the logits of its kind, if it is."""
    look: np.ndarray
    """The picture's mean features."""


def working_size(size: tuple[int, int], shrink: int) -> tuple[int, int]:
    height, width = (max(2, round(side / shrink / STRIDE)) * STRIDE for side in size)
    return height, width


def shrunk(frame: Frame, shrink: int, colour: bool) -> np.ndarray:
    """HxWxC float32 at the finder's resolution."""
    pixels = frame.rgb() if colour else frame.grey()
    height, width = (side // shrink for side in frame.size)
    if shrink > 1 and min(height, width) > 0:  # by a whole factor first, which is several times faster
        pixels = cv2.resize(pixels[: height * shrink, : width * shrink], (width, height), interpolation=cv2.INTER_AREA)
    return np.atleast_3d(cv2.resize(pixels, working_size(frame.size, shrink)[::-1], interpolation=cv2.INTER_CUBIC))


def brightness(picture: np.ndarray) -> float:
    """The grey level of what is lit. Each pixel counts by its own light, so a black backdrop counts for nothing."""
    some = picture[::2, ::2]
    return float(np.square(some).sum() / max(float(some.sum()), 1e-6))


def levelled(picture: np.ndarray) -> np.ndarray:
    """The picture as if at one exposure."""
    return np.clip(picture * (_LEVEL / max(brightness(picture), _LEVEL / _MOST_GAIN)), 0, 1)


def gather(run: Callable[[np.ndarray], Mapping[str, np.ndarray]], picture: np.ndarray) -> Evidence:
    """Runs a network with the outputs `flaw`, `kinds` and `look` over a levelled picture."""
    height, width, _ = picture.shape
    flaw = np.empty((height // 2, width // 2), np.float32)
    kinds, look = None, 0.0
    for tile in tiles(height, width, _TILE, _HALO, multiple=STRIDE):
        outputs = run(np.ascontiguousarray(picture[tile.read].transpose(2, 0, 1)[None], np.float32))
        if kinds is None:
            kinds = np.empty((outputs["kinds"].shape[1], height // 8, width // 8), np.float32)
        fine, middle, coarse = tile.shrunk(2), tile.shrunk(8), tile.shrunk(STRIDE)
        flaw[fine.write] = outputs["flaw"][0, 0][fine.keep]
        kinds[:, *middle.write] = outputs["kinds"][0][:, *middle.keep]
        look = look + outputs["look"][0][:, *coarse.keep].sum((1, 2)) * (STRIDE**2 / height / width)
    assert kinds is not None
    return Evidence(flaw, kinds, np.asarray(look))


def suspicion(flaw: np.ndarray) -> np.ndarray:
    """Each spot's score, from 0 to 1. A picture's score is that of its worst spot."""
    spots = cv2.GaussianBlur(flaw, (_SPOT, _SPOT), 0)
    return 0.5 + 0.5 * np.tanh(spots / (2 * _SOFTNESS))
