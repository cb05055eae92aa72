"""What each image of a sheet folder is known to show: a class, marked defects, or nothing wrong."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from indzoo.camera import Box
from indzoo.data.examples import Example, by_split
from indzoo.data.labels import Labelled, Shape, read_labelled
from indzoo.data.store import ImageStore, StoredImage
from indzoo.errors import InputError, raise_all

_UNNAMED = "defect"  # the class of a mask that has none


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


def read_examples(
    root: Path, store: ImageStore, good_among: Callable[[Iterable[str]], str | None], otherwise: str
) -> tuple[dict[str, list[SheetExample]], int]:
    """The examples by split, and how many images have no label.

    `good_among` picks the class of good parts out of some names. If there is none, they are called `otherwise`.
    """
    labelled = read_labelled(root)
    name, annotated = root.resolve().name, any(record.annotated for record in labelled)
    if not any(record.annotated or record.label for record in labelled if not record.corrected):
        if good_among([name]):
            labelled = [record if record.corrected else replace(record, label=name) for record in labelled]
        elif not annotated:
            raise InputError(
                f"{root} needs a subfolder of images for each class; if all are good parts, one named good. "
                "Or give outlines, or a CSV of file and label."
            )
    good = good_among({record.label for record in labelled if record.label}) or otherwise
    unknown = [str(record.path) for record in labelled if not record.label and not record.annotated]
    if not annotated:
        raise_all("Some images are in no class folder:", unknown)
    # Among outlined images, one without a file may be good or not yet looked at.
    labelled = [record for record in labelled if record.label or record.annotated]
    examples = [_example(record, image, good) for record, image in zip(labelled, store.read(labelled), strict=True)]
    outlined = {shape.name for example in examples for shape in example.shapes}
    # A folder whose outlines all have other names is a batch or a day, and says nothing of an image with none.
    batches = {record.label for record in labelled if record.shapes} - outlined
    for record, example in zip(labelled, examples, strict=True):
        if record.annotated and not record.shapes and record.label in batches:
            example.label = good
    return by_split(examples, [record.split for record in labelled]), len(unknown)


def _example(record: Labelled, image: StoredImage, good: str) -> SheetExample:
    """An outline outranks the folder that its image lies in. One that lies outside the roi is no defect."""
    unnamed = record.label if record.label not in (None, good) else _UNNAMED
    shapes = [replace(shape, name=shape.name or unnamed) for shape in record.shapes if shape.name != good]
    example = SheetExample(image, record.label or good, shapes, record.size, source=record.group)
    if shapes:
        names = [mark.name for mark in example.marks()]
        example.shapes = shapes if names else []
        example.label = record.label if record.label in names else next(iter(names), good)
    return example
