"""Pascal VOC's boxes: as XML, a file an image, or as one CSV with the same fields (Roboflow's "Tensorflow" export)."""

import math
from pathlib import Path
from xml.etree.ElementTree import Element

from indzoo.data.labels.layout import split_in_name
from indzoo.data.labels.parsing import collect_errors, drawn, read_start, stated_size, turned_box
from indzoo.data.labels.records import Annotation, Shape
from indzoo.data.labels.table import read_cells

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_HEADINGS = {"file": ("filename",)} | {key: (key,) for key in ("class", *_CORNERS, "height", "width")}


def read_voc(file: Path, root: Element) -> Annotation:
    size = stated_size(root.findtext("size/height"), root.findtext("size/width"))
    shapes = [_shape(element) for element in root.findall("object") if element.findtext("deleted") != "1"]
    return Annotation(file, shapes, (root.findtext("filename") or "").strip(), size)


def _shape(element: Element) -> Shape:
    name = element.findtext("name")
    outline = [float(number.text or "nan") for number in element.findall("polygon//*") if number.tag[0] in "xy"]
    if outline:
        return drawn(name, "polygon", outline)
    if element.find("robndbox") is not None:  # roLabelImg's
        x, y, width, height, angle = _numbers(element, "robndbox", ("cx", "cy", "w", "h", "angle"))
        return turned_box(name, [x - width / 2, y - height / 2, x + width / 2, y + height / 2], math.degrees(angle))
    corners = _numbers(element, "bndbox", _CORNERS)
    if degrees := float(element.findtext("attributes/attribute[name='rotation']/value") or 0):  # CVAT's
        return turned_box(name, corners, degrees)
    (left, top), (right, bottom) = drawn(name, "box", corners).points
    if max(right, bottom) > 1:  # else they are fractions, which are refused later
        left, top = max(left - 1, 0), max(top - 1, 0)  # VOC names the first and last pixel, and counts from 1
    return drawn(name, "box", [left, top, right, bottom])


def _numbers(element: Element, parent: str, tags: tuple[str, ...]) -> list[float]:
    return [float(element.findtext(f"{parent}/{tag}") or "nan") for tag in tags]


def is_box_table(file: Path) -> bool:
    start = read_start(file).lower().replace("_", "")
    return all(column in start for column in ("filename", "class", *_CORNERS))


def read_box_table(file: Path, problems: list[str]) -> list[Annotation]:
    images: dict[str, Annotation] = {}
    for line, row in read_cells(file, _HEADINGS, {"file", "class", *_CORNERS}):
        with collect_errors(problems, file, f"line {line}"):
            name, size = row["file"], stated_size(row.get("height"), row.get("width"))
            image = images.setdefault(name, Annotation(file, [], name, size, split_in_name(file), listed=True))
            if any(row[column] for column in ("class", *_CORNERS)):
                image.shapes.append(drawn(row["class"], "box", [row[corner] for corner in _CORNERS]))
    return list(images.values())
