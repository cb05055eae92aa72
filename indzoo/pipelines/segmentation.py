"""Showing a frame to a segmenter, at its resolution and in tiles."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import cv2
import numpy as np

from indzoo.camera import Frame, Slices
from indzoo.pipelines.base import as_batch
from indzoo.pipelines.tiling import run_tiled

STRIDE = 16
LEVEL, MOST_GAIN = 0.5, 8.0  # the brightness that every picture is brought to, and by how much at most
_TILE, _HALO = 1024, 176  # the halo is as wide as the segmenter sees
_OUTPUT_STRIDES = {"flaw": 2, "kinds": 8, "look": STRIDE}
_SPOT = 3  # cells of the map, of two pixels each, over which evidence is averaged


class SegOutput(NamedTuple):
    """What a segmenter makes of one picture."""

    flaw: np.ndarray
    """maps x H/2 x W/2: logits that a pixel is flawed."""
    kinds: np.ndarray
    """kinds x H/8 x W/8: the logits of its kind, if it is."""
    look: np.ndarray
    """The picture's mean features."""


def working_size(size: tuple[int, int], shrink: float) -> tuple[int, int]:
    """Returns the height and width at which the segmenter sees a frame: multiples of its stride."""
    height, width = (max(2, round(side / shrink / STRIDE)) * STRIDE for side in size)
    return height, width


def shrink_frame(frame: Frame, shrink: float, colour: bool) -> np.ndarray:
    """Returns the frame as HxWxC float32 at the segmenter's resolution. A `shrink` under 1 enlarges."""
    pixels = frame.rgb() if colour else frame.grey()
    whole = max(1, int(shrink))
    height, width = (side // whole for side in frame.size)
    if whole > 1 and min(height, width) > 0:  # by a whole factor first, which is several times faster
        pixels = cv2.resize(pixels[: height * whole, : width * whole], (width, height), interpolation=cv2.INTER_AREA)
    return np.atleast_3d(cv2.resize(pixels, working_size(frame.size, shrink)[::-1], interpolation=cv2.INTER_CUBIC))


def brightness(picture: np.ndarray) -> float:
    """Returns the grey level of what is lit. Each pixel counts by its light, so a black backdrop counts for nothing."""
    return cv2.norm(picture, cv2.NORM_L2SQR) / max(sum(cv2.sumElems(picture)), 1e-6)


def normalize_exposure(picture: np.ndarray, brightest: float = 1) -> np.ndarray:
    """Returns the picture at the brightness `LEVEL`, cut off at `brightest`."""
    return np.clip(picture * (LEVEL / max(brightness(picture), LEVEL / MOST_GAIN)), 0, brightest)


def segment_tiled(
    run: Callable[[np.ndarray], Mapping[str, np.ndarray]], picture: np.ndarray, side: int = _TILE
) -> SegOutput:
    """Runs a network with the outputs `flaw`, `kinds` and `look` over a picture whose exposure is normalised."""

    def run_on(part: Slices) -> Mapping[str, np.ndarray]:
        return run(as_batch([picture[part].astype(np.float32)]))

    height, width, _ = picture.shape
    maps = run_tiled(run_on, (height, width), _OUTPUT_STRIDES, side, _HALO, multiple=STRIDE)
    return SegOutput(maps["flaw"], maps["kinds"], maps["look"].mean((1, 2)))


def peaks_of(flaw: np.ndarray) -> np.ndarray:
    """Returns one map's logits, averaged over a small spot. A picture is as suspect as its highest."""
    return cv2.GaussianBlur(flaw, (_SPOT, _SPOT), 0)
