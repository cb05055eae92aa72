"""BeltCycleGAN's pipelines: a scan of any length is separated piece by piece, and its defects are boxed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from indzoo.camera import Camera, Frame
from indzoo.defects import COARSEST_STRIDE, REACH, STRIDE, find_defects
from indzoo.pipelines.base import Network, Pipeline, as_batch
from indzoo.pipelines.tiling import feathered, tiles, windows
from indzoo.results.separated import Separated

_DEFAULT_THRESHOLD = 0.8
_WINDOWS_AT_A_TIME = 8
_DETECTOR_TILE = 1024


@dataclass(frozen=True)
class Separating(Pipeline[Separated]):
    layers: Sequence[str]
    tile: int

    def separate(self, network: Network, frame: Frame) -> tuple[np.ndarray, np.ndarray | None]:
        """A whole scan's layers, and their defect maps if the model has a detector."""
        raise NotImplementedError

    def run(self, network: Network, frames: list[Frame], camera: Camera) -> Iterator[Separated]:
        threshold = _DEFAULT_THRESHOLD if camera.threshold is None else camera.threshold
        for frame in frames:
            layers, maps = self.separate(network, frame)
            defects = None
            if maps is not None:
                defects = find_defects(maps, self.layers, STRIDE, frame.box_of(frame.whole), threshold)
            yield Separated(frame, dict(zip(self.layers, layers, strict=True)), defects)

    def empty_maps(self, frame: Frame) -> np.ndarray:
        return np.empty((len(self.layers), *(-(-side // STRIDE) for side in frame.size)), np.float32)


class TiledSeparating(Separating):
    """For a network that normalises nothing, so that tiles with a halo join without seams."""

    def separate(self, network: Network, frame: Frame) -> tuple[np.ndarray, np.ndarray]:
        layers, maps = np.empty((len(self.layers), *frame.size), np.float32), self.empty_maps(frame)
        for tile in tiles(*frame.size, self.tile, REACH, multiple=COARSEST_STRIDE):
            found, coarse = network(as_batch([frame.grey(tile.read)])), tile.shrunk(STRIDE)
            layers[:, *tile.write] = found["layers"][0, :, *tile.keep]
            maps[:, *coarse.write] = found["defect_probability"][0, :, *coarse.keep]
        return layers, maps


@dataclass(frozen=True)
class BlendedSeparating(Separating):
    """For one layer. Instance norm makes each window differ, so they are blended before defects are sought."""

    detects: bool

    def separate(self, network: Network, frame: Frame) -> tuple[np.ndarray, np.ndarray | None]:
        total, weight = np.zeros(frame.size, np.float32), np.zeros(frame.size, np.float32)
        parts = windows(frame.size, (self.tile, self.tile))
        for start in range(0, len(parts), _WINDOWS_AT_A_TIME):
            batch = parts[start : start + _WINDOWS_AT_A_TIME]
            separated = network(as_batch([frame.grey(part) for part in batch]), "separate")["layers"]
            for part, layer in zip(batch, separated[:, 0], strict=True):
                feathering = feathered(part)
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
