"""A whole tyre scan as an example: turned upright, with its columns of belt and of bare carcass."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
from torch import Tensor

from indzoo.data.belt.marked_tiles import MarkedBox, marks_of
from indzoo.data.examples import Example
from indzoo.data.labels import Labelled
from indzoo.data.store import StoredImage
from indzoo.errors import InputError
from indzoo.pipelines.belt.cords import runs_of
from indzoo.pipelines.belt.orientation import ScanOrientation, find_orientation

Columns = tuple[int, int]

_MIDDLE_ROWS = 1024  # of a long scan, which stand for the rest


@dataclass(eq=False)
class BeltExample(Example):
    """A scan or a tile, with the columns that show belt and those that show one layer alone (sidewall)."""

    belt: Sequence[Columns] = ()
    sidewall: Sequence[Columns] = ()
    truth: dict[str, Tensor] | None = None
    turned: StoredImage | None = None
    """The scan in the networks' terms, if it came as a negative, on its side or very fine."""
    marks: Sequence[MarkedBox] = ()

    @property
    def upright(self) -> StoredImage:
        """What the columns and marks lie in."""
        return self.turned or self.image


def read_scan(image: StoredImage, record: Labelled, belt: Columns | None, sidewall: Columns | None) -> BeltExample:
    """The columns that the user has not given are found."""
    frame = image.frame()
    posture = find_orientation(frame)
    turned = None if posture.is_upright else replace(StoredImage.of(posture.upright(frame)), path=image.path)
    belts, sidewalls = find_regions(middle_of(turned or image))
    if belt is not None:
        belts = [_inside(belt, image, posture)]
    if sidewall is not None:
        sidewalls = [_inside(sidewall, image, posture)]
    return BeltExample(image, belts, sidewalls, turned=turned, marks=marks_of(record, frame, posture))


def middle_of(image: StoredImage) -> np.ndarray:
    top = max(0, image.size[0] - _MIDDLE_ROWS) // 2
    return image.frame().grey((slice(top, top + _MIDDLE_ROWS), slice(None)))


def find_regions(scan: np.ndarray) -> tuple[list[Columns], list[Columns]]:
    """The runs of columns that show belt, where grey changes across the scan too, and bare carcass, where only down."""
    logs = np.log(scan + 0.01)
    down, across = (np.median(np.abs(np.gradient(logs, axis=axis)), axis=0) for axis in (0, 1))
    down, across = (cv2.blur(change[None], (15, 1))[0] for change in (down, across))
    cords = np.hypot(down, across) > 0.25 * np.hypot(down, across).max()
    return runs_of(cords & (across > 0.5 * down)), runs_of(cords & (across < 0.35 * down))


def _inside(columns: Columns, image: StoredImage, posture: ScanOrientation) -> Columns:
    """Columns of the whole scan, or its rows if it lies on its side, as columns of its upright roi."""
    rows, own = image.part[::-1] if posture.sideways else image.part
    if np.shape(columns) != (2,) or not own.start <= columns[0] < columns[1] <= own.stop:
        raise InputError(f"{columns} are not columns (x0, x1) inside {image}.")
    x0, y0, x1, y1 = columns[0], rows.start, columns[1], rows.stop
    first, _, last, _ = posture.upright_box(image.frame(), (y0, x0, y1, x1) if posture.sideways else (x0, y0, x1, y1))
    return first, last
