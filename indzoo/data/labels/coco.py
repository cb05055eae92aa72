"""COCO's JSON: polygons, run-length masks and boxes for many images."""

import warnings
from itertools import permutations
from pathlib import Path
from typing import Any

import numpy as np
from pycocotools import mask as coco_masks

from indzoo.data.labels.layout import split_in_name
from indzoo.data.labels.parsing import (
    IGNORE_NAME,
    class_name,
    collect_errors,
    drawn,
    from_runs,
    stated_size,
    turned_box,
)
from indzoo.data.labels.records import Annotation, Shape, Size
from indzoo.errors import InputError
from indzoo.images import MAX_PIXELS

_AREA_TOLERANCE = 0.1


def read_coco(file: Path, document: dict[str, Any], problems: list[str]) -> list[Annotation]:
    """Return an annotation for each listed image. Class numbers hold only within their file."""
    names = {str(category["id"]): category["name"] for category in document["categories"]}
    images: dict[str, Annotation] = {}
    for entry in document["images"]:
        size = stated_size(entry.get("height"), entry.get("width"))
        images[str(entry["id"])] = Annotation(file, [], str(entry["file_name"]), size, split_in_name(file), listed=True)
    if len(images) < len(document["images"]) or len(names) < len(document["categories"]):
        raise InputError("two images or two categories have the same id. Export it again.")
    for place, entry in enumerate(document["annotations"], 1):
        image_id, category_id = str(entry["image_id"]), str(entry["category_id"])
        image = images.get(image_id)
        where = f"annotation {entry.get('id', place)}"
        with collect_errors(problems, file, f"{image.image}, {where}" if image else where):
            if image is None:
                raise InputError(f"there is no image with the id {image_id}. Export it again.")
            if category_id not in names:
                raise InputError(f"there is no category with the id {category_id}. Export it again.")
            is_ignored = entry.get("ignore") or (entry.get("attributes") or {}).get("ignore") in (True, "true")
            name = IGNORE_NAME if is_ignored else class_name(names[category_id])
            if entry.keys() & {"bbox", "segmentation", "keypoints"}:
                image.shapes += _shapes(name, entry, image)
            else:
                image.tags.append(name)
    return list(images.values())


def _shapes(name: str, entry: dict[str, Any], image: Annotation) -> list[Shape]:
    outline = entry.get("segmentation")
    if isinstance(outline, dict) and outline:
        size = int(outline["size"][0]), int(outline["size"][1])
        image.size = image.size or size
        if size != image.size or size[0] * size[1] > MAX_PIXELS:
            raise InputError(f"its mask is {size[1]}x{size[0]}, and {image.image} is not. Export it again.")
        return [Shape.of_mask(name, _decoded(outline["counts"], size))]
    if outline and outline != [[]]:
        parts = outline if isinstance(outline[0], list) else [outline]
        return _with_holes([drawn(name, "polygon", part) for part in parts], entry.get("area"), image.size)
    if any(entry.get("keypoints") or ()):
        raise InputError(f"{name!r} is a set of key points, which is not read. Draw a polygon round it.")
    if not entry.get("bbox"):  # the export dropped its shape
        return [drawn(name, "box", [])]
    if len(entry["bbox"]) > 4:
        raise InputError(f"the box of {name!r} has an angle, and tools differ in what it means. Export polygons.")
    x, y, width, height = map(float, entry["bbox"])
    degrees = (entry.get("attributes") or {}).get("rotation") or 0  # CVAT's
    return [turned_box(name, [x, y, x + width, y + height], float(degrees))]


def _with_holes(parts: list[Shape], area: float | None, size: Size | None) -> list[Shape]:
    """Return the parts of one outline. Some tools mean a hole by a part inside another, which only `area` shows."""
    polygons = [part for part in parts if len(part.points) > 2]
    is_nested = any(
        (inner.points.min(0) > outer.points.min(0)).all() and (inner.points.max(0) < outer.points.max(0)).all()
        for inner, outer in permutations(polygons, 2)
    )
    if not is_nested or size is None or size[0] * size[1] > MAX_PIXELS:
        return parts
    solid, holed = np.zeros((2, *size), bool)
    for polygon in polygons:
        inside = polygon.mask(size)
        solid |= inside
        holed ^= inside
    solid_error, holed_error = abs(solid.sum() - (area or 0)), abs(holed.sum() - (area or 0))
    if solid.sum() > holed.sum() and min(solid_error, holed_error) > _AREA_TOLERANCE * solid.sum():
        raise InputError(f"{parts[0].name!r} has a polygon inside another, which may be a hole. Export masks (RLE).")
    return [Shape.of_mask(parts[0].name, holed)] if holed_error < solid_error else parts


def _decoded(counts: str | list[int], size: Size) -> np.ndarray:
    if isinstance(counts, list):
        return from_runs(counts, size[::-1]).T  # COCO runs down the columns
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # pycocotools's, under NumPy 2
        marked = coco_masks.decode({"size": list(size), "counts": counts})
    # Where the runs end early, pycocotools leaves the rest as it found the memory.
    if coco_masks.encode(marked)["counts"].decode() != counts:
        raise ValueError("a mask's runs don't add up to its size")
    return marked > 0
