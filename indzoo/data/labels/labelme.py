"""LabelMe's JSON, a file an image; AnyLabeling and X-AnyLabeling write it too."""

import base64
import io
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from indzoo.data.labels.parsing import IGNORE_NAME, class_name, drawn, ellipse, stated_size
from indzoo.data.labels.records import Annotation, Kind, Shape, Size
from indzoo.errors import InputError

_KINDS: dict[str, Kind] = {
    "polygon": "polygon",
    "quadrilateral": "polygon",
    "rotation": "polygon",
    "oriented_rectangle": "polygon",
    "rectangle": "box",
    "line": "line",
    "linestrip": "line",
    "point": "point",
}


def read_labelme(file: Path, document: dict[str, Any]) -> Annotation:
    size = stated_size(document.get("imageHeight"), document.get("imageWidth"))
    shapes = [shape for entry in document["shapes"] for shape in _shapes(entry, size)]
    image = str(document.get("imagePath") or "")
    tags = [class_name(name) for name, is_set in (document.get("flags") or {}).items() if is_set]
    return Annotation(file, shapes, image, size, tags=tags, has_picture=bool(document.get("imageData")))


def _shapes(entry: dict[str, Any], size: Size | None) -> list[Shape]:
    name, points, kind = class_name(entry["label"]), entry["points"], entry.get("shape_type") or "polygon"
    if (entry.get("flags") or {}).get("ignore"):
        name = IGNORE_NAME
    if kind == "circle" and len(points) < 2:  # it was never finished
        kind = "polygon"
    if kind in _KINDS:
        return [drawn(name, _KINDS[kind], points)]
    if kind == "points":
        return [drawn(name, "point", point) for point in points]
    if kind == "circle":
        centre, on_rim = drawn(name, "line", points).points
        radius = np.linalg.norm(on_rim - centre)
        return [ellipse(name, centre, (radius, radius), 0, size)]
    if kind == "mask":
        left, top, _, _ = drawn(name, "box", points).box
        patch = Image.open(io.BytesIO(base64.b64decode(entry["mask"])))
        return [Shape.of_mask(name, np.asarray(patch.convert("L")) > 0, round(left), round(top))]
    raise InputError(f"{name!r} is a {kind}, which is not read. Draw a polygon round it.")
