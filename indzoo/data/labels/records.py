"""What every annotation format is read into. Points are (x, y) in the upright image, from a pixel's corner."""

import base64
import io
import json
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import cv2
import numpy as np
from PIL import Image

from indzoo.errors import InputError
from indzoo.geometry import fill

Kind = Literal["polygon", "line", "box", "point", "mask"]
Size = tuple[int, int]  # height, width

LINE_WIDTH = 7  # of a line or point as a mask, in pixels: no format stores one
_SUBPIXEL_BITS = 4


@dataclass(frozen=True, eq=False)
class Shape:
    """One thing that was marked in an image. Circles, ellipses and turned boxes are polygons."""

    name: str | None  # its class; a number as text where the format has only numbers
    kind: Kind
    points: np.ndarray  # Nx2; for a box or a mask, the top left and bottom right corners of its box
    packed: bytes = field(default=b"", repr=False)  # a mask's pixels within its box, compressed

    @classmethod
    def of_mask(cls, name: str | None, marked: np.ndarray, left: int = 0, top: int = 0) -> Shape:
        """Make a shape from HxW bool, whose first pixel lies at (`left`, `top`) in the image."""
        x, y, width, height = cv2.boundingRect(np.ascontiguousarray(marked).view(np.uint8))
        packed = zlib.compress(np.packbits(marked[y : y + height, x : x + width]).tobytes())
        corners = np.array([[x, y], [x + width, y + height]], np.float64) + np.array([left, top])
        return cls(name, "mask", corners, packed)

    @property
    def box(self) -> tuple[float, float, float, float]:
        """The box (x0, y0, x1, y1) round the points, which may reach a little past the image."""
        (x0, y0), (x1, y1) = self.points.min(0).tolist(), self.points.max(0).tolist()
        return x0, y0, x1, y1

    def mask(self, size: Size, line_width: int = LINE_WIDTH) -> np.ndarray:
        """Return HxW bool of the pixels whose centres the shape covers, in an image of `size`."""
        if self.kind == "polygon":
            inside = fill(self.points - 0.5, size)  # `fill` counts from a pixel's centre
            return inside if inside.any() else self._drawn(size, 1)  # a hairline can pass between the centres
        if self.kind == "mask":
            return self._unpacked(size)
        if self.kind == "box":
            return self._filled_box(size)
        return self._drawn(size, line_width)

    def _unpacked(self, size: Size) -> np.ndarray:
        x0, y0, x1, y1 = map(int, self.box)
        bits = np.unpackbits(np.frombuffer(zlib.decompress(self.packed), np.uint8), count=(y1 - y0) * (x1 - x0))
        inside = bits.reshape(y1 - y0, x1 - x0)[max(0, -y0) :, max(0, -x0) :]
        mask = np.zeros(size, bool)
        window = mask[max(0, y0) : max(0, y1), max(0, x0) : max(0, x1)]
        window[:] = inside[: window.shape[0], : window.shape[1]]
        return mask

    def _filled_box(self, size: Size) -> np.ndarray:
        x0, y0, x1, y1 = np.ceil(np.array(self.box) - 0.5).clip(0).astype(int)
        x0, y0 = min(x0, size[1] - 1), min(y0, size[0] - 1)
        mask = np.zeros(size, bool)
        mask[y0 : max(y1, y0 + 1), x0 : max(x1, x0 + 1)] = True  # the box of a hairline still covers a row
        return mask

    def _drawn(self, size: Size, width: int) -> np.ndarray:
        points = np.rint((self.points - 0.5) * 2**_SUBPIXEL_BITS).astype(np.int32)
        points = np.vstack([points, points[-1:]])  # so that a single point is a line too
        canvas = np.zeros(size, np.uint8)
        # OpenCV draws a thick line one pixel wider than it is asked to.
        cv2.polylines(canvas, [points], False, 1, max(1, width - 1), shift=_SUBPIXEL_BITS)
        return canvas.view(bool)


@dataclass(frozen=True, eq=False)
class Labelled:
    """One image, and all that its data folder says of it."""

    path: Path  # the image file; if `embedded`, the LabelMe file that holds the picture
    split: str | None = None  # "train", "val" or "test"
    label: str | None = None  # the class of the whole image, from a CSV, its only tag, or its folder
    group: str | None = None  # its source, from a CSV
    shapes: list[Shape] = field(default_factory=list)
    annotated: bool = False  # whether `shapes` is all there is: if so, none means "nothing here"
    annotation: Path | None = None  # the file that the shapes came from, for messages
    size: Size | None = None  # of the upright image; known wherever there is an `annotation`
    embedded: bool = False
    corrected: str | None = None  # when an inspector saved this label from a report page; see `undone_saves`
    passed_over: bool = False  # it has no label, and is to be left out without an error
    folders: tuple[str, ...] = ()  # those above it that the user named, the class's first; none if a CSV lists it
    tags: tuple[str, ...] = ()  # what its label files say of the whole image
    slivers: list[str] = field(default_factory=list)  # a message for each shape that was left out for having no area
    correction: Correction | None = None

    def picture(self) -> Path | Image.Image:
        """Return what to give `read_image`."""
        return embedded_picture(self.path) if self.embedded else self.path


@dataclass(frozen=True)
class Correction:
    """The circumstances of an inspector's label."""

    inspected_in: set[str]  # the names of the folders above the image when it was inspected
    offered: set[str]  # the classes that the page offered
    replaced: Labelled | None = None  # what the data folder itself says of the image


@dataclass(eq=False)
class Annotation:
    """What one file says of one image, before that image has been found."""

    file: Path
    shapes: list[Shape]
    image: str = ""  # the image's name or path, as the file gives it
    size: Size | None = None  # as the file gives it
    split: str | None = None
    tags: list[str] = field(default_factory=list)
    listed: bool = False  # one of many in its file, whose own name then says nothing of the image
    fractions: bool = False  # the points are shares of the image's sides
    has_picture: bool = False


def embedded_picture(labelme_file: Path) -> Image.Image:
    try:
        picture = Image.open(io.BytesIO(base64.b64decode(json.loads(labelme_file.read_bytes())["imageData"])))
        picture.load()
    except OSError, ValueError, TypeError, SyntaxError, Image.DecompressionBombError:
        raise InputError(f"{labelme_file} has no image beside it, and the picture inside it is damaged.") from None
    return picture
