"""One image of a sheet's data, with its class and its marked defects."""

from dataclasses import dataclass, field
from typing import NamedTuple

import cv2
import numpy as np

from indzoo.camera import Box
from indzoo.data.examples import Example
from indzoo.data.labels import Shape


class Mark(NamedTuple):
    """One defect that somebody marked, within the roi."""

    name: str
    box: Box
    mask: np.ndarray
    """The defect's pixels within `box`."""
    is_box: bool


@dataclass(eq=False)
class SheetExample(Example):
    label: str = ""
    """The image's class; of a marked image, that of its first defect."""
    shapes: list[Shape] = field(default_factory=list)
    """The marked defects, each with a name."""
    whole_size: tuple[int, int] | None = None
    """The image's size before the roi."""

    def marks(self) -> list[Mark]:
        """Return the marked defects that lie in the roi, in its coordinates."""
        marks = []
        for shape in self.shapes:
            mask = np.ascontiguousarray(shape.mask(self.whole_size or self.image.size)[self.image.part])
            for part in _separate(mask) if shape.kind == "mask" else [mask]:
                x, y, width, height = cv2.boundingRect(part.view(np.uint8))
                if width:
                    box, inside = (x, y, x + width, y + height), part[y : y + height, x : x + width].copy()
                    marks.append(Mark(str(shape.name), box, inside, shape.kind == "box"))
        return marks


def _separate(mask: np.ndarray) -> list[np.ndarray]:
    """Split a mask file's pixels into defects. Specks that lie close together are one."""
    count, numbers = cv2.connectedComponents(cv2.dilate(mask.view(np.uint8), np.ones((7, 7), np.uint8)))
    return [(numbers == number) & mask for number in range(1, count)] if count < 50 else [mask]
