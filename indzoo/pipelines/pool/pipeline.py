"""Find the pool in the whole frame, look closer at it, and give its outline if the looks agree."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import cv2
import numpy as np

from indzoo.camera import Frame, JobOptions, Slices
from indzoo.geometry import outline_iou, rescale_outline, trace_region, trace_ridge
from indzoo.pipelines.base import MAIN, Network, Pipeline, as_batch
from indzoo.pipelines.pool.thresholds import PoolThresholds
from indzoo.pipelines.pool.windows import corner_of, extent_of, frame_outline, is_cut_by_window, is_well_framed
from indzoo.pipelines.resizing import resize_frame
from indzoo.results.pool import Pool

REFINE = "refine"  # the stage of a second, finer network

_ADVICE = "label a few frames of this camera and fit on them"


class Trace(NamedTuple):
    """An outline in the network's maps."""

    contour: np.ndarray | None
    """In the pixels of `edge_map`."""
    confidence: float
    edge_map: np.ndarray
    crispness: float = 0.0
    """The IoU that the network's probabilities promise."""


class Look(NamedTuple):
    """What the network makes of one window of a frame."""

    window: Slices
    contour: np.ndarray | None
    """In the frame's pixels."""
    confidence: float
    edge_map: np.ndarray
    crispness: float
    stage: str

    def cap_confidence(self, *caps: float) -> Look:
        return self._replace(confidence=min(self.confidence, *caps))


@dataclass(frozen=True)
class PoolPipeline(Pipeline[Pool]):
    size: int
    """The side of the square that the network works at."""
    refiner_size: int | None = None
    thresholds: PoolThresholds = field(default_factory=PoolThresholds, kw_only=True)

    takes = (*Pipeline.takes, "direction", "rectangle", "rectangle_mm", "limits", "width_limits", "length_limits")

    @property
    def default_threshold(self) -> float:
        return self.thresholds.confidence

    def trace(self, maps: dict[str, np.ndarray]) -> Trace:
        """Returns one outline from the network's maps of one or two views of a window."""
        raise NotImplementedError

    def run(self, network: Network, frames: list[Frame], options: JobOptions) -> Iterator[Pool]:
        return PoolTracker(self).run(network, frames, options)

    def size_names(self) -> tuple[str, ...]:
        return "width", "length"

    def refuse(self, frame: Frame, reason: str, options: JobOptions) -> Pool:
        no_edges = np.zeros((1, 1), np.float32)
        return Pool(
            frame, 0.0, pixel_contour=None, reason=reason, edge_map=no_edges, window=frame.whole, options=options
        )

    def new_tracker(self) -> PoolTracker:
        return PoolTracker(self)

    def search(self, network: Network, frame: Frame) -> Look:
        """Closes in until the pool is well framed. A droplet or a glint can pass for a pool only from close by."""
        thresholds = self.thresholds
        wide = look = self.look(network, frame, frame.whole)
        if look.contour is None and max(frame.size) > thresholds.large_frame * self.size:
            look = self.look(network, frame, self._likeliest_window(look, frame))
        for _ in range(thresholds.most_close_looks):
            if look.contour is None:
                break
            window = frame_outline(look.contour, thresholds.close_zoom, frame, thresholds)
            look = self.look(network, frame, window, mirror_too=True)
            if look.contour is not None and is_well_framed(look.contour, window, frame, thresholds):
                break
        if look.contour is None:
            return look
        if is_cut_by_window(look.contour, look.window, frame):
            return look.cap_confidence(thresholds.no_pool_confidence)

        surroundings = frame_outline(look.contour, thresholds.wide_zoom, frame, thresholds)
        if extent_of(surroundings).prod() < np.prod(frame.size) / 2:
            wide = self.look(network, frame, surroundings)
        look = look.cap_confidence(
            _ramp(outline_iou(look.contour, wide.contour), thresholds.wide_iou),
            _ramp(wide.confidence, thresholds.wide_confidence),
        )
        if self.refiner_size and look.confidence >= thresholds.no_pool_confidence:
            return self.refine(network, frame, look)
        return look

    def refine(self, network: Network, frame: Frame, look: Look) -> Look:
        """Returns the refiner's look if it agrees. It knows fewer kinds of weld, so it may correct but never find."""
        assert look.contour is not None
        thresholds = self.thresholds
        window = frame_outline(look.contour, thresholds.refiner_zoom, frame, thresholds)
        fine = self.look(network, frame, window, stage=REFINE)
        is_crisper = fine.crispness >= max(thresholds.least_crispness, look.crispness + thresholds.crispness_gain)
        needed_iou = thresholds.crisper_refiner_iou if is_crisper else thresholds.refiner_iou
        if fine.confidence < self.default_threshold or outline_iou(fine.contour, look.contour) < needed_iou:
            return look
        return fine._replace(confidence=look.confidence)

    def follow(self, network: Network, frame: Frame, last: Look, threshold: float) -> Look | None:
        """Returns one look where the pool was in the last frame, if that settles it."""
        thresholds, window = self.thresholds, last.window
        if last.contour is not None and not is_well_framed(last.contour, window, frame, thresholds):
            window = frame_outline(last.contour, thresholds.close_zoom, frame, thresholds)
        look = self.look(network, frame, window, stage=last.stage)
        if look.stage == REFINE:
            look = look.cap_confidence(last.confidence)
        if look.confidence < threshold or outline_iou(look.contour, last.contour) < thresholds.tracking_iou:
            return None
        return look

    def look(self, network: Network, frame: Frame, window: Slices, mirror_too: bool = False, stage: str = MAIN) -> Look:
        side = self.refiner_size if self.refiner_size and stage == REFINE else self.size
        image = resize_frame(frame, window, (side, side))
        if mirror_too:
            maps = network(as_batch([image, image[:, ::-1]]), stage)
            maps = {name: _unmirror(pair) for name, pair in maps.items()}
        else:
            maps = network(as_batch([image]), stage)
        contour, confidence, edge_map, crispness = self.trace(maps)
        if contour is not None:
            width, height = extent_of(window)
            contour = rescale_outline(contour, edge_map.shape, (height, width)) + corner_of(window).astype(np.float32)
        if contour is None or cv2.contourArea(contour) < self.thresholds.least_area:
            confidence = 0.0
        return Look(window, contour, confidence, edge_map, crispness, stage)

    def why_withheld(self, look: Look, threshold: float, frame: Frame, options: JobOptions) -> str | None:
        """Returns the reason not to give the look's outline, if there is one."""
        least_confidence = min(threshold, self.thresholds.no_pool_confidence)
        if look.contour is None or look.confidence == 0 or look.confidence < least_confidence:
            return f"No pool was found. If there is one, {_ADVICE}."
        if look.confidence < threshold:
            return f"The outline is too doubtful to measure. If this is a pool, {_ADVICE}."
        if options.perspective and not options.perspective.shows(look.contour + frame.origin):
            return "The pool lies beyond the plate's horizon. Check the corners of the rectangle."
        return None

    def _likeliest_window(self, look: Look, frame: Frame) -> Slices:
        """Returns a quarter of the frame's side, round the strongest edge of a look at all of it."""
        *_, strongest = cv2.minMaxLoc(look.edge_map)
        peak = rescale_outline(np.array([strongest]), look.edge_map.shape, frame.size)
        reach = np.array(frame.size[::-1]) / 8
        return frame_outline(np.concatenate([peak - reach, peak + reach]), 1, frame, self.thresholds)


class PoolTracker:
    """Runs a pipeline over one stream, and remembers where the pool was in a video's last frame."""

    def __init__(self, pipeline: PoolPipeline) -> None:
        self.pipeline = pipeline
        self.last_look: Look | None = None
        self.next_frame: tuple[object, ...] = ()
        """The source, size and index of the frame that `last_look` is good for."""
        self.tracked_frames = 0
        """How many have passed since the last search."""

    def run(self, network: Network, frames: list[Frame], options: JobOptions) -> Iterator[Pool]:
        threshold = self.pipeline.default_threshold if options.threshold is None else options.threshold
        for frame in frames:
            look = self._follow(network, frame, threshold)
            self.tracked_frames = self.tracked_frames + 1 if look else 0
            look = look or self.pipeline.search(network, frame)
            reason = self.pipeline.why_withheld(look, threshold, frame, options)
            self.last_look = look if reason is None and frame.time is not None else None
            self.next_frame = frame.source, frame.size, frame.index + 1
            contour = None if reason else look.contour
            yield Pool(frame, look.confidence, contour, reason, look.edge_map, look.window, options)

    def _follow(self, network: Network, frame: Frame, threshold: float) -> Look | None:
        if self.last_look is None or self.next_frame != (frame.source, frame.size, frame.index):
            return None
        if self.tracked_frames >= self.pipeline.thresholds.most_tracked_frames:
            return None
        return self.pipeline.follow(network, frame, self.last_look, threshold)


class RidgePoolPipeline(PoolPipeline):
    """The outline is the strongest closed path through a map of thick edges."""

    @property
    def default_threshold(self) -> float:
        return self.thresholds.ridge_confidence

    def search(self, network: Network, frame: Frame) -> Look:
        """Looks once, as in the paper. From closer by, this network only finds more edges."""
        return self.look(network, frame, frame.whole)

    def follow(self, network: Network, frame: Frame, last: Look, threshold: float) -> None:
        return None

    def trace(self, maps: dict[str, np.ndarray]) -> Trace:
        edges = maps["edge_probability"][:, 0].mean(0)
        contour, strength = trace_ridge(edges)
        # A pool's outline is the one strong line in view. A path through a bead's or a photo's edges is one of many.
        near = np.zeros(edges.shape, np.uint8)
        thickness = max(3, round(len(edges) * self.thresholds.ridge_width))
        cv2.polylines(near, [np.rint(contour).astype(np.int32)], True, 1, thickness)
        strong = edges**8
        share = float(strong[near > 0].sum() / (strong.sum() + 1e-9))
        return Trace(contour, strength * min(1.0, share / self.thresholds.ridge_share), edges)


class DistancePoolPipeline(PoolPipeline):
    """The outline is the zero line of a map of signed distances."""

    def trace(self, maps: dict[str, np.ndarray]) -> Trace:
        distance, edges = maps["distance"][:, 0].mean(0), maps["coarse_edges"][:, 0].mean(0)
        contour = trace_region(distance)
        if contour is None:
            return Trace(None, 0.0, edges)
        raggedness = cv2.arcLength(contour, True) / max(1e-6, cv2.arcLength(cv2.convexHull(contour), True))
        confidence = min(float(maps["confidence"].mean()), 1 - _ramp(raggedness, self.thresholds.raggedness))
        region = maps["coarse_region"][:, 0].mean(0)
        inside = cv2.resize(distance, region.shape[::-1], interpolation=cv2.INTER_AREA) > 0
        crispness = float(region[inside].sum() / max(1, np.maximum(region, inside).sum()))
        return Trace(contour, confidence, edges, crispness)


def _unmirror(pair: np.ndarray) -> np.ndarray:
    """Returns an output for an image and its mirror image, with the second map mirrored back."""
    return np.stack([pair[0], pair[1, ..., ::-1]]) if pair.ndim == 4 else pair


def _ramp(value: float, ends: tuple[float, float]) -> float:
    """Returns 0 up to the first end, 1 from the second, and a straight line between them."""
    return float(np.interp(value, ends, (0, 1)))
