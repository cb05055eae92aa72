"""COCO's JSON: polygons, run-length masks and boxes for many images."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
from pycocotools import mask as coco_masks

from indzoo.data.labels.layout import split_in_name
from indzoo.data.labels.parsing import class_name, collect_errors, drawn, from_runs, stated_size
from indzoo.data.labels.records import Annotation, Shape, Size
from indzoo.errors import InputError
from indzoo.images import MAX_PIXELS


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
        with collect_errors(problems, file, f"annotation {entry.get('id', place)}"):
            image_id, category_id = str(entry["image_id"]), str(entry["category_id"])
            if image_id not in images:
                raise InputError(f"there is no image with the id {image_id}. Export it again.")
            if category_id not in names:
                raise InputError(f"there is no category with the id {category_id}. Export it again.")
            images[image_id].shapes += _shapes(class_name(names[category_id]), entry, images[image_id])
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
        return [drawn(name, "polygon", part) for part in parts]
    x, y, width, height = map(float, entry["bbox"])
    return [drawn(name, "box", [x, y, x + width, y + height])]


def _decoded(counts: str | list[int], size: Size) -> np.ndarray:
    if isinstance(counts, list):
        return from_runs(counts, size[::-1]).T  # COCO runs down the columns
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # pycocotools's, under NumPy 2
        marked = coco_masks.decode({"size": list(size), "counts": counts})
    # Where the runs end early, pycocotools leaves the rest as it found the memory.
    if coco_masks.encode(marked)["counts"].decode() != counts:
        raise ValueError("a mask's runs don't add up to its size")
    return marked > 0
