"""The page's own copies of the pictures, so that its folder can be moved."""

import math
import os
from itertools import count
from pathlib import Path
from urllib.parse import quote

import cv2
import numpy as np

from indzoo.camera import Frame
from indzoo.images import swap_red_and_blue, write_image
from indzoo.io.files import free_paths, mark_as_output

_FOLDER = "report-pictures"
_QUALITY = [cv2.IMWRITE_JPEG_QUALITY, 92]
_THUMBNAIL_SIDE = 360
_LONGEST_SIDE, _MOST_PIXELS = 32_000, 64_000_000  # what browsers still show


class Pictures:
    """A folder of one page's own, which is never read as input. It is made with the first picture."""

    def __init__(self, beside: Path) -> None:
        self.beside = beside
        self.folder: Path | None = None
        self.numbers = count(1)

    def link(self, path: Path) -> str:
        return quote(os.fsencode(path.relative_to(self.beside).as_posix()))

    def add(self, picture: np.ndarray) -> str:
        """Stores 8-bit grey or RGB, and gives the link to it."""
        height, width = picture.shape[:2]
        factor = min(_LONGEST_SIDE / max(height, width), math.sqrt(_MOST_PIXELS / (height * width)))
        encoded, data = cv2.imencode(".jpg", swap_red_and_blue(_shrunk(picture, factor)), _QUALITY)
        if not encoded:
            raise ValueError(f"a picture of {width}x{height} can't be stored as JPEG")
        path = self._next(".jpg")
        path.write_bytes(data)  # no page names it until it is whole
        return self.link(path)

    def add_thumbnail(self, picture: np.ndarray) -> str | None:
        """None for a picture that is small enough to be its own."""
        factor = _THUMBNAIL_SIDE / max(picture.shape[:2])
        return self.add(_shrunk(picture, factor)) if factor < 0.7 else None

    def add_original(self, frame: Frame) -> Path:
        """A file to learn from, for a frame that has none. It is black above and before the roi, so that fits again."""
        (left, top), pixels = frame.origin, frame.pixels
        if frame.white not in (1, 255, 65535):  # a PNG file can't say that it holds 12 bits
            pixels = pixels / np.float32(frame.white)
        path = self._next(".png")
        write_image(path, np.pad(pixels, [(top, 0), (left, 0), (0, 0)][: pixels.ndim]))
        return path

    def _next(self, suffix: str) -> Path:
        while self.folder is None:
            [folder] = free_paths(self.beside, _FOLDER, [""])
            try:
                folder.mkdir(parents=True)
            except FileExistsError:  # another run was quicker
                continue
            mark_as_output(folder)
            self.folder = folder
        return self.folder / f"{next(self.numbers)}{suffix}"


def _shrunk(picture: np.ndarray, factor: float) -> np.ndarray:
    if factor >= 1:
        return picture
    size = [max(1, round(side * factor)) for side in picture.shape[1::-1]]
    return cv2.resize(picture, size, interpolation=cv2.INTER_AREA)
