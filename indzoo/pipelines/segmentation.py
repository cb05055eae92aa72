"""Showing a frame to a finder, at its resolution and in tiles."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import cv2
import numpy as np

from indzoo.camera import Frame
from indzoo.pipelines.base import as_batch
from indzoo.pipelines.tiling import tiles

STRIDE = 16
LEVEL, MOST_GAIN = 0.5, 8.0  # the brightness that every picture is brought to, and by how much at most
_TILE, _HALO = 1024, 176  # the halo is as wide as the finder sees
_SPOT = 3  # cells of the map, of two pixels each, over which evidence is averaged


class SegOutput(NamedTuple):
    """What a finder makes of one picture."""

    flaw: np.ndarray
    """maps x H/2 x W/2: logits that a pixel is flawed."""
    kinds: np.ndarray
    """kinds x H/8 x W/8: the logits of its kind, if it is."""
    look: np.ndarray
    """The picture's mean features."""


def working_size(size: tuple[int, int], shrink: float) -> tuple[int, int]:
    height, width = (max(2, round(side / shrink / STRIDE)) * STRIDE for side in size)
    return height, width


def shrink_frame(frame: Frame, shrink: float, colour: bool) -> np.ndarray:
    """HxWxC float32 at the finder's resolution. A `shrink` under 1 enlarges."""
    pixels = frame.rgb() if colour else frame.grey()
    whole = max(1, int(shrink))
    height, width = (side // whole for side in frame.size)
    if whole > 1 and min(height, width) > 0:  # by a whole factor first, which is several times faster
        pixels = cv2.resize(pixels[: height * whole, : width * whole], (width, height), interpolation=cv2.INTER_AREA)
    return np.atleast_3d(cv2.resize(pixels, working_size(frame.size, shrink)[::-1], interpolation=cv2.INTER_CUBIC))


def brightness(picture: np.ndarray) -> float:
    """The grey level of what is lit. Each pixel counts by its own light, so a black backdrop counts for nothing."""
    return cv2.norm(picture, cv2.NORM_L2SQR) / max(sum(cv2.sumElems(picture)), 1e-6)


def normalize_exposure(picture: np.ndarray, brightest: float = 1) -> np.ndarray:
    """The picture as if at one exposure."""
    return np.clip(picture * (LEVEL / max(brightness(picture), LEVEL / MOST_GAIN)), 0, brightest)


def segment_tiled(
    run: Callable[[np.ndarray], Mapping[str, np.ndarray]], picture: np.ndarray, side: int = _TILE
) -> SegOutput:
    """Runs a network with the outputs `flaw`, `kinds` and `look` over a levelled picture."""
    height, width, _ = picture.shape
    whole: dict[str, np.ndarray] = {}
    for tile in tiles(height, width, side, _HALO, multiple=STRIDE):
        outputs = run(as_batch([picture[tile.read].astype(np.float32)]))
        for name, stride in (("flaw", 2), ("kinds", 8), ("look", STRIDE)):
            [maps], part = outputs[name], tile.shrunk(stride)
            if name not in whole:
                whole[name] = np.empty((len(maps), height // stride, width // stride), np.float32)
            whole[name][:, *part.write] = maps[:, *part.keep]
    return SegOutput(whole["flaw"], whole["kinds"], whole["look"].mean((1, 2)))


def peaks_of(flaw: np.ndarray) -> np.ndarray:
    """One map's logits, averaged over a small spot. A picture is as suspect as its highest."""
    return cv2.GaussianBlur(flaw, (_SPOT, _SPOT), 0)
