"""An export in 8 bits: calibrated on what its networks are given for the user's images, and checked on those."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import cv2
import numpy as np

from indzoo.camera import Camera, Frame
from indzoo.errors import InputError
from indzoo.io.files import PathLike
from indzoo.io.sources import count_frames, list_files, read_frames
from indzoo.pipelines.base import MAIN, as_batch
from indzoo.pipelines.inspector import Inspector
from indzoo.results.drift import Drift

_MOST_FRAMES = 100
_MOST_VALUES = 100_000_000  # of each stage's inputs, which are held in memory
_CROP, _SPOILT_PATCHES = 512, 24


class Calibration:
    """Evenly spaced frames of `source`. They are read anew for each pass, as whole scans would fill the memory."""

    def __init__(self, model: Any, source: PathLike) -> None:
        self.model, self.files = model, list_files(source)
        self.spacing = max(1, -(-count_frames(self.files) // _MOST_FRAMES))

    def camera(self) -> Camera:
        """Without a scale or limits, so that sizes are compared in pixels."""
        return Camera(roi=self.model.camera.get("roi"), bit_depth=self.model.bit_depth)

    def frames(self) -> Iterator[Frame]:
        return islice(read_frames(self.files, self.camera()), 0, None, self.spacing)

    def batches(self, original: Inspector[Any]) -> dict[str, list[np.ndarray]]:
        """What each stage of the network is given."""
        usual, spoilt, pipeline = _Recorder(original.run_network), _Recorder(original.run_network), original.pipeline()
        for frame in self.frames():
            list(pipeline.run(usual, [frame], self.camera()))
            if pipeline.looks_for_flaws:
                list(pipeline.run(spoilt, [_spoilt(frame, spoilt.rng)], self.camera()))
        if not usual.batches:
            raise InputError("The model can inspect none of the images for int8. Give usual ones from its own line.")
        if MAIN not in usual.batches and not pipeline.looks_for_flaws:  # other programs still run that stage
            for frame in self.frames():
                usual(as_batch([frame.grey()[:_CROP, :_CROP]]))
        stages = {*usual.batches, *spoilt.batches} - set(pipeline.float_stages)
        return {stage: usual.batches[stage] + spoilt.batches[stage] for stage in sorted(stages)}

    def drift(self, original: Inspector[Any], copy: Inspector[Any]) -> Drift:
        drift = Drift()
        for frame in self.frames():
            [before], [after] = (own.inspect([frame], self.camera()) for own in (original, copy))
            drift.add(before, after)
        return drift


class _Recorder:
    """A network that keeps its inputs; when they grow too many, a random part of them."""

    def __init__(self, network: Callable[..., dict[str, np.ndarray]]) -> None:
        self.network, self.rng = network, np.random.default_rng(0)
        self.batches: dict[str, list[np.ndarray]] = defaultdict(list)

    def __call__(self, images: np.ndarray, stage: str = MAIN) -> dict[str, np.ndarray]:
        kept = self.batches[stage]
        kept.append(np.array(images, np.float32))
        while len(kept) > 1 and sum(batch.size for batch in kept) > _MOST_VALUES:
            kept.pop(self.rng.integers(len(kept)))
        return self.network(images, stage)


def _spoilt(frame: Frame, rng: np.random.Generator) -> Frame:
    """With patches wiped, shifted, darkened or lit. A defect drives a network far past the values of sound parts, so
    levels that spanned only those would cut it off."""
    pixels, size = frame.pixels.copy(), np.array(frame.size)
    for number in range(_SPOILT_PATCHES):
        extent = rng.permutation([rng.integers(4, 16), rng.integers(8, 120)]).clip(max=size // 4 + 1)
        top, left = rng.integers(size - extent + 1)
        patch = pixels[top : top + extent[0], left : left + extent[1]]
        changes = (cv2.blur(patch, (15, 15)), np.roll(patch, (3, 2), (0, 1)), patch * 0.3, patch * 1.6)
        patch[:] = changes[number % len(changes)].clip(0, frame.white).reshape(patch.shape)
    return replace(frame, pixels=pixels)
