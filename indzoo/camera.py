"""A camera's set-up, and the frames that it delivers."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral, Real
from pathlib import Path
from typing import Any, TypedDict

import cv2
import numpy as np

from indzoo.errors import InputError
from indzoo.images import ImageLike, name_of, read_picture, swap_red_and_blue, to_display, to_float, to_grey
from indzoo.images.pixels import colours_of, full_scale, inverted
from indzoo.images.reading import is_out_of_memory, too_large
from indzoo.io.files import PathLike, user_path
from indzoo.perspective import Perspective

Box = tuple[int, int, int, int]
Limits = tuple[float | None, float | None]  # the lowest and highest; None is no limit
Part = tuple[slice, slice]  # rows and columns
_WHOLE = (slice(None), slice(None))

_FULLEST_14_BITS = 2**14 - 1  # a 16-bit image that stays below this may be a camera's 10, 12 or 14 bits
_STRAY_SHARE = 0.002  # so many pixels may be hot, or hold a frame counter, and say nothing of the depth


class CameraOptions(TypedDict, total=False):
    """The keyword arguments of `predict` and `stream`. A model uses those that bear on its job."""

    roi: Box | None
    """Look only at (x0, y0, x1, y1). Coordinates in results stay those of the whole image."""
    bit_depth: int | None
    """How many bits of a 16-bit image the camera uses."""
    bgr: bool
    """Arrays are in OpenCV's channel order. Files are never affected."""
    mm_per_pixel: float | None
    """Give sizes in millimetres."""
    direction: float | None
    """The direction of travel in degrees: 0 is to the right, 90 is up."""
    limits: PathLike | Mapping[str, Any] | None
    """A YAML file, or a dict, of limits on a tyre's geometry."""
    threshold: float | None
    """The confidence that a finding needs, in place of the model's default."""
    fps: float | None
    """Frames a second. It gives times to a series of images, and replaces those of a video."""
    certificate: PathLike | None
    """The PEM file of an encrypted stream's self-signed certificate, which is then trusted."""
    rectangle: Sequence[float] | Sequence[Sequence[float]] | None
    """For a slanted view of a weld: the pixels (x, y) of the four corners of a rectangle on the plate, going round."""
    rectangle_mm: tuple[float, float] | None
    """Its sides: from the first corner to the second, and from the second to the third."""
    width_limits: Limits | None
    """The pool's lowest and highest width, for a weld's summary."""
    length_limits: Limits | None
    wear_limit: float | None
    """The `vb_max` at which a tool is worn out, in the results' unit."""


# `fit` takes these, and stores them with the weights.
SAVED_OPTIONS = ("roi", "bit_depth", "mm_per_pixel", "direction", "rectangle", "rectangle_mm")


def merged_options(saved: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """What is given replaces what was saved, and so does one way to millimetres the other."""
    given = {name: value for name, value in given.items() if value is not None}
    replaced = ["rectangle", "rectangle_mm"] * ("mm_per_pixel" in given) + ["mm_per_pixel"] * ("rectangle" in given)
    return {name: value for name, value in saved.items() if name not in replaced} | given


def checked_limits(name: str, limits: Any) -> Limits | None:
    if limits is None:
        return None
    numbers = [limit for limit in limits if limit is not None] if np.shape(limits) == (2,) else [None]
    if not all(isinstance(limit, Real) and not math.isnan(limit) for limit in numbers) or numbers != sorted(numbers):  # type: ignore[type-var]
        raise InputError(f"{name} must be (lowest, highest), of which either may be None, not {limits!r}.")
    return limits[0], limits[1]


@dataclass(eq=False)
class Frame:
    """One image with what is known of it. `pixels` are grey or RGB(A), and cut to the region of interest."""

    pixels: np.ndarray
    white: int = 255
    source: Path | None = None
    index: int = 0
    time: float | None = None
    origin: tuple[int, int] = (0, 0)
    was_bgr: bool = False
    rate: float | None = None
    """The frames a second of the video that it belongs to."""

    @property
    def size(self) -> tuple[int, int]:
        """Height and width."""
        return self.pixels.shape[0], self.pixels.shape[1]

    @property
    def whole(self) -> Part:
        return slice(0, self.size[0]), slice(0, self.size[1])

    def grey(self, part: Part = _WHOLE) -> np.ndarray:
        """HxW float32 in [0, 1]."""
        return to_float(to_grey(self.pixels[part]), self.white)

    def rgb(self, part: Part = _WHOLE) -> np.ndarray:
        """HxWx3 float32 in [0, 1]."""
        pixels = np.atleast_3d(self.pixels[part])
        return to_float(pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., [0, 0, 0]], self.white)

    def box_of(self, part: Part) -> Box:
        """A part of `pixels` as a box in the whole image."""
        (rows, columns), (x, y) = part, self.origin
        return x + columns.start, y + rows.start, x + columns.stop, y + rows.stop

    def part_of(self, box: Box) -> Part:
        x, y = self.origin
        return slice(box[1] - y, box[3] - y), slice(box[0] - x, box[2] - x)

    def display(self) -> np.ndarray:
        return to_display(self.pixels, self.white)


@dataclass
class Camera:
    """Turns one source's images into frames. No image's bit depth is inferred from another's."""

    roi: Box | None = None
    bit_depth: int | None = None
    bgr: bool = False
    mm_per_pixel: float | None = None
    direction: float | None = None
    threshold: float | None = None
    fps: float | None = None
    limits: PathLike | Mapping[str, Any] | None = None
    rectangle: Sequence[float] | Sequence[Sequence[float]] | None = None
    rectangle_mm: tuple[float, float] | None = None
    width_limits: Limits | None = None
    length_limits: Limits | None = None
    wear_limit: float | None = None
    certificate: Path | None = None
    memory: Any = field(default=None, init=False, repr=False, compare=False)
    """What a pipeline keeps of the source's last frame."""

    def __post_init__(self) -> None:
        if self.roi is not None and (np.shape(self.roi) != (4,) or not all(isinstance(v, Integral) for v in self.roi)):
            raise InputError(f"roi must be four whole numbers (x0, y0, x1, y1), not {self.roi}.")
        if self.bit_depth is not None and self.bit_depth not in range(8, 17):
            raise InputError(f"bit_depth must be a whole number from 8 to 16, not {self.bit_depth!r}.")
        for name in ("mm_per_pixel", "direction", "threshold", "fps", "wear_limit"):
            if isinstance(getattr(self, name), str):
                raise InputError(f"{name} must be a number, not the text {getattr(self, name)!r}.")
        if self.mm_per_pixel is not None and not 0 < self.mm_per_pixel < math.inf:
            raise InputError(f"mm_per_pixel must be above 0, not {self.mm_per_pixel}.")
        if self.wear_limit is not None and not 0 < self.wear_limit < math.inf:
            raise InputError(f"wear_limit must be above 0, not {self.wear_limit}.")
        if self.fps is not None and not 0 < self.fps < math.inf:
            raise InputError(f"fps must be above 0, not {self.fps}.")
        if self.direction is not None and not math.isfinite(self.direction):
            raise InputError(f"direction must be an angle in degrees (0 is right, 90 is up), not {self.direction!r}.")
        if self.threshold is not None and not 0 <= self.threshold <= 1:
            raise InputError(f"threshold must lie between 0 and 1, not {self.threshold}.")
        if self.certificate is not None:
            self.certificate = user_path(self.certificate)
            if not self.certificate.is_file():
                raise InputError(f"There is no certificate file {self.certificate}.")
        self.width_limits = checked_limits("width_limits", self.width_limits)
        self.length_limits = checked_limits("length_limits", self.length_limits)
        slanted = self.rectangle is not None or self.rectangle_mm is not None
        self.perspective = Perspective(self.rectangle, self.rectangle_mm) if slanted else None
        if slanted and self.mm_per_pixel is not None:
            raise InputError("Give mm_per_pixel or a rectangle, not both: the rectangle sets the scale too.")

    def capture(self, image: ImageLike | Frame) -> Frame:
        if isinstance(image, Frame):
            return image
        source = user_path(image) if isinstance(image, str | os.PathLike) else None
        swap = self.bgr and isinstance(image, np.ndarray)
        try:
            picture = read_picture(image)
            pixels = swap_red_and_blue(picture.pixels) if swap else picture.pixels
            frame = self.develop(pixels, name_of(image), picture.white, picture.negative)
            if source is None and not swap:
                frame.pixels = frame.pixels.copy()  # a live camera reuses its buffer, and results outlive it
        except (MemoryError, cv2.error) as error:
            if is_out_of_memory(error):
                raise too_large(name_of(image)) from None
            raise
        frame.source, frame.was_bgr = source, swap
        return frame

    def develop(self, pixels: np.ndarray, name: str, white: int | None = None, negative: bool = False) -> Frame:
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
        return Frame(inverted(region, white) if negative else region, white, origin=(x0, y0))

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
