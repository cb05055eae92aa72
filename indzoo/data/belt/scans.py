"""A whole tyre scan as an example: turned upright, with its columns of belt and of bare carcass."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
from torch import Tensor

from indzoo.data.belt.marked_tiles import MarkedBox, read_marks
from indzoo.data.examples import Example
from indzoo.data.labels import Labelled
from indzoo.data.store import StoredImage
from indzoo.errors import InputError
from indzoo.pipelines.belt.cords import runs_of
from indzoo.pipelines.belt.orientation import ScanOrientation, find_orientation
from indzoo.pipelines.tiling import center_crop

Columns = tuple[int, int]

_MIDDLE_ROWS = 1024  # of a long scan, which stand for the rest


@dataclass(eq=False)
class BeltExample(Example):
    """A scan or a tile, with the columns that show belt and those that show one layer alone (sidewall)."""

    belt: Sequence[Columns] = ()
    sidewall: Sequence[Columns] = ()
    truth: dict[str, Tensor] | None = None
    turned: StoredImage | None = None
    """The upright scan, if it came as a negative, on its side or very fine."""
    marks: Sequence[MarkedBox] = ()

    @property
    def upright(self) -> StoredImage:
        """The image that the columns and marks lie in."""
        return self.turned or self.image


def read_scan(image: StoredImage, record: Labelled, belt: Columns | None, sidewall: Columns | None) -> BeltExample:
    """Turns a scan upright, and finds the columns of belt and sidewall that the user has not given."""
    frame = image.frame()
    orientation = find_orientation(frame)
    turned = None if orientation.is_upright else replace(StoredImage.of(orientation.upright(frame)), path=image.path)
    belts, sidewalls = find_regions(middle_of(turned or image))
    if belt is not None:
        belts = [_upright_columns(belt, image, orientation)]
    if sidewall is not None:
        sidewalls = [_upright_columns(sidewall, image, orientation)]
    return BeltExample(image, belts, sidewalls, turned=turned, marks=read_marks(record, frame, orientation))


def middle_of(image: StoredImage) -> np.ndarray:
    """Returns the middle rows of a long scan, in grey."""
    return image.frame().grey(center_crop((_MIDDLE_ROWS, image.size[1]), image.size))


def find_regions(scan: np.ndarray) -> tuple[list[Columns], list[Columns]]:
    """Returns the runs of columns of belt, where grey also changes across the scan, and those of bare carcass."""
    logs = np.log(scan + 0.01)
    down, across = (np.median(np.abs(np.gradient(logs, axis=axis)), axis=0) for axis in (0, 1))
    down, across = (cv2.blur(change[None], (15, 1))[0] for change in (down, across))
    cords = np.hypot(down, across) > 0.25 * np.hypot(down, across).max()
    return runs_of(cords & (across > 0.5 * down)), runs_of(cords & (across < 0.35 * down))


def _upright_columns(columns: Columns, image: StoredImage, orientation: ScanOrientation) -> Columns:
    """Converts columns of the whole scan, or its rows if it lies on its side, to columns of its upright roi."""
    rows, span = image.part[::-1] if orientation.sideways else image.part
    if np.shape(columns) != (2,) or not span.start <= columns[0] < columns[1] <= span.stop:
        raise InputError(f"{columns} are not columns (x0, x1) inside {image}.")
    x0, y0, x1, y1 = columns[0], rows.start, columns[1], rows.stop
    box = (y0, x0, y1, x1) if orientation.sideways else (x0, y0, x1, y1)
    first, _, last, _ = orientation.upright_box(image.frame(), box)
    return first, last
