"""Fitting an annotation to its image: the same size, the same way up, every point inside, and holes cut out."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from indzoo.data.labels.parsing import BACKGROUND, IGNORED, check_points, sliver_fault
from indzoo.data.labels.records import Annotation, Shape, Size, embedded_picture
from indzoo.data.labels.yolo import in_pixels
from indzoo.errors import InputError
from indzoo.images import read_image
from indzoo.images.pixels import upright
from indzoo.io.files import IMAGE_SUFFIXES

_SIDEWAYS = (5, 6, 7, 8)  # the EXIF orientations that swap an image's sides


def read_size(image: Path, embedded: bool) -> tuple[Size, int]:
    """Return the size of the upright image, and its EXIF orientation; from the header, for the common formats."""
    if embedded:
        pixels = read_image(embedded_picture(image))
    else:
        try:
            with Image.open(image, formats=["JPEG", "PNG", "BMP"]) as picture:
                orientation = picture.getexif().get(ExifTags.Base.Orientation, 1)
                return (picture.size if orientation in _SIDEWAYS else picture.size[::-1]), orientation
        except OSError, SyntaxError, ValueError, Image.DecompressionBombError:
            pixels = read_image(image)  # it reads the other formats, and says what is wrong with a bad file
    return (pixels.shape[0], pixels.shape[1]), 1


def fit_shapes(annotation: Annotation, image: Path, size: Size, orientation: int) -> tuple[list[Shape], list[str]]:
    """Return the annotation's shapes in the pixels of the upright image, and a message for each sliver left out."""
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
