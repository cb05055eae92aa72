"""One image as a camera delivered it."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from indzoo.images import to_display, to_float, to_grey

Box = tuple[int, int, int, int]
Slices = tuple[slice, slice]  # rows and columns
_WHOLE = (slice(None), slice(None))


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
    whole_size: tuple[int, int] | None = None
    """The image's height and width before it was cut to the region of interest, if a `Camera` read it."""

    @property
    def size(self) -> tuple[int, int]:
        """The height and the width."""
        return self.pixels.shape[0], self.pixels.shape[1]

    @property
    def whole(self) -> Slices:
        return slice(0, self.size[0]), slice(0, self.size[1])

    def grey(self, part: Slices = _WHOLE) -> np.ndarray:
        """Returns HxW float32 in [0, 1]."""
        return to_float(to_grey(self.pixels[part]), self.white)

    def rgb(self, part: Slices = _WHOLE) -> np.ndarray:
        """Returns HxWx3 float32 in [0, 1]."""
        pixels = np.atleast_3d(self.pixels[part])
        return to_float(pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., [0, 0, 0]], self.white)

    def box_of(self, part: Slices) -> Box:
        """Returns a part of `pixels` as a box in the whole image."""
        (rows, columns), (x, y) = part, self.origin
        return x + columns.start, y + rows.start, x + columns.stop, y + rows.stop

    def part_of(self, box: Box) -> Slices:
        """Returns a box in the whole image as a part of `pixels`."""
        x, y = self.origin
        return slice(box[1] - y, box[3] - y), slice(box[0] - x, box[2] - x)

    def display(self) -> np.ndarray:
        """Returns an 8-bit RGB copy, to show or draw on."""
        return to_display(self.pixels, self.white)
