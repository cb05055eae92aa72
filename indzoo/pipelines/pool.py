"""PoolHED's pipelines: a frame is resized, and one closed outline is traced in the network's maps."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from indzoo.camera import Camera, Frame
from indzoo.geometry import measure, rescaled, trace_region, trace_ridge
from indzoo.pipelines.base import Network, Pipeline, as_batch
from indzoo.pipelines.resizing import resized
from indzoo.results.pool import Pool

_SMALLEST_POOL = 1e-4  # as a share of the frame


class Traced(NamedTuple):
    contour: np.ndarray | None
    """In the pixels of `edge_map`."""
    confidence: float
    edge_map: np.ndarray


@dataclass(frozen=True)
class Outlining(Pipeline[Pool]):
    size: int
    """The side of the square that the network works at."""

    default_threshold: ClassVar[float]

    def trace(self, maps: dict[str, np.ndarray]) -> Iterator[Traced]:
        raise NotImplementedError

    def run(self, network: Network, frames: list[Frame], camera: Camera) -> Iterator[Pool]:
        threshold = self.default_threshold if camera.threshold is None else camera.threshold
        maps = network(as_batch([resized(frame, frame.whole, (self.size, self.size)) for frame in frames]))
        for frame, (contour, confidence, edge_map) in zip(frames, self.trace(maps), strict=True):
            found = None
            if contour is None or measure(contour).area < _SMALLEST_POOL * edge_map.size:
                confidence = 0.0
            elif confidence >= threshold:
                found = rescaled(contour, edge_map.shape, frame.size)
            yield Pool(frame, confidence, found, edge_map, camera.mm_per_pixel, camera.direction)


class RidgeOutlining(Outlining):
    """The strongest closed path through a map of thick edges."""

    default_threshold = 0.9  # a class-balanced edge map is bright even on faint edges

    def trace(self, maps: dict[str, np.ndarray]) -> Iterator[Traced]:
        for edges in maps["edge_probability"][:, 0]:
            yield Traced(*trace_ridge(edges), edges)


class DistanceOutlining(Outlining):
    """The zero line of a map of signed distances."""

    batch_size = 4
    default_threshold = 0.85

    def trace(self, maps: dict[str, np.ndarray]) -> Iterator[Traced]:
        for distance, confidence, edges in zip(maps["distance"], maps["confidence"], maps["coarse_edges"], strict=True):
            yield Traced(trace_region(distance[0]), float(confidence), edges[0])
