"""PoolHED's pipelines: find the pool in the whole frame, look closer at it, and give its outline if the looks agree."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import cv2
import numpy as np

from indzoo.camera import Frame, JobOptions, Slices
from indzoo.geometry import outline_iou, rescale_outline, trace_region, trace_ridge
from indzoo.pipelines.base import MAIN, Network, Pipeline, as_batch
from indzoo.pipelines.resizing import resize_frame
from indzoo.results.pool import Pool

REFINE = "refine"  # the stage of a second, finer network

# A window's side over the pool's extent.
_CLOSE = 1.6
_CLOSEST = 1.45  # for the refiner
_STILL_CLOSE = (1.25, 2.1)
_WITH_SURROUNDINGS = 4.0

_MOST_OBLONG = 1.6  # a window's long side over its short one
_SMALLEST_WINDOW = 32  # in pixels
_SMALLEST_POOL = 9  # in pixels of area
_MOST_CLOSE_LOOKS = 3
_LARGE_FRAME = 4  # times the network's size; in a larger one, the first look can miss a pool

# Between these values, the confidence that is allowed goes from one end to the other.
_AGREEMENT = (0.3, 0.6)  # the IoU of the close outline and a wider look's
_SEEN_FROM_AFAR = (0.0, 0.4)  # the wider look's own confidence
_RAGGED = (1.1, 1.35)  # the outline's length over that of its convex hull

# The IoU from which the refiner's outline is taken: as a rule, and if it is clearly the crisper one.
_SAME_OUTLINE, _SIMILAR_OUTLINE = 0.92, 0.6
_CRISP, _CRISPER_BY = 0.87, 0.04

_FOLLOWS_ON = 0.85  # the IoU with the last frame's outline from which one look is enough
_FOLLOWED_FRAMES = 50  # after so many, the whole frame is searched again
_RIDGE_WIDTH = 0.05  # of the paper's thick edges, as a share of the window
_RIDGE_SHARE = 0.45  # of the strong edges, which the outline must hold for full confidence

_ADVICE = "label a few frames of this camera and fit on them"
_MERE_TRACE = 0.1  # with less confidence, there is nothing to call an outline


class Traced(NamedTuple):
    contour: np.ndarray | None
    """In the pixels of `edge_map`."""
    confidence: float
    edge_map: np.ndarray
    crispness: float = 0.0
    """The IoU that the network's own probabilities promise."""


class Look(NamedTuple):
    """What the network makes of one window of a frame."""

    window: Slices
    contour: np.ndarray | None
    """In the frame's pixels."""
    confidence: float
    edge_map: np.ndarray
    crispness: float
    stage: str


class _Followed(NamedTuple):
    look: Look
    next_frame: tuple[object, ...]
    frames: int


@dataclass(frozen=True)
class PoolPipeline(Pipeline[Pool]):
    size: int
    """The side of the square that the network works at."""
    refiner_size: int | None = None

    default_threshold: ClassVar[float]

    def trace(self, maps: dict[str, np.ndarray]) -> Traced:
        """One outline from the network's maps of one or two views of a window."""
        raise NotImplementedError

    def run(self, network: Network, frames: list[Frame], options: JobOptions) -> Iterator[Pool]:
        threshold = self.default_threshold if options.threshold is None else options.threshold
        for frame in frames:
            last, options.memory = options.memory, None
            look = None
            if last and last.next_frame == (frame.source, frame.size, frame.index) and last.frames < _FOLLOWED_FRAMES:
                look = self.follow(network, frame, last.look, threshold)
            followed = last.frames + 1 if look else 0
            look = look or self.search(network, frame)
            reason = _why_withheld(look, threshold, frame, options)
            if reason is None and frame.time is not None:
                options.memory = _Followed(look, (frame.source, frame.size, frame.index + 1), followed)
            yield Pool(
                frame, look.confidence, None if reason else look.contour, reason, look.edge_map, look.window, options
            )

    def search(self, network: Network, frame: Frame) -> Look:
        """Closes in until the pool is well framed. A droplet or a glint can pass for a pool only from close by."""
        wide = look = self.look(network, frame, frame.whole)
        if look.contour is None and max(frame.size) > _LARGE_FRAME * self.size:
            look = self.look(network, frame, _likeliest_part(look, frame))
        for _ in range(_MOST_CLOSE_LOOKS):
            if look.contour is None:
                return look
            look = self.look(network, frame, _around(look.contour, _CLOSE, frame), mirror_too=True)
            if _is_well_framed(look, frame):
                break
        if look.contour is None:
            return look
        if is_cut_by_window(look.contour, look.window, frame):
            return look._replace(confidence=min(look.confidence, _MERE_TRACE))
        surroundings = _around(look.contour, _WITH_SURROUNDINGS, frame)
        if _extent(surroundings).prod() < np.prod(frame.size) / 2:
            wide = self.look(network, frame, surroundings)
        allowed = min(
            _rising(outline_iou(look.contour, wide.contour), _AGREEMENT), _rising(wide.confidence, _SEEN_FROM_AFAR)
        )
        look = look._replace(confidence=min(look.confidence, allowed))
        return self.refine(network, frame, look) if self.refiner_size and look.confidence >= _MERE_TRACE else look

    def refine(self, network: Network, frame: Frame, look: Look) -> Look:
        """The refiner knows fewer kinds of weld, so it may correct an outline but never find one."""
        assert look.contour is not None
        fine = self.look(network, frame, _around(look.contour, _CLOSEST, frame), stage=REFINE)
        is_crisper = fine.crispness >= max(_CRISP, look.crispness + _CRISPER_BY)
        needed = _SIMILAR_OUTLINE if is_crisper else _SAME_OUTLINE
        if fine.confidence < self.default_threshold or outline_iou(fine.contour, look.contour) < needed:
            return look
        return fine._replace(confidence=look.confidence)

    def follow(self, network: Network, frame: Frame, last: Look, threshold: float) -> Look | None:
        """One look where the pool was in the last frame, if that settles it."""
        window = last.window
        if last.contour is not None and not _is_well_framed(last, frame):
            window = _around(last.contour, _CLOSE, frame)
        look = self.look(network, frame, window, stage=last.stage)
        if look.stage == REFINE:
            look = look._replace(confidence=min(look.confidence, last.confidence))
        return look if look.confidence >= threshold and outline_iou(look.contour, last.contour) >= _FOLLOWS_ON else None

    def look(self, network: Network, frame: Frame, window: Slices, mirror_too: bool = False, stage: str = MAIN) -> Look:
        side = self.refiner_size if self.refiner_size and stage == REFINE else self.size
        image = resize_frame(frame, window, (side, side))
        maps = network(as_batch([image, image[:, ::-1]] if mirror_too else [image]), stage)
        if mirror_too:
            maps = {name: np.stack([own[0], own[1, ..., ::-1]]) if own.ndim == 4 else own for name, own in maps.items()}
        contour, confidence, edge_map, crispness = self.trace(maps)
        if contour is None:
            return Look(window, None, 0.0, edge_map, crispness, stage)
        width, height = _extent(window)
        contour = rescale_outline(contour, edge_map.shape, (height, width)) + _corner(window).astype(np.float32)
        return Look(
            window,
            contour,
            confidence if cv2.contourArea(contour) >= _SMALLEST_POOL else 0.0,
            edge_map,
            crispness,
            stage,
        )


class RidgePoolPipeline(PoolPipeline):
    """The strongest closed path through a map of thick edges."""

    default_threshold = 0.9  # a class-balanced edge map is bright even on faint edges

    def search(self, network: Network, frame: Frame) -> Look:
        """One look, as in the paper. From closer by, this network only finds more edges."""
        return self.look(network, frame, frame.whole)

    def follow(self, network: Network, frame: Frame, last: Look, threshold: float) -> None:
        return None

    def trace(self, maps: dict[str, np.ndarray]) -> Traced:
        edges = maps["edge_probability"][:, 0].mean(0)
        contour, strength = trace_ridge(edges)
        # A pool's outline is the one strong line in view. A path through a bead's or a photo's edges is one of many.
        near = np.zeros(edges.shape, np.uint8)
        cv2.polylines(near, [np.rint(contour).astype(np.int32)], True, 1, max(3, round(len(edges) * _RIDGE_WIDTH)))
        strong = edges**8
        share = float(strong[near > 0].sum() / (strong.sum() + 1e-9))
        return Traced(contour, strength * min(1.0, share / _RIDGE_SHARE), edges)


class DistancePoolPipeline(PoolPipeline):
    """The zero line of a map of signed distances."""

    default_threshold = 0.6

    def trace(self, maps: dict[str, np.ndarray]) -> Traced:
        distance, edges = maps["distance"][:, 0].mean(0), maps["coarse_edges"][:, 0].mean(0)
        contour = trace_region(distance)
        if contour is None:
            return Traced(None, 0.0, edges)
        detour = cv2.arcLength(contour, True) / max(1e-6, cv2.arcLength(cv2.convexHull(contour), True))
        confidence = min(float(maps["confidence"].mean()), 1 - _rising(detour, _RAGGED))
        region = maps["coarse_region"][:, 0].mean(0)
        inside = cv2.resize(distance, region.shape[::-1], interpolation=cv2.INTER_AREA) > 0
        return Traced(
            contour, confidence, edges, float(region[inside].sum() / max(1, np.maximum(region, inside).sum()))
        )


def _why_withheld(look: Look, threshold: float, frame: Frame, options: JobOptions) -> str | None:
    if look.contour is None or look.confidence == 0 or look.confidence < min(threshold, _MERE_TRACE):
        return f"No pool was found. If there is one, {_ADVICE}."
    if look.confidence < threshold:
        return f"The outline is too doubtful to measure. If this is a pool, {_ADVICE}."
    if options.perspective and not options.perspective.shows(look.contour + frame.origin):
        return "The pool lies beyond the plate's horizon. Check the corners of the rectangle."
    return None


def _rising(value: float, between: tuple[float, float]) -> float:
    return float(np.interp(value, between, (0, 1)))


def _likeliest_part(look: Look, frame: Frame) -> Slices:
    """A quarter of the frame's side, around the strongest edge of a look at all of it."""
    peak = rescale_outline(np.array([cv2.minMaxLoc(look.edge_map)[3]]), look.edge_map.shape, frame.size)
    reach = np.array(frame.size[::-1]) / 8
    return _around(np.concatenate([peak - reach, peak + reach]), 1, frame)


def _corner(window: Slices) -> np.ndarray:
    return np.array([window[1].start, window[0].start])


def _extent(window: Slices) -> np.ndarray:
    return np.array([window[1].stop, window[0].stop]) - _corner(window)


def _around(contour: np.ndarray, margin: float, frame: Frame) -> Slices:
    """A window `margin` times the outline's size, moved and cut to lie within the frame."""
    lowest, highest, room = contour.min(0) + 0.5, contour.max(0) + 0.5, np.array(frame.size[::-1])
    extent = np.maximum(highest - lowest, (highest - lowest).max() / _MOST_OBLONG) * margin
    extent = np.minimum(np.maximum(np.rint(extent), _SMALLEST_WINDOW), room).astype(int)
    left, top = np.rint((lowest + highest - extent) / 2).clip(0, room - extent).astype(int).tolist()
    return slice(top, top + int(extent[1])), slice(left, left + int(extent[0]))


def is_cut_by_window(contour: np.ndarray, window: Slices, frame: Frame) -> bool:
    """Whether an outline ends at a side of its window that is not the frame's, and so is no pool's own edge."""
    first, last = _corner(window), _corner(window) + _extent(window) - 1
    before = (contour.min(0) <= first) & (first > 0)
    after = (contour.max(0) >= last) & (last < np.array(frame.size[::-1]) - 1)
    return bool((before | after).any())


def _is_well_framed(look: Look, frame: Frame) -> bool:
    if look.contour is None:
        return False
    tightest, loosest = (_around(look.contour, margin, frame) for margin in _STILL_CLOSE)
    holds = all(
        own.start <= tight.start and tight.stop <= own.stop for own, tight in zip(look.window, tightest, strict=True)
    )
    return holds and bool((_extent(look.window) <= _extent(loosest)).all())
