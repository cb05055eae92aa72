"""ToolWear's pipeline: is a cutting edge in view, where is it worn, and how wide is that."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from indzoo.camera import Frame, JobOptions
from indzoo.exchange import RigStats, Sharpen
from indzoo.geometry import rescale_outline
from indzoo.pipelines.base import MAIN, Network, Pipeline
from indzoo.pipelines.segmentation import SegOutput, normalize_exposure, segment_tiled, shrink_frame
from indzoo.pipelines.tool import SuperResolutionPipeline
from indzoo.pipelines.wear.land import outlines_of, width_of
from indzoo.pipelines.wear.rig import fault_on_rig, is_resized
from indzoo.results.wear import Wear

FIND, SHARPEN = "find", "sharpen_"  # a stage, and what the names of the sharpener's stages start with
BRIGHTEST = 2.0  # of a levelled picture. A land is often its brightest part

_TILE = 1536
_WEAR_CELL, _EDGE_CELL = 4, 64  # pixels, in the maps of wear and of the cutting edge
_PIECE_CONFIDENCE = 0.9  # that a piece must reach somewhere
_SPECK = 0.03  # of the smallest labelled land
_DOUBTFUL, _SURE = -1.0, 1.0  # logits
_MOST_DOUBT = 0.5  # of the smallest labelled land may be doubtful, on a tool that is called unworn

NO_TOOL = "no cutting edge is in view, or it is out of focus or unlike the labelled pictures"
RESIZED = "the picture has another resolution than the labelled ones, so give its own mm_per_pixel"
UNCLEAR = "there may be wear, but it is too unclear to outline"


def at_working_size(frame: Frame, shrink: float, colour: bool, sharpen: Sharpen | None = None) -> np.ndarray:
    """HxWxC float32 at the network's resolution."""
    enlarged = Frame(sharpen(frame), frame.white) if sharpen else frame
    return shrink_frame(enlarged, shrink * (enlarged.size[0] // frame.size[0]), colour)


def evidence_of(network: Network, picture: np.ndarray) -> SegOutput:
    """Of a levelled picture. The finder's flaw is the land, and its one kind the cutting edge."""
    return segment_tiled(partial(network, stage=FIND), picture, _TILE)


def edge_in_view(evidence: SegOutput) -> float:
    return float(np.count_nonzero(evidence.kinds > 0) * _EDGE_CELL)


def confidence_of(evidence: SegOutput) -> float:
    """How much of what might be wear is surely so."""
    sure, doubtful = (int(np.count_nonzero(evidence.flaw > level)) for level in (_SURE, _DOUBTFUL))
    return sure / max(1, doubtful)


@dataclass(frozen=True)
class WearPipeline(Pipeline[Wear]):
    rig: dict[str, Any]
    """The fields of a `RigStats`."""
    sharpening: dict[str, Any] | None = None
    """Those of a `SuperResolutionPipeline`."""
    saved_scale: float | None = None
    """The `mm_per_pixel` of the labelled pictures."""

    looks_for_flaws = True

    def run(self, network: Network, frames: list[Frame], options: JobOptions) -> Iterator[Wear]:
        rig = RigStats(**self.rig)
        sharpen = partial(self._sharpened, network) if self.sharpening else None
        for frame in frames:
            picture = at_working_size(frame, rig.shrink, rig.colour, sharpen)
            scale_is_stale = (
                self.saved_scale and options.mm_per_pixel == self.saved_scale and is_resized(frame.size, rig)
            )
            if fault := RESIZED if scale_is_stale else fault_on_rig(picture, rig):
                yield Wear(frame, [], fault, 0.0, options)
            else:
                yield _measured(frame, evidence_of(network, normalize_exposure(picture, BRIGHTEST)), rig, options)

    def _sharpened(self, network: Network, frame: Frame) -> np.ndarray:
        def sharpener(images: np.ndarray, stage: str = MAIN) -> dict[str, np.ndarray]:
            return network(images, SHARPEN + stage)

        [sharp] = SuperResolutionPipeline(**self.sharpening or {}).run(
            sharpener, [Frame(frame.pixels, frame.white)], JobOptions()
        )
        return sharp.image


def _measured(frame: Frame, evidence: SegOutput, rig: RigStats, options: JobOptions) -> Wear:
    if edge_in_view(evidence) < rig.needed_edge:
        return Wear(frame, [], NO_TOOL, 0.0, options)
    [wear] = evidence.flaw
    needed = np.clip(_PIECE_CONFIDENCE if options.threshold is None else options.threshold, 1e-6, 1 - 1e-6)
    pieces = outlines_of(wear, np.log(needed / (1 - needed)), _SPECK * rig.least_land / _WEAR_CELL)
    confidence = confidence_of(evidence)
    if not pieces or confidence < rig.needed_confidence:
        doubt = float(np.count_nonzero(wear > _DOUBTFUL) * _WEAR_CELL / max(rig.least_land, 1))
        return Wear(frame, [], UNCLEAR if doubt > _MOST_DOUBT else None, max(0.0, 1 - doubt), options)
    height, width = (side - side % max(1, int(rig.shrink)) for side in frame.size)  # as far as `shrink_frame` reads
    outlines = [rescale_outline(piece, wear.shape, (height, width)) for piece in pieces]
    return Wear(frame, outlines, None, confidence, options, *width_of(outlines, options.direction))
