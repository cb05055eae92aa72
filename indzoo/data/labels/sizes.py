"""Fitting an annotation to its image: the same size, the same way up, every point inside, and holes cut out."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from indzoo.data.labels.parsing import BACKGROUND, IGNORED, check_points, sliver_fault
from indzoo.data.labels.records import Annotation, Shape, Size, embedded_picture
from indzoo.data.labels.yolo import in_pixels
from indzoo.errors import InputError
from indzoo.images import read_image, read_labels
from indzoo.images.aspect import stated_aspect, to_square_pixels
from indzoo.images.pixels import upright
from indzoo.io.files import IMAGE_SUFFIXES

_SIDEWAYS = (5, 6, 7, 8)  # the EXIF orientations that swap an image's sides


def read_size(image: Path, embedded: bool, square: bool = True) -> tuple[Size, int]:
    """Return the upright image's size, with square pixels or else with the stored ones, and its EXIF orientation."""
    if embedded:
        pixels = read_image(embedded_picture(image))
    else:
        with (
            suppress(OSError, SyntaxError, ValueError, Image.DecompressionBombError),
            Image.open(image, formats=["JPEG", "PNG", "BMP"]) as picture,
        ):
            if stated_aspect(picture) == 1:  # the header is then enough
                orientation = picture.getexif().get(ExifTags.Base.Orientation, 1)
                return (picture.size if orientation in _SIDEWAYS else picture.size[::-1]), orientation
        pixels = read_image(image) if square else read_labels(image)  # these say what is wrong with a bad file
    return (pixels.shape[0], pixels.shape[1]), 1


def _on_square_pixels(annotation: Annotation, image: Path, size: Size) -> Annotation:
    """Return an annotation of the stored pixels, which labelling tools show, scaled to the square ones of `size`."""
    if annotation.size == size or annotation.fractions or image == annotation.file:  # the last is an embedded image
        return annotation
    stored, _ = read_size(image, embedded=False, square=False)
    if stored == size or annotation.size not in (None, stored):
        return annotation
    aspect = size[1] / stored[1]
    shapes = []
    for shape in annotation.shapes:
        if shape.kind == "mask":
            covered = to_square_pixels(shape.mask(stored).astype(np.float32), aspect, str(image))
            # A line of one pixel covers `aspect` of a new one, and must not vanish.
            shapes.append(Shape.of_mask(shape.name, covered > min(0.5, aspect / 2)))
        else:
            shapes.append(replace(shape, points=shape.points * (aspect, 1)))
    return replace(annotation, shapes=shapes, size=size)


def fit_shapes(annotation: Annotation, image: Path, size: Size, orientation: int) -> tuple[list[Shape], list[str]]:
    """Return the annotation's shapes in the pixels of the upright image, and a message for each sliver left out."""
    annotation = _on_square_pixels(annotation, image, size)
    shapes, stated = annotation.shapes, annotation.size or size
    if stated != size:
        sideways = orientation in _SIDEWAYS and stated == size[::-1]
        if sideways and annotation.file.suffix.lower() in IMAGE_SUFFIXES:  # a mask of the photo as it is stored
            return [Shape.of_mask(shape.name, upright(shape.mask(stated), orientation)) for shape in shapes], []
        remedy = "The photo has an EXIF rotation: label it upright." if sideways else "Label the image at this size."
        raise InputError(
            f"{annotation.file} is for {stated[1]}x{stated[0]}, but {image} is {size[1]}x{size[0]}. {remedy}"
        )
    fitted: list[Shape] = []
    slivers = []
    for shape in shapes:
        shape = in_pixels(shape, size) if annotation.fractions else shape
        if fault := sliver_fault(shape):
            slivers.append(f"{annotation.file}, {image.name}: {fault}.")
            continue
        check_points(shape, size)
        if IGNORED.fullmatch(shape.name or ""):
            raise InputError("it has an area to ignore, which is not read. Label that area, or leave it out with roi.")
        if BACKGROUND.fullmatch(shape.name or ""):
            hole = shape.mask(size)
            fitted = [_cut_out(below, hole) for below in fitted]
        elif shape.kind == "box":
            fitted.append(replace(shape, points=np.clip(shape.points, 0, size[::-1])))
        else:
            fitted.append(shape)
    return fitted, slivers


def _cut_out(shape: Shape, hole: np.ndarray) -> Shape:
    """Return an outline less the background that is drawn over it, which is how LabelMe and CVAT make a hole."""
    inside = shape.mask((hole.shape[0], hole.shape[1]))
    if shape.kind not in ("polygon", "mask") or not (inside & hole).any():
        return shape
    if not (inside & ~hole).any():
        raise InputError(f"a background shape covers all of {shape.name!r}. Delete one of them.")
    return Shape.of_mask(shape.name, inside & ~hole)
