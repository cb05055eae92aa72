"""Turning a source's images into frames: the region of interest, the bit depth and the channel order."""

import math
import os
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path

import cv2
import numpy as np

from indzoo.camera.frame import Box, Frame
from indzoo.errors import InputError
from indzoo.images import ImageLike, name_of, read_picture, swap_red_and_blue
from indzoo.images.pixels import colours_of, full_scale, invert
from indzoo.images.reading import is_out_of_memory, too_large
from indzoo.io.files import user_path

_FULLEST_14_BITS = 2**14 - 1  # a 16-bit image that stays below this may be a camera's 10, 12 or 14 bits
_STRAY_SHARE = 0.002  # so many pixels may be hot, or hold a frame counter, and say nothing of the depth


@dataclass
class Camera:
    """Turns one source's images into frames. No image's bit depth is inferred from another's."""

    roi: Box | None = None
    bit_depth: int | None = None
    bgr: bool = False
    fps: float | None = None
    certificate: Path | None = None

    def __post_init__(self) -> None:
        if self.roi is not None and (np.shape(self.roi) != (4,) or not all(isinstance(v, Integral) for v in self.roi)):
            raise InputError(f"roi must be four whole numbers (x0, y0, x1, y1), not {self.roi}.")
        if self.bit_depth is not None and self.bit_depth not in range(8, 17):
            raise InputError(f"bit_depth must be a whole number from 8 to 16, not {self.bit_depth!r}.")
        if isinstance(self.fps, str):
            raise InputError(f"fps must be a number, not the text {self.fps!r}.")
        if self.fps is not None and not 0 < self.fps < math.inf:
            raise InputError(f"fps must be above 0, not {self.fps}.")
        if self.certificate is not None:
            self.certificate = user_path(self.certificate)
            if not self.certificate.is_file():
                raise InputError(f"There is no certificate file {self.certificate}.")

    def capture(self, image: ImageLike | Frame) -> Frame:
        if isinstance(image, Frame):
            return image
        source = user_path(image) if isinstance(image, str | os.PathLike) else None
        swap = self.bgr and isinstance(image, np.ndarray)
        try:
            picture = read_picture(image)
            pixels = swap_red_and_blue(picture.pixels) if swap else picture.pixels
            frame = self.to_frame(pixels, name_of(image), picture.white, picture.negative)
            if source is None and not swap:
                frame.pixels = frame.pixels.copy()  # a live camera reuses its buffer, and results outlive it
        except (MemoryError, cv2.error) as error:
            if is_out_of_memory(error):
                raise too_large(name_of(image)) from None
            raise
        frame.source, frame.was_bgr = source, swap
        return frame

    def to_frame(self, pixels: np.ndarray, name: str, white: int | None = None, negative: bool = False) -> Frame:
        """A frame from pixels that are already checked and in RGB order. `white` and `negative` are a `Picture`'s."""
        height, width = pixels.shape[:2]
        x0, y0, x1, y1 = (0, 0, width, height) if self.roi is None else map(int, self.roi)
        if not (0 <= x0 < x1 <= width and 0 <= y0 < y1 <= height):
            raise InputError(f"roi {self.roi} is not a box (x0, y0, x1, y1) inside {name}, which is {width}x{height}.")
        region = pixels[y0:y1, x0:x1]
        if pixels.dtype != np.uint16:
            white = full_scale(pixels)
        elif white is None:
            white = self._white(colours_of(region), colours_of(pixels), name)
            if white < 65535 and colours_of(region).max() > white:
                region = region.copy()
                colours_of(region)[...] = colours_of(region).clip(0, white)
        return Frame(invert(region, white) if negative else region, white, origin=(x0, y0), whole_size=(height, width))

    def _white(self, region: np.ndarray, whole: np.ndarray, name: str) -> int:
        """The full scale of 16-bit pixels whose file doesn't state it."""
        if self.bit_depth is not None:
            white = 2 ** int(self.bit_depth) - 1
            if white < 65535 and region.max() > white and _exceeds(region, white):
                raise InputError(
                    f"{name} has pixels up to {region.max()}, more than {self.bit_depth} bits hold. "
                    "Give this camera's bit_depth (--bit-depth)."
                )
            return white
        # Black and white are the same at any depth. And no frame counter covers half of an image.
        if uses_16_bits(region) or not _count_above(region, 0) or (whole > _FULLEST_14_BITS).mean() > 0.5:
            return 65535
        raise InputError(
            f"{name} is a 16-bit image that uses under a quarter of its range: either 10, 12 or 14-bit camera data, "
            "or a dark frame. Say which with bit_depth (--bit-depth), 16 for a dark frame."
        )


def uses_16_bits(pixels: np.ndarray) -> bool:
    """Whether the pixels show that they are not 10, 12 or 14-bit data."""
    return pixels.dtype == np.uint16 and _exceeds(colours_of(pixels), _FULLEST_14_BITS)


def _exceeds(colours: np.ndarray, level: int) -> bool:
    """Whether more than stray pixels lie above `level`."""
    if min(colours.shape[:2]) < 16:  # too small to tell stray pixels from the picture
        return _count_above(colours, level) > 0
    rows = colours[1:-1]  # cameras write counters and settings into the first or last row
    stray = max(4, _STRAY_SHARE * rows.size)
    # A bright image shows it in a few of its rows, which is quicker.
    return _count_above(rows[::16], level) > stray or _count_above(rows, level) > stray


def _count_above(pixels: np.ndarray, level: int) -> int:
    """Pure white is left out: text is stamped onto frames in it, whatever their depth."""
    return int(np.count_nonzero((pixels > level) & (pixels < 65535)))
