"""`predict` and `stream`, for a LightningModule and an exported file alike."""

import os
from collections.abc import Iterator
from typing import Unpack

import numpy as np

from indzoo.camera import Camera, CameraOptions, Frame, JobOptions, merge_options, split_options
from indzoo.errors import InputError, check_names
from indzoo.images import ImageLike
from indzoo.io.files import user_path
from indzoo.io.sources import ErrorHandler, Source, batch_frames, is_live, is_video, read_frames
from indzoo.memory import expect_large_blocks
from indzoo.pipelines.base import MAIN, Pipeline, Tracker
from indzoo.results.base import Result


class Predictor[ResultT: Result]:
    """A subclass gives `pipeline` and `run_network`."""

    camera: CameraOptions
    """The set-up that is saved with the weights, such as `roi`, and so the defaults of `predict` and `stream`."""

    def pipeline(self) -> Pipeline[ResultT]:
        raise NotImplementedError

    def run_network(self, images: np.ndarray, stage: str = MAIN) -> dict[str, np.ndarray]:
        """Raises MemoryError if the images are too large for the device."""
        raise NotImplementedError

    @property
    def bit_depth(self) -> int | None:
        """The bit depth of the 16-bit images that it was trained on, and so the default for `predict`."""
        return self.camera.get("bit_depth")

    @bit_depth.setter
    def bit_depth(self, bits: int | None) -> None:
        self.camera["bit_depth"] = bits

    def predict(self, image: ImageLike | Frame, **camera: Unpack[CameraOptions]) -> ResultT:
        """The result for one path, NumPy array (grey or RGB), PIL image or CHW tensor."""
        if isinstance(image, str | os.PathLike) and (is_video(user_path(image)) or user_path(image).is_dir()):
            raise InputError(f"{image} holds many images, and `predict` takes one. Use `stream`.")
        decoder, options = self._split(camera)
        [result] = self._answer(None, [decoder.capture(image)], options, None)
        return result

    def stream(
        self,
        source: Source,
        batch_size: int | None = None,
        on_error: ErrorHandler | None = None,
        **camera: Unpack[CameraOptions],
    ) -> Iterator[ResultT]:
        """Results for a folder, glob, video, camera, list or iterator of images: lazily and in order.

        A live source's frames are answered one by one, as they come. A bad file raises, or goes to `on_error`.
        """
        decoder, options = self._split(camera)
        pipeline = self.pipeline()
        tracker = pipeline.new_tracker()
        size = batch_size or (1 if is_live(source) else pipeline.batch_size)
        batches = batch_frames(read_frames(source, decoder, on_error), size)
        return (result for batch in batches for result in self._answer(tracker, batch, options, on_error))

    def inspect(self, frames: list[Frame], options: JobOptions) -> list[ResultT]:
        """The results for frames that are already read and cut to the region of interest."""
        expect_large_blocks()
        return list(self.pipeline().run(self.run_network, frames, options))

    def _split(self, given: CameraOptions) -> tuple[Camera, JobOptions]:
        check_names(given, CameraOptions.__annotations__)
        return split_options(merge_options(self.camera, given))

    def _answer(
        self, tracker: Tracker[ResultT] | None, frames: list[Frame], options: JobOptions, on_error: ErrorHandler | None
    ) -> list[ResultT]:
        try:
            if tracker is None:
                return self.inspect(frames, options)
            expect_large_blocks()
            return list(tracker.run(self.run_network, frames, options))
        except MemoryError:
            pass  # leaving the handler frees what the attempt held
        if len(frames) > 1:
            return [result for frame in frames for result in self._answer(tracker, [frame], options, on_error)]
        height, width = frames[0].size
        name = frames[0].source or "The image"
        error = InputError(f"{name} ({width}x{height}) is too large for the free memory. Inspect a part, with roi.")
        if on_error is None:
            raise error
        on_error(error)
        return []
