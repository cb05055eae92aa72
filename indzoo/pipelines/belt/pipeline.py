"""A scan of any length is turned upright, separated piece by piece, and inspected."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from indzoo.camera import Frame, JobOptions
from indzoo.defects import COARSEST_STRIDE, REACH, STRIDE, Defect
from indzoo.pipelines.base import Network, Pipeline, as_batch
from indzoo.pipelines.belt.inspection import Inspection, inspect_layers, verdict_of
from indzoo.pipelines.belt.limits import read_limits
from indzoo.pipelines.belt.orientation import ScanOrientation, find_orientation
from indzoo.pipelines.belt.rescore import rescore_rotated
from indzoo.pipelines.belt.thresholds import BeltThresholds
from indzoo.pipelines.tiling import blend_weights, tiles, windows
from indzoo.results.separated import Separated, measures_of

_WINDOWS_AT_A_TIME = 8
_DETECTOR_TILE = 1024


@dataclass(frozen=True)
class BeltPipeline(Pipeline[Separated]):
    layers: Sequence[str]
    tile: int
    looks_again: bool = field(default=False, kw_only=True)
    """Whether the network has the stage that scores each finding again, and names its kind."""
    thresholds: BeltThresholds = field(default_factory=BeltThresholds, kw_only=True)

    looks_for_flaws = True

    def separate(self, network: Network, frame: Frame) -> tuple[np.ndarray, np.ndarray | None]:
        """A whole scan's layers, and their defect maps if the model has a detector."""
        raise NotImplementedError

    def run(self, network: Network, frames: list[Frame], options: JobOptions) -> Iterator[Separated]:
        thresholds = self.thresholds
        if options.threshold is not None:
            thresholds = replace(thresholds, defect_score=options.threshold)
        unit = "mm" if options.mm_per_pixel else "px"
        limits = read_limits(options.limits, unit)
        for frame in frames:
            orientation = find_orientation(frame, thresholds)
            upright = orientation.upright(frame)
            separated, maps = self.separate(network, upright)
            layers = dict(zip(self.layers, separated, strict=True))
            rescore = partial(rescore_rotated, network, upright) if self.looks_again else None
            found = inspect_layers(upright, layers, maps, orientation, thresholds, rescore)
            found = _in_users_terms(found, frame, orientation, options.mm_per_pixel or 1)
            verdict, reason = verdict_of(found, measures_of(found.geometry), limits)
            layers = {name: orientation.layer_in(frame, layer) for name, layer in layers.items()}
            yield Separated(frame, layers, found.defects, found.doubts, found.geometry, verdict, reason, unit)

    def empty_maps(self, frame: Frame) -> np.ndarray:
        return np.empty((len(self.layers), *(-(-side // STRIDE) for side in frame.size)), np.float32)


def _in_users_terms(found: Inspection, frame: Frame, orientation: ScanOrientation, pixel_size: float) -> Inspection:
    """Boxes in the scan's own pixels, and sizes in the user's unit."""
    factor = orientation.shrink * pixel_size

    def placed(own: Defect) -> Defect:
        x, y = own.spot
        box, spot = orientation.box_in(frame, own.box), orientation.box_in(frame, (x, y, x + 1, y + 1))[:2]
        return replace(own, box=box, spot=spot, length=own.length * factor, width=own.width * factor)

    return replace(
        found,
        geometry={name: own.scaled(factor) for name, own in found.geometry.items()},
        defects=found.defects and list(map(placed, found.defects)),
        doubts=list(map(placed, found.doubts)),
    )


class TiledBeltPipeline(BeltPipeline):
    """For a network that normalises nothing, so that tiles with a halo join without seams."""

    def separate(self, network: Network, frame: Frame) -> tuple[np.ndarray, np.ndarray]:
        layers, maps = np.empty((len(self.layers), *frame.size), np.float32), self.empty_maps(frame)
        for tile in tiles(*frame.size, self.tile, REACH, multiple=COARSEST_STRIDE):
            found, coarse = network(as_batch([frame.grey(tile.read)])), tile.shrunk(STRIDE)
            layers[:, *tile.write] = found["layers"][0, :, *tile.keep]
            maps[:, *coarse.write] = found["defect_probability"][0, :, *coarse.keep]
        return layers, maps


@dataclass(frozen=True)
class BlendedBeltPipeline(BeltPipeline):
    """For one layer. Instance norm makes each window differ, so they are blended before defects are sought."""

    detects: bool

    def separate(self, network: Network, frame: Frame) -> tuple[np.ndarray, np.ndarray | None]:
        total, weight = np.zeros(frame.size, np.float32), np.zeros(frame.size, np.float32)
        parts = windows(frame.size, (self.tile, self.tile))
        for start in range(0, len(parts), _WINDOWS_AT_A_TIME):
            batch = parts[start : start + _WINDOWS_AT_A_TIME]
            separated = network(as_batch([frame.grey(part) for part in batch]), "separate")["layers"]
            for part, layer in zip(batch, separated[:, 0], strict=True):
                feathering = blend_weights(part)
                total[part] += layer * feathering
                weight[part] += feathering
        layer = np.minimum(total / weight, 1, out=total)
        return layer[None], self._defect_maps(network, frame, layer) if self.detects else None

    def _defect_maps(self, network: Network, frame: Frame, layer: np.ndarray) -> np.ndarray:
        maps = self.empty_maps(frame)
        for tile in tiles(*frame.size, _DETECTOR_TILE, REACH, multiple=COARSEST_STRIDE):
            found, coarse = network(as_batch([layer[tile.read]]), "detect"), tile.shrunk(STRIDE)
            maps[:, *coarse.write] = found["defect_probability"][0, :, *coarse.keep]
        return maps
