"""ToolWear's pipeline: is a cutting edge in view, where is it worn, and how wide is that."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import cv2
import numpy as np

from indzoo.camera import Camera, Frame
from indzoo.exchange import Rig
from indzoo.geometry import rescaled
from indzoo.pipelines.base import MAIN, Network, Pipeline
from indzoo.pipelines.exposure import exposure_of
from indzoo.pipelines.finding import LEVEL, MOST_GAIN, STRIDE, Evidence, brightness, gather
from indzoo.pipelines.land import outlines_of, width_of
from indzoo.pipelines.tool import Sharpening
from indzoo.results.wear import Wear

FIND, SHARPEN = "find", "sharpen_"  # a stage, and what the names of the sharpener's stages start with
BRIGHTEST = 2.0

_EDGE_IN_VIEW = 0.25  # of the length of edge that the labelled pictures show
_PIECE_CONFIDENCE = 0.9  # that a piece must reach somewhere
_SPECK = 0.03  # of the smallest labelled land
_DOUBTFUL, _SURE = -1.0, 1.0  # logits
_MOST_DOUBT = 0.5  # of the smallest labelled land may be doubtful, on a tool that is called unworn
_DARKER, _MORE_WHITE = 4.0, 0.3  # than any labelled picture
_FLAT = 1 / 255

NO_TOOL = "no cutting edge is in view, or it is out of focus or unlike the labelled pictures"


def at_working_size(
    frame: Frame, shrink: float, colour: bool, sharpen: Callable[[Frame], np.ndarray] | None = None
) -> np.ndarray:
    """HxWxC float32 at the network's resolution."""
    size = [max(2, round(side / shrink / STRIDE)) * STRIDE for side in frame.size[::-1]]
    frame = Frame(sharpen(frame), frame.white) if sharpen else frame
    pixels = frame.rgb() if colour else frame.grey()
    whole = round(frame.size[1] / size[0])
    if whole > 1 and min(frame.size) >= whole:  # by a whole factor first, which is several times faster
        smaller = [side // whole for side in frame.size[::-1]]
        pixels = cv2.resize(pixels, smaller, interpolation=cv2.INTER_AREA)
    return np.atleast_3d(cv2.resize(pixels, size, interpolation=cv2.INTER_CUBIC))


def levelled(picture: np.ndarray) -> np.ndarray:
    """The picture as if at one exposure. A land is often its brightest part, so it may rise above 1."""
    return np.clip(picture * (LEVEL / max(brightness(picture), LEVEL / MOST_GAIN)), 0, BRIGHTEST)


@dataclass(frozen=True)
class Measuring(Pipeline[Wear]):
    rig: dict[str, Any]
    """The fields of a `Rig`."""
    sharpening: dict[str, Any] | None = None
    """Those of a `Sharpening`."""

    def run(self, network: Network, frames: list[Frame], camera: Camera) -> Iterator[Wear]:
        rig = Rig(**self.rig)
        sharpen = partial(self._sharpened, network) if self.sharpening else None
        for frame in frames:
            picture = at_working_size(frame, rig.shrink, rig.colour, sharpen)
            if fault := _fault_of(picture, rig):
                yield Wear(frame, [], fault, 0.0, camera)
            else:
                yield _measured(frame, gather(partial(network, stage=FIND), levelled(picture)), rig, camera)

    def _sharpened(self, network: Network, frame: Frame) -> np.ndarray:
        def sharpener(images: np.ndarray, stage: str = MAIN) -> dict[str, np.ndarray]:
            return network(images, SHARPEN + stage)

        [sharp] = Sharpening(**self.sharpening or {}).run(sharpener, [Frame(frame.pixels, frame.white)], Camera())
        return sharp.image


def _fault_of(picture: np.ndarray, rig: Rig) -> str | None:
    seen = exposure_of(np.ascontiguousarray(picture[::2, ::2]))
    if seen.light < rig.least_light / _DARKER:
        return "the picture is too dark"
    if seen.white > rig.most_white + _MORE_WHITE:
        return "the picture is too bright"
    return "the picture is blank" if seen.spread < _FLAT else None


def _measured(frame: Frame, evidence: Evidence, rig: Rig, camera: Camera) -> Wear:
    [wear], [edge] = evidence.flaw, evidence.kinds
    cell_area = 4  # pixels, in the map of wear
    edge = cv2.resize(edge, wear.shape[::-1], interpolation=cv2.INTER_LINEAR)
    if np.count_nonzero(edge > 0) * cell_area < _EDGE_IN_VIEW * rig.edge_area:
        return Wear(frame, [], NO_TOOL, 0.0, camera)
    needed = np.clip(_PIECE_CONFIDENCE if camera.threshold is None else camera.threshold, 1e-6, 1 - 1e-6)
    pieces = outlines_of(wear, np.log(needed / (1 - needed)), _SPECK * rig.least_land / cell_area)
    doubtful = np.count_nonzero(wear > _DOUBTFUL) * cell_area
    if not pieces:
        doubt = doubtful / max(rig.least_land, 1)
        reason = "there may be wear, but it is too unclear to outline" if doubt > _MOST_DOUBT else None
        return Wear(frame, [], reason, max(0.0, 1 - doubt), camera)
    outlines = [rescaled(piece, wear.shape, frame.size) for piece in pieces]
    confidence = np.count_nonzero(wear > _SURE) * cell_area / doubtful
    return Wear(frame, outlines, None, confidence, camera, *width_of(outlines, camera.direction))
