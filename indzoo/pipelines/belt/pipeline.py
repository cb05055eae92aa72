"""A scan of any length is turned upright, separated piece by piece, and inspected."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import batched

import numpy as np

from indzoo.camera import Frame, JobOptions, Slices
from indzoo.defects import COARSEST_STRIDE, REACH, STRIDE, Defect
from indzoo.pipelines.base import Network, Pipeline, as_batch
from indzoo.pipelines.belt.inspection import Inspection, inspect_layers, verdict_of
from indzoo.pipelines.belt.orientation import ScanOrientation, find_orientation
from indzoo.pipelines.belt.rescore import rescore_rotated
from indzoo.pipelines.belt.thresholds import BeltThresholds
from indzoo.pipelines.tiling import blend_weights, run_tiled, windows
from indzoo.results.separated import MEASURES, Separated, measures_of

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
    takes = (*Pipeline.takes, "limits")

    def size_names(self) -> tuple[str, ...]:
        return MEASURES

    def separate(self, network: Network, frame: Frame) -> tuple[np.ndarray, np.ndarray | None]:
        """Returns a whole scan's layers, and their defect maps if the model has a detector."""
        raise NotImplementedError

    def run(self, network: Network, frames: list[Frame], options: JobOptions) -> Iterator[Separated]:
        thresholds = self.thresholds
        if options.threshold is not None:
            thresholds = replace(thresholds, defect_score=options.threshold)
        for frame in frames:
            orientation = find_orientation(frame, thresholds)
            upright = orientation.upright(frame)
            separated, maps = self.separate(network, upright)
            layers = dict(zip(self.layers, separated, strict=True))
            rescore = partial(rescore_rotated, network, upright) if self.looks_again else None
            found = inspect_layers(upright, layers, maps, orientation, thresholds, rescore)
            found = _to_frame_terms(found, frame, orientation, options.mm_per_pixel or 1)
            verdict, reason = verdict_of(found, measures_of(found.geometry), options.tolerances)
            yield Separated(
                frame,
                layers={name: orientation.layer_in(frame, layer) for name, layer in layers.items()},
                defects=found.defects,
                doubts=found.doubts,
                geometry=found.geometry,
                verdict=verdict,
                reason=reason,
                unit=options.unit,
            )

    def refuse(self, frame: Frame, reason: str, options: JobOptions) -> Separated:
        return Separated(
            frame, layers={}, defects=None, doubts=[], geometry={}, verdict="review", reason=reason, unit=options.unit
        )


def _to_frame_terms(found: Inspection, frame: Frame, orientation: ScanOrientation, pixel_size: float) -> Inspection:
    """Returns the inspection with boxes in the pixels of the scan as it came, and sizes in the user's unit."""
    factor = orientation.shrink * pixel_size

    def convert(defect: Defect) -> Defect:
        x, y = defect.spot
        return replace(
            defect,
            box=orientation.box_in(frame, defect.box),
            spot=orientation.box_in(frame, (x, y, x + 1, y + 1))[:2],
            length=defect.length * factor,
            width=defect.width * factor,
        )

    return replace(
        found,
        geometry={name: geometry.scaled(factor) for name, geometry in found.geometry.items()},
        defects=None if found.defects is None else [convert(defect) for defect in found.defects],
        doubts=[convert(doubt) for doubt in found.doubts],
    )


class TiledBeltPipeline(BeltPipeline):
    """Separates in tiles with a halo, which join without seams because the network normalises nothing."""

    def separate(self, network: Network, frame: Frame) -> tuple[np.ndarray, np.ndarray]:
        def run_on(part: Slices) -> dict[str, np.ndarray]:
            return network(as_batch([frame.grey(part)]))

        strides = {"layers": 1, "defect_probability": STRIDE}
        maps = run_tiled(run_on, frame.size, strides, self.tile, REACH, COARSEST_STRIDE)
        return maps["layers"], maps["defect_probability"]


@dataclass(frozen=True)
class BlendedBeltPipeline(BeltPipeline):
    """Separates one layer. Instance norm makes each window differ, so they are blended before defects are sought."""

    detects: bool

    def separate(self, network: Network, frame: Frame) -> tuple[np.ndarray, np.ndarray | None]:
        total, weight = np.zeros(frame.size, np.float32), np.zeros(frame.size, np.float32)
        for batch in batched(windows(frame.size, (self.tile, self.tile)), _WINDOWS_AT_A_TIME, strict=False):
            separated = network(as_batch([frame.grey(part) for part in batch]), "separate")["layers"]
            for part, layer in zip(batch, separated[:, 0], strict=True):
                feathering = blend_weights(part)
                total[part] += layer * feathering
                weight[part] += feathering
        layer = np.minimum(total / weight, 1, out=total)
        if not self.detects:
            return layer[None], None

        def detect(part: Slices) -> dict[str, np.ndarray]:
            return network(as_batch([layer[part]]), "detect")

        maps = run_tiled(detect, frame.size, {"defect_probability": STRIDE}, _DETECTOR_TILE, REACH, COARSEST_STRIDE)
        return layer[None], maps["defect_probability"]
