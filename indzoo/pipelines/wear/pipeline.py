"""ToolWear's pipeline: is a cutting edge in view, where is it worn, and how wide is that."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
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
from indzoo.pipelines.wear.rig import check_picture, is_resized
from indzoo.pipelines.wear.thresholds import DEFAULTS, WearThresholds
from indzoo.results.wear import Wear

FIND, SHARPEN = "find", "sharpen_"  # a stage, and what the names of the sharpener's stages start with
BRIGHTEST = 2.0  # a picture is cut off here once its exposure is normalised; a land is often its brightest part

_TILE = 1536
_WEAR_CELL, _EDGE_CELL = 4, 64  # pixels, in the maps of wear and of the cutting edge

NO_TOOL = "no cutting edge is in view, or it is out of focus or unlike the labelled pictures"
RESIZED = "the picture has another resolution than the labelled ones, so give its own mm_per_pixel"
UNCLEAR = "there may be wear, but it is too unclear to outline"


def at_working_size(frame: Frame, shrink: float, colour: bool, sharpen: Sharpen | None = None) -> np.ndarray:
    """Returns the frame as HxWxC float32 at the network's resolution."""
    enlarged = Frame(sharpen(frame), frame.white) if sharpen else frame
    return shrink_frame(enlarged, shrink * (enlarged.size[0] // frame.size[0]), colour)


def evidence_of(network: Network, picture: np.ndarray) -> SegOutput:
    """Segments a picture whose exposure is normalised. `flaw` is the land, and the one kind is the cutting edge."""
    return segment_tiled(partial(network, stage=FIND), picture, _TILE)


def edge_in_view(evidence: SegOutput) -> float:
    """Returns the area that is recognised as cutting edge, in pixels at the network's resolution."""
    return float(np.count_nonzero(evidence.kinds > 0) * _EDGE_CELL)


def confidence_of(evidence: SegOutput, thresholds: WearThresholds = DEFAULTS) -> float:
    """Returns how much of what might be wear is surely so."""
    sure = int(np.count_nonzero(evidence.flaw > thresholds.sure_logit))
    doubtful = int(np.count_nonzero(evidence.flaw > thresholds.doubtful_logit))
    return sure / max(1, doubtful)


@dataclass(frozen=True)
class WearPipeline(Pipeline[Wear]):
    rig: dict[str, Any]
    """The fields of a `RigStats`."""
    sharpening: dict[str, Any] | None = None
    """The fields of a `SuperResolutionPipeline`."""
    saved_scale: float | None = None
    """The `mm_per_pixel` of weights that lack `trained_sizes`. It is refused on a picture that `is_resized`."""
    thresholds: WearThresholds = field(default_factory=WearThresholds, kw_only=True)

    looks_for_flaws = True
    takes = (*Pipeline.takes, "direction", "limits", "wear_limit")

    def size_names(self) -> tuple[str, ...]:
        return "vb_max", "vb_mean"

    def run(self, network: Network, frames: list[Frame], options: JobOptions) -> Iterator[Wear]:
        rig = RigStats(**self.rig)
        sharpen = partial(self._sharpen, network) if self.sharpening else None
        uses_saved_scale = self.saved_scale is not None and options.mm_per_pixel == self.saved_scale
        for frame in frames:
            if uses_saved_scale and is_resized(frame.size, rig):
                yield self.refuse(frame, RESIZED, options)
                continue
            picture = at_working_size(frame, rig.shrink, rig.colour, sharpen)
            if fault := check_picture(picture, rig, self.thresholds):
                yield self.refuse(frame, fault, options)
                continue
            evidence = evidence_of(network, normalize_exposure(picture, BRIGHTEST))
            yield self._measure(frame, evidence, rig, options)

    def refuse(self, frame: Frame, reason: str, options: JobOptions) -> Wear:
        return Wear(frame, outlines=[], reason=reason, confidence=0.0, options=options)

    def _sharpen(self, network: Network, frame: Frame) -> np.ndarray:
        def sharpener(images: np.ndarray, stage: str = MAIN) -> dict[str, np.ndarray]:
            return network(images, SHARPEN + stage)

        return SuperResolutionPipeline(**self.sharpening or {}).enlarge(sharpener, frame)

    def _measure(self, frame: Frame, evidence: SegOutput, rig: RigStats, options: JobOptions) -> Wear:
        if edge_in_view(evidence) < rig.needed_edge:
            return self.refuse(frame, NO_TOOL, options)
        thresholds = self.thresholds
        [logits] = evidence.flaw
        needed = thresholds.piece_confidence if options.threshold is None else options.threshold
        needed = min(max(needed, 1e-6), 1 - 1e-6)
        least_area = thresholds.least_piece * rig.least_land / _WEAR_CELL
        pieces = outlines_of(logits, math.log(needed / (1 - needed)), least_area)
        confidence = confidence_of(evidence, thresholds)
        if not pieces or confidence < rig.needed_confidence:
            doubtful_area = np.count_nonzero(logits > thresholds.doubtful_logit) * _WEAR_CELL
            doubt = float(doubtful_area / max(rig.least_land, 1))
            reason = UNCLEAR if doubt > thresholds.most_doubt else None
            return Wear(frame, outlines=[], reason=reason, confidence=max(0.0, 1 - doubt), options=options)
        height, width = (side - side % max(1, int(rig.shrink)) for side in frame.size)  # as far as `shrink_frame` reads
        outlines = [rescale_outline(piece, logits.shape, (height, width)) for piece in pieces]
        return Wear(frame, outlines, None, confidence, options, *width_of(outlines, options.direction, thresholds))
