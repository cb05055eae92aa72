"""CVAT's XML, "for images" and "for video"."""

import re
from pathlib import Path
from xml.etree.ElementTree import Element

from indzoo.data.labels.layout import split_in_name
from indzoo.data.labels.parsing import (
    IGNORE_NAME,
    class_name,
    collect_errors,
    drawn,
    ellipse,
    from_runs,
    stated_size,
    turned_box,
)
from indzoo.data.labels.records import Annotation, Shape, Size
from indzoo.data.splits import split_named
from indzoo.errors import InputError


def read_cvat(file: Path, root: Element, problems: list[str]) -> list[Annotation]:
    annotations = []
    for image in root.findall("image"):
        size = stated_size(image.get("height"), image.get("width"))
        split = split_named(image.get("subset", "")) or split_in_name(file)
        annotation = Annotation(file, [], image.attrib["name"], size, split, listed=True)
        with collect_errors(problems, file, annotation.image):
            for element in sorted(image, key=lambda element: int(element.get("z_order", 0))):
                if element.tag == "tag":
                    annotation.tags.append(class_name(element.get("label")))
                else:
                    annotation.shapes += _shapes(class_name(element.get("label")), element, size)
        annotations.append(annotation)
    return annotations + _tracked(file, root, problems)


def _tracked(file: Path, root: Element, problems: list[str]) -> list[Annotation]:
    """Return the frames of a video that a track passes through, under the names that CVAT saves them by."""
    size = stated_size(root.findtext(".//original_size/height"), root.findtext(".//original_size/width"))
    tracks = root.findall("track")
    if len({track.get("task_id") for track in tracks}) > 1:
        raise InputError('it has tracks of several videos. Export it as "CVAT for images".')
    frames: dict[str, Annotation] = {}
    shown = [(track, element) for track in tracks for element in track if element.get("outside") != "1"]
    for track, element in sorted(shown, key=lambda pair: int(pair[1].get("z_order", 0))):
        name = f"frame_{int(element.attrib['frame']):06d}.png"
        frame = frames.setdefault(name, Annotation(file, [], name, size, split_in_name(file), listed=True))
        with collect_errors(problems, file, name):
            frame.shapes += _shapes(class_name(track.get("label")), element, size)
    return list(frames.values())


def _shapes(name: str, element: Element, size: Size | None) -> list[Shape]:
    def numbers(*keys: str) -> list[float]:
        return [float(number) for key in keys for number in re.split("[,;]", element.attrib[key].strip("; "))]

    if element.findtext("attribute[@name='ignore']") == "true":
        name = IGNORE_NAME
    degrees = float(element.get("rotation", 0))
    match element.tag:
        case "polygon":
            return [drawn(name, "polygon", numbers("points"))]
        case "polyline":
            return [drawn(name, "line", numbers("points"))]
        case "points":
            return [drawn(name, "point", point) for point in drawn(name, "point", numbers("points")).points]
        case "box":
            return [turned_box(name, numbers("xtl", "ytl", "xbr", "ybr"), degrees)]
        case "ellipse":
            return [ellipse(name, numbers("cx", "cy"), numbers("rx", "ry"), degrees, size)]
        case "mask":
            left, top, width, height = map(int, numbers("left", "top", "width", "height"))
            if size and (height > size[0] + 1 or width > size[1] + 1):
                raise InputError(f"the mask {name!r} is larger than its image. Export it again.")
            return [Shape.of_mask(name, from_runs(list(map(int, numbers("rle"))), (height, width)), left, top)]
    raise InputError(f"{name!r} is a {element.tag}, which is not read. Draw a polygon round it.")
