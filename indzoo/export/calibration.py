"""An export in 8 bits: calibrated on what its networks are given for the user's images, and checked on those."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import cv2
import numpy as np

from indzoo.camera import Camera, Frame, JobOptions
from indzoo.errors import InputError, raise_all
from indzoo.export.drift import Drift
from indzoo.io.files import PathLike
from indzoo.io.sources import count_frames, is_video, list_files, read_frames
from indzoo.pipelines.base import MAIN, Tracker, as_batch
from indzoo.pipelines.predictor import Predictor
from indzoo.pipelines.tiling import center_crop
from indzoo.results.base import Result

_MOST_FRAMES = 100
_MOST_VALUES = 100_000_000  # of each stage's inputs, which are held in memory
_LEAST_USUAL = 0.25  # a share of the frames
_BLANK = 2 / 255  # the spread of a blank frame
_CROP = 512
_FLAWS = 24  # that are added to a frame


class Calibration:
    """Evenly spaced frames of `source`. They are read anew for each pass, as whole scans would fill the memory."""

    def __init__(self, model: Any, source: PathLike) -> None:
        files = list_files(source)
        self.model, self.spacing = model, max(1, -(-count_frames(files) // _MOST_FRAMES))
        self.clips = [file for file in files if is_video(file)]
        self.unreadable: set[str] = set()
        self.stills = [file for file in files if not is_video(file)][:: self.spacing]

    def camera(self) -> Camera:
        return Camera(self.model.camera.get("roi"), self.model.bit_depth)

    def options(self) -> JobOptions:
        """Returns options without a scale or limits, so that sizes are compared in pixels."""
        return JobOptions(direction=self.model.camera.get("direction"))

    def frames(self) -> Iterator[Frame]:
        yield from read_frames(self.stills, self.camera(), self._leave_out)
        yield from islice(read_frames(self.clips, self.camera(), self._leave_out), 0, None, self.spacing)

    def _leave_out(self, error: InputError) -> None:
        self.unreadable.add(str(error))

    def batches(self, original: Predictor[Any]) -> dict[str, list[np.ndarray]]:
        """Returns what each stage of the network is given, by stage."""
        usual, flawed = _Recorder(original.run_network), _Recorder(original.run_network)
        pipeline, run, options = original.pipeline(), _new_runner(original).run, self.options()
        are_usual: list[bool] = []
        for frame in self.frames():
            are_usual += map(_is_usual, run(usual, [frame], options))
            if pipeline.looks_for_flaws:
                list(pipeline.run(flawed, [_add_flaws(frame, flawed.rng)], options))
        if len(self.unreadable) > len(are_usual):  # such as with a wrong roi or bit depth
            raise_all("Most of the images for int8 can't be read:", sorted(self.unreadable))
        if not are_usual or np.mean(are_usual) < _LEAST_USUAL:
            raise InputError(
                f"The model can inspect only {sum(are_usual)} of the {len(are_usual)} images for int8. The others are "
                "blank, or lack what it looks at. Give usual ones from its own camera."
            )
        if MAIN not in usual.batches and not pipeline.looks_for_flaws:  # other programs still run that stage
            for frame in self.frames():
                usual(as_batch([frame.grey(center_crop((_CROP, _CROP), frame.size))]))
        stages = {*usual.batches, *flawed.batches}
        return {stage: usual.batches[stage] + flawed.batches[stage] for stage in sorted(stages)}

    def drift(self, original: Predictor[Any], copy: Predictor[Any]) -> Drift:
        drift, options = Drift(), self.options()
        run_original, run_copy = _new_runner(original).run, _new_runner(copy).run
        for frame in self.frames():
            [before] = run_original(original.run_network, [frame], options)
            [after] = run_copy(copy.run_network, [frame], options)
            drift.add(before, after)
        return drift


def _new_runner(model: Predictor[Any]) -> Tracker[Any]:
    """Returns what runs the model's pipeline over one pass of the frames, as `stream` would."""
    pipeline = model.pipeline()
    return pipeline.new_tracker() or pipeline


def _is_usual(result: Result) -> bool:
    """Whether the image is a usual one. Two models agree on a blank or foreign one, however far they differ."""
    has_answer = result.view().verdict != "review" or any(size is not None for size in result.sizes().values())
    return has_answer and bool(result.frame.grey().std() > _BLANK)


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


def _add_flaws(frame: Frame, rng: np.random.Generator) -> Frame:
    """Returns the frame with patches blurred, shifted, darkened or lit.

    A defect drives a network far past the values of sound parts, so levels that spanned only those would cut it off.
    """
    pixels, size = frame.pixels.copy(), np.array(frame.size)
    for number in range(_FLAWS):
        extent = rng.permutation([rng.integers(4, 16), rng.integers(8, 120)]).clip(max=size // 4 + 1)
        top, left = rng.integers(size - extent + 1)
        patch = pixels[top : top + extent[0], left : left + extent[1]]
        changes = (cv2.blur(patch, (15, 15)), np.roll(patch, (3, 2), (0, 1)), patch * 0.3, patch * 1.6)
        patch[:] = changes[number % len(changes)].clip(0, frame.white).reshape(patch.shape)
    return replace(frame, pixels=pixels)
