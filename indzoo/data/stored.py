"""A data set's images: checked before training starts, and kept in memory as far as they fit."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from tqdm.auto import tqdm

from indzoo.camera import Camera, Frame
from indzoo.errors import InputError, raise_all
from indzoo.images import read_image, to_grey

_MEMORY_BYTES = 2**31


@dataclass(eq=False)
class StoredImage:
    """A grey or RGB image. Without `pixels`, it is read again from `path` on each use."""

    path: Path | None
    pixels: np.ndarray | None
    white: int
    size: tuple[int, int]
    digest: str
    is_colour: bool

    @classmethod
    def of(cls, frame: Frame, keep_colour: bool = False) -> "StoredImage":
        grey, channels = np.ascontiguousarray(to_grey(frame.pixels)), np.atleast_3d(frame.pixels)
        colour = keep_colour and channels.shape[2] >= 3 and bool((channels[..., :3] != channels[..., :1]).any())
        pixels = np.ascontiguousarray(channels[..., :3]) if colour else grey
        return cls(frame.source, pixels, frame.white, frame.size, hashlib.sha256(pixels.data).hexdigest()[:12], colour)

    def __str__(self) -> str:
        return f"{self.path} ({self.size[1]}x{self.size[0]})"

    def frame(self) -> Frame:
        pixels = self.pixels if self.pixels is not None else read_image(str(self.path))
        return Frame(pixels, self.white, self.path)


class ImageStore:
    """Reads the files of one data set, which share a bit depth and a memory budget."""

    def __init__(self, bit_depth: int | None, keep_colour: bool) -> None:
        self.keep_colour = keep_colour
        self.camera = Camera(bit_depth=bit_depth)
        self.room = _MEMORY_BYTES

    def read(self, paths: Sequence[Path]) -> list[StoredImage]:
        images, problems = [], []
        for path in tqdm(paths, "Reading", unit="image", delay=2, leave=False, disable=None):
            try:
                image = StoredImage.of(self.camera.capture(path), self.keep_colour)
            except InputError as error:
                problems.append(str(error))
                continue
            self.room -= np.asarray(image.pixels).nbytes
            if self.room < 0:
                image.pixels = None
            images.append(image)
        raise_all("Some images can't be used:", problems)
        return images
