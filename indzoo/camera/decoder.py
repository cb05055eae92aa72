"""Turning a source's images into frames: the region of interest, the bit depth and the channel order."""

import math
import os
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from indzoo.camera.frame import Box, Frame
from indzoo.errors import InputError, too_large
from indzoo.images import ImageLike, name_of, read_picture, swap_red_and_blue
from indzoo.images.pixels import colours_of, full_scale, invert
from indzoo.images.reading import is_out_of_memory
from indzoo.io.files import public_name, user_path
from indzoo.io.video import VideoFrame, camera_frames, is_encrypted, video_frames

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
    frame_size: tuple[int, int] | None = None
    """The width and height to ask of a USB camera. Frames of any other size are refused."""

    def __post_init__(self) -> None:
        if self.roi is not None and not _are_whole_numbers(self.roi, 4):
            raise InputError(f"roi must be four whole numbers (x0, y0, x1, y1), not {self.roi}.")
        if self.frame_size is not None and not (_are_whole_numbers(self.frame_size, 2) and min(self.frame_size) > 0):
            raise InputError(f"frame_size must be two whole numbers (width, height) above 0, not {self.frame_size}.")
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

    def read_device(self, number: int) -> Iterator[Frame]:
        """Yields the frames of a camera that is plugged into this computer."""
        name = f"Camera {number}"
        self._refuse_certificate(name)
        return self._from_video(camera_frames(number, self.frame_size), name)

    def read_video(self, source: Path | str) -> Iterator[Frame]:
        """Yields the frames of a video file, or of a stream's URL."""
        name = public_name(source)
        if not is_encrypted(source):
            self._refuse_certificate(name)
        file = source if isinstance(source, Path) else None
        return self._from_video(video_frames(source, self.certificate), name, file)

    def read_still(self, item: Any, place: int) -> Frame:
        """Returns the frame of an image, or of a pair of image and time, that has this place in a series."""
        if isinstance(item, Frame):
            return item
        time = place / self.fps if self.fps else None
        if isinstance(item, tuple | list) and len(item) == 2:
            item, seconds = item
            if not isinstance(seconds, Real) or not math.isfinite(seconds):
                raise InputError(f"Item {place} must be a pair of an image and its time in seconds, in that order.")
            time = float(seconds)
        return replace(self.capture(item), index=place, time=time, rate=self.fps)

    def capture(self, image: ImageLike | Frame) -> Frame:
        """Returns the frame of one file, array, PIL image or tensor."""
        if isinstance(image, Frame):
            return image
        self._refuse_certificate(name_of(image))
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
        """Returns a frame from checked pixels in RGB order. `white` and `negative` are a `Picture`'s."""
        height, width = pixels.shape[:2]
        if self.frame_size is not None and (width, height) != tuple(self.frame_size):
            raise InputError(
                f"{name} is {width}x{height}, but frame_size asks for {self.frame_size[0]}x{self.frame_size[1]}. "
                "Give a size that the camera offers."
            )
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

    def _from_video(self, decoded: Generator[VideoFrame], name: str, file: Path | None = None) -> Iterator[Frame]:
        camera, first_size = self, None
        with closing(decoded):  # a refused frame must not leave the device open
            for video_frame in decoded:
                height, width = video_frame.pixels.shape[:2]
                size = f"{width}x{height}"
                first_size = first_size or size
                if size != first_size:  # the picture may have been binned or cropped, and nothing says which
                    raise InputError(
                        f"{name} changes size at {video_frame.time:.2f} s, from {first_size} to {size}, "
                        "so no one scale or roi fits it. Inspect the rest by itself, with its own."
                    )
                frame = camera.to_frame(video_frame.pixels, name, video_frame.white)
                if camera.bit_depth is None and _uses_16_bits(frame.pixels):
                    camera = replace(camera, bit_depth=16)  # one video has one depth, so its later frames may be dark
                frame.source, frame.index, frame.rate = file, video_frame.number, self.fps or video_frame.rate
                frame.time = video_frame.number / self.fps if self.fps else video_frame.time
                yield frame

    def _refuse_certificate(self, name: str) -> None:
        if self.certificate is not None:
            raise InputError(f"certificate is for an encrypted stream, such as https:// or rtsps://. {name} is none.")

    def _white(self, region: np.ndarray, whole: np.ndarray, name: str) -> int:
        """Returns the full scale of 16-bit pixels whose file doesn't state it."""
        if self.bit_depth is not None:
            white = 2 ** int(self.bit_depth) - 1
            if white < 65535 and region.max() > white and _exceeds(region, white):
                raise InputError(
                    f"{name} has pixels up to {region.max()}, more than {self.bit_depth} bits hold. "
                    "Give this camera's bit_depth (--bit-depth)."
                )
            return white
        # Black and white are the same at any depth. And no frame counter covers half of an image.
        if _uses_16_bits(region) or not _count_above(region, 0) or (whole > _FULLEST_14_BITS).mean() > 0.5:
            return 65535
        raise InputError(
            f"{name} is a 16-bit image that uses under a quarter of its range: either 10, 12 or 14-bit camera data, "
            "or a dark frame. Say which with bit_depth (--bit-depth), 16 for a dark frame."
        )


def _are_whole_numbers(values: Any, count: int) -> bool:
    return np.shape(values) == (count,) and all(isinstance(value, Integral) for value in values)


def _uses_16_bits(pixels: np.ndarray) -> bool:
    """Says whether the pixels show that they are not 10, 12 or 14-bit data."""
    return pixels.dtype == np.uint16 and _exceeds(colours_of(pixels), _FULLEST_14_BITS)


def _exceeds(colours: np.ndarray, level: int) -> bool:
    """Says whether more than stray pixels lie above `level`."""
    if min(colours.shape[:2]) < 16:  # too small to tell stray pixels from the picture
        return _count_above(colours, level) > 0
    rows = colours[1:-1]  # cameras write counters and settings into the first or last row
    stray = max(4, _STRAY_SHARE * rows.size)
    # A bright image shows it in a few of its rows, which is quicker.
    return _count_above(rows[::16], level) > stray or _count_above(rows, level) > stray


def _count_above(pixels: np.ndarray, level: int) -> int:
    """Counts the pixels above `level`, less pure white: text is stamped onto frames in it, whatever their depth."""
    return int(np.count_nonzero((pixels > level) & (pixels < 65535)))
