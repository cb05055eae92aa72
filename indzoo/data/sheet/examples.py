"""What each image of a sheet folder is known to show: a class, marked defects, or nothing wrong."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

from indzoo.data.examples import by_split
from indzoo.data.labels import Labelled, read_labelled
from indzoo.data.sheet.segmentation import SheetExample
from indzoo.data.store import ImageStore, StoredImage
from indzoo.errors import InputError, raise_all

_UNNAMED = "defect"  # the class of a mask that has none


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
