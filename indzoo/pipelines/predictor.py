"""`predict` and `stream`, for a LightningModule and an exported file alike."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Unpack

import numpy as np

from indzoo.camera import Camera, CameraOptions, Frame, JobOptions, merge_options, split_options
from indzoo.camera.options import TRAINED_SIZES
from indzoo.errors import InputError, check_names
from indzoo.images import ImageLike
from indzoo.io.files import user_path
from indzoo.io.sources import ErrorHandler, Source, batch_frames, is_live, is_video, read_frames
from indzoo.memory import expect_large_blocks
from indzoo.pipelines.base import MAIN, Pipeline, Tracker
from indzoo.pipelines.frame_size import SIZE_BOUND_OPTIONS, FrameSizeCheck, SizeRange
from indzoo.results.base import Result


class Predictor[ResultT: Result]:
    """A subclass gives `pipeline` and `run_network`."""

    camera: CameraOptions
    """The set-up that is saved with the weights, such as `roi`, and so the defaults of `predict` and `stream`."""

    def pipeline(self) -> Pipeline[ResultT]:
        raise NotImplementedError

    def run_network(self, images: np.ndarray, stage: str = MAIN) -> dict[str, np.ndarray]:
        """Runs one stage of the network. It raises MemoryError if the images are too large for the device."""
        raise NotImplementedError

    @property
    def bit_depth(self) -> int | None:
        """The bit depth of the 16-bit images that it was trained on, and so the default for `predict`."""
        return self.camera.get("bit_depth")

    @bit_depth.setter
    def bit_depth(self, bits: int | None) -> None:
        self.camera["bit_depth"] = bits

    def predict(self, image: ImageLike | Frame, **camera: Unpack[CameraOptions]) -> ResultT:
        """Returns the result for one path, NumPy array (grey or RGB), PIL image or CHW tensor."""
        if isinstance(image, str | os.PathLike) and (is_video(user_path(image)) or user_path(image).is_dir()):
            raise InputError(f"{image} holds many images, and `predict` takes one. Use `stream`.")
        decoder, call = self._start(camera)
        [result] = call.answer([decoder.capture(image)])
        return result

    def stream(
        self,
        source: Source,
        batch_size: int | None = None,
        on_error: ErrorHandler | None = None,
        **camera: Unpack[CameraOptions],
    ) -> Iterator[ResultT]:
        """Yields the results for a folder, glob, video, camera, list or iterator of images, lazily and in order.

        A live source's frames are answered one by one, as they come. A bad file raises, or goes to `on_error`.
        """
        decoder, call = self._start(camera, on_error)
        size = batch_size or (1 if is_live(source) else self.pipeline().batch_size)
        batches = batch_frames(read_frames(source, decoder, on_error), size)
        return (result for batch in batches for result in call.answer(batch))

    def inspect(self, frames: list[Frame], options: JobOptions) -> list[ResultT]:
        """Returns the results for frames that are already read and cut to the region of interest."""
        expect_large_blocks()
        return list(self.pipeline().run(self.run_network, frames, options))

    def _start(self, given: CameraOptions, on_error: ErrorHandler | None = None) -> tuple[Camera, _Call[ResultT]]:
        """Checks the keywords of one call, and returns what decodes its images and what answers its frames."""
        check_names(given, CameraOptions.__annotations__)
        given_names = [name for name, value in given.items() if value is not None]
        in_use = merge_options(self.camera, given)
        decoder, options = split_options(in_use)
        pipeline = self.pipeline()
        pipeline.check_options(given_names, options)

        size_bound = [name for name in SIZE_BOUND_OPTIONS if in_use.get(name) is not None]
        trained_sizes = in_use.get(TRAINED_SIZES)
        size_check = FrameSizeCheck(
            trained=SizeRange(*trained_sizes) if trained_sizes else None,
            saved=[name for name in size_bound if name not in given_names],
            given=[name for name in size_bound if name in given_names],
        )
        return size_check.adapt_camera(decoder), _Call(self, options, size_check, pipeline.new_tracker(), on_error)


@dataclass
class _Call[ResultT: Result]:
    """One call of `predict` or `stream`, with all that it remembers from one batch of frames to the next."""

    predictor: Predictor[ResultT]
    options: JobOptions
    size_check: FrameSizeCheck
    tracker: Tracker[ResultT] | None
    on_error: ErrorHandler | None

    def answer(self, frames: list[Frame]) -> Iterator[ResultT]:
        for reason, alike in groupby(frames, self.size_check.why_refused):
            if reason is None:
                yield from self._inspect(list(alike))
                continue
            for frame in alike:
                try:
                    yield self.predictor.pipeline().refuse(frame, reason, self.options)
                except InputError as error:
                    self._report(error)

    def _inspect(self, frames: list[Frame]) -> Iterable[ResultT]:
        """Inspects the frames together or, if memory is short, one by one."""
        try:
            if self.tracker is None:
                return self.predictor.inspect(frames, self.options)
            expect_large_blocks()
            return list(self.tracker.run(self.predictor.run_network, frames, self.options))
        except MemoryError:
            pass  # leaving the handler frees what the attempt held
        if len(frames) > 1:
            return [result for frame in frames for result in self._inspect([frame])]
        height, width = frames[0].size
        name = f"{frames[0].source or 'The image'} ({width}x{height})"
        self._report(InputError(f"{name} is too large for the free memory. Inspect a part, with roi."))
        return []

    def _report(self, error: InputError) -> None:
        if self.on_error is None:
            raise error
        self.on_error(error)
