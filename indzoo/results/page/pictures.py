"""The page's own copies of the pictures, so that its folder can be moved."""

import math
import os
from itertools import count
from pathlib import Path
from urllib.parse import quote

import cv2
import numpy as np
from simplejpeg import encode_jpeg

from indzoo.camera import Frame
from indzoo.images import write_image
from indzoo.io.files import free_paths, mark_as_output
from indzoo.results.drawing import scale_down

_FOLDER = "report-pictures"
_QUALITY = 92
_LARGEST_THUMBNAIL = 520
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
        """Stores 8-bit grey or RGB, and returns the link to it."""
        height, width = picture.shape[:2]
        factor = min(_LONGEST_SIDE / max(height, width), math.sqrt(_MOST_PIXELS / (height * width)))
        pixels = np.ascontiguousarray(np.atleast_3d(scale_down(picture, factor)))
        colour_space, subsampling = ("RGB", "420") if picture.ndim == 3 else ("GRAY", "Gray")
        data = encode_jpeg(pixels, _QUALITY, colour_space, subsampling)
        path = self._next_path(".jpg")
        path.write_bytes(data)  # no page names it until it is whole
        return self.link(path)

    def add_thumbnail(self, picture: np.ndarray) -> str | None:
        """Stores a small copy and returns the link to it, or None if the picture is small enough already."""
        small = picture
        while max(small.shape[:2]) > _LARGEST_THUMBNAIL:
            small = _halve(small)
        return None if small is picture else self.add(small)

    def add_original(self, frame: Frame) -> Path:
        """Stores a frame that has no file, to learn from. It is black above and before the roi, so that fits again."""
        left, top = frame.origin
        pixels = frame.pixels
        if frame.white not in (1, 255, 65535):  # a PNG file can't say that it holds 12 bits
            pixels = pixels / np.float32(frame.white)
        path = self._next_path(".png")
        write_image(path, np.pad(pixels, [(top, 0), (left, 0), (0, 0)][: pixels.ndim]))
        return path

    def _next_path(self, suffix: str) -> Path:
        while self.folder is None:
            [folder] = free_paths(self.beside, _FOLDER, [""])
            try:
                folder.mkdir(parents=True)
            except FileExistsError:  # another run was quicker
                continue
            mark_as_output(folder)
            self.folder = folder
        return self.folder / f"{next(self.numbers)}{suffix}"


def _halve(picture: np.ndarray) -> np.ndarray:
    """Shrinks by exactly two, which OpenCV does many times faster than by any other factor."""
    height, width = (max(1, side // 2) for side in picture.shape[:2])
    return cv2.resize(picture[: 2 * height, : 2 * width], (width, height), interpolation=cv2.INTER_AREA)
