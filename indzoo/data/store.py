"""A data set's images: checked before training starts, and kept in memory as far as they fit."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from tqdm.auto import tqdm

from indzoo.camera import Camera, Frame, Slices
from indzoo.data.labels import Labelled
from indzoo.errors import InputError, raise_all
from indzoo.images import read_image, to_grey

_MEMORY_BYTES = 2**31


@dataclass(eq=False)
class StoredImage:
    """A grey or RGB image, cut to the roi. Without `pixels`, it is read again from `path` on each use."""

    path: Path | None
    pixels: np.ndarray | None
    white: int
    size: tuple[int, int]
    digest: str
    """The hash of the whole picture, whatever the roi."""
    is_colour: bool
    origin: tuple[int, int] = (0, 0)
    camera: Camera = field(default_factory=Camera)
    corrected: str | None = None
    """When an inspector saved its label from a report page."""
    whole_size: tuple[int, int] | None = None
    """The height and width of its file's picture, before the roi. None for a drawn image."""

    @classmethod
    def of(cls, frame: Frame, keep_colour: bool = False) -> StoredImage:
        pixels = _kept_channels(frame.pixels, keep_colour)
        return cls(frame.source, pixels, frame.white, frame.size, _digest(pixels), pixels.ndim == 3, frame.origin)

    def __str__(self) -> str:
        return f"{self.path} ({self.size[1]}x{self.size[0]})"

    @property
    def part(self) -> Slices:
        """The rows and columns where it lies in the whole picture, and so in that picture's labels."""
        (x, y), (height, width) = self.origin, self.size
        return slice(y, y + height), slice(x, x + width)

    def frame(self) -> Frame:
        if self.pixels is None:
            return self.camera.capture(str(self.path))
        return Frame(self.pixels, self.white, self.path, origin=self.origin, whole_size=self.whole_size)


def _kept_channels(pixels: np.ndarray, keep_colour: bool) -> np.ndarray:
    channels = np.atleast_3d(pixels)
    colour = keep_colour and channels.shape[2] >= 3 and bool((channels[..., :3] != channels[..., :1]).any())
    return np.array(channels[..., :3] if colour else to_grey(pixels), order="C")


def _digest(pixels: np.ndarray) -> str:
    return hashlib.sha256(pixels.data).hexdigest()[:12]


class ImageStore:
    """Reads the files of one data set, which share a camera and a memory budget."""

    def __init__(self, camera: Camera, keep_colour: bool) -> None:
        self.camera, self.keep_colour = camera, keep_colour
        self.room = _MEMORY_BYTES

    def read(self, files: Sequence[Path | Labelled], camera: Camera | None = None) -> list[StoredImage]:
        images, problems = [], []
        for file in tqdm(files, "Reading", unit="image", delay=2, leave=False, disable=None):
            record = file if isinstance(file, Labelled) else Labelled(file)
            try:
                images.append(self._read_one(record, camera or self.camera))
            except InputError as error:
                problems.append(str(error))
        raise_all("Some images can't be used:", problems)
        return images

    def _read_one(self, file: Labelled, camera: Camera) -> StoredImage:
        frame = camera.capture(file.picture())
        image = replace(StoredImage.of(frame, self.keep_colour), path=file.path, camera=camera)
        image.corrected, image.whole_size = file.corrected, image.size
        if camera.roi is not None:
            whole = _kept_channels(read_image(file.picture()), self.keep_colour)
            image.digest, image.whole_size = _digest(whole), whole.shape[:2]
        self.room -= np.asarray(image.pixels).nbytes
        if self.room < 0 and not file.embedded:
            image.pixels = None
        return image
