"""YOLO's text files, a file an image, with the class names and splits that are kept beside them."""

import os
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from indzoo.data.labels.layout import is_label_folder, split_of_folder, written_path
from indzoo.data.labels.parsing import collect_errors, drawn, merge_class_lists, read_lines, read_start
from indzoo.data.labels.records import Annotation, Shape, Size
from indzoo.data.splits import split_named
from indzoo.errors import InputError

SETTINGS_SUFFIXES = (".yaml", ".yml")
_FIRST_LINE = re.compile(r"\s*\d+(\.0*)?([ \t]+(-?\.?\d[\d.,e+-]*|nan)){4,}[ \t]*(\n|$)", re.I)
_PRECISION = 1e-6  # tools write six decimals
_MOST_DEPTH, _MOST_ALIASES = 10, 10  # aliases of aliases can fill the memory


def read_settings(file: Path) -> dict[str, Any]:
    """Return the contents of a data.yaml, and nothing for any other YAML file."""
    if not re.search(r"^\W*names\W*:", read_start(file), re.M):
        return {}
    try:
        _check_plain(file)
        settings = yaml.load(file.read_bytes(), yaml.BaseLoader)  # all as text, or a class `no` would be False
    except yaml.YAMLError as error:
        raise ValueError(" ".join(str(error).split())) from None
    if not isinstance(settings, dict) or "names" not in settings:
        return {}
    if "kpt_shape" in settings:
        raise InputError("it is for key points, which are not read. Export boxes or polygons.")
    return settings


def _check_plain(file: Path) -> None:
    depth = aliases = 0
    for event in yaml.parse(file.read_bytes(), yaml.BaseLoader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        aliases += isinstance(event, yaml.AliasEvent)
        if depth > _MOST_DEPTH or aliases > _MOST_ALIASES:
            raise InputError("it is nested too deeply, or has too many aliases. Write its lists out plainly.")


def data_folder(file: Path, settings: dict[str, Any]) -> Path:
    """Return where a data.yaml's splits are. A `path` of another computer, as it often is, counts for nothing."""
    stated = Path(os.path.normpath(file.parent / written_path(settings.get("path") or ".")))
    return stated if stated.is_dir() and not file.parent.resolve().is_relative_to(stated.resolve()) else file.parent


def split_places(file: Path, settings: dict[str, Any]) -> list[tuple[str, Path]]:
    """Return each split that a data.yaml names, with its folder or its list of images."""
    places = []
    for key, entries in settings.items():
        if split := split_named(key):
            for entry in entries if isinstance(entries, list) else [entries]:
                if place := _located(written_path(entry), data_folder(file, settings)):
                    places.append((split, place))
    return places


def _located(entry: Path, folder: Path) -> Path | None:
    """Find the longest end of `entry` that exists: Roboflow writes `../train/images` for `train/images`."""
    for start, part in enumerate(entry.parts):
        if part not in ("..", entry.anchor) and folder.joinpath(*entry.parts[start:]).exists():
            return folder.joinpath(*entry.parts[start:])
        if split_of_folder(part):
            break
    return None


def read_yolo(
    files: list[Path], settings: dict[Path, dict[str, Any]], has_image: Callable[[Path], bool], problems: list[str]
) -> list[Annotation]:
    """Return an annotation for each label file. Other text files, such as a camera's notes, are left alone."""
    texts = [file for file in files if file.suffix.lower() == ".txt"]
    certain = set()
    for file in texts:
        with collect_errors(problems, file):
            if _FIRST_LINE.match(read_start(file)):
                certain.add(file)
    if not settings and not any(has_image(file) or is_label_folder(file.parent.name) for file in certain):
        return []
    names = _class_names(files, settings, problems)
    annotations = []
    for file in texts:
        if file in certain or has_image(file):
            annotation = Annotation(file, [], fractions=True)
            annotations.append(annotation)
            with collect_errors(problems, file):
                annotation.shapes = [_shape(line, n, names) for n, line in enumerate(read_lines(file), 1) if line]
    return annotations


def _class_names(files: list[Path], settings: dict[Path, dict[str, Any]], problems: list[str]) -> dict[str, str]:
    def read(file: Path) -> dict[str, str]:
        names = settings[file]["names"] if file in settings else read_lines(file)
        by_number = dict(enumerate(names)) if isinstance(names, list) else names
        if isinstance(by_number, str) or not all(isinstance(name, str) for name in by_number.values()):
            raise InputError("`names` must be a list of the classes.")
        return {str(int(number)): name for number, name in by_number.items() if name}

    lists = [f for f in files if f.name.lower() == "classes.txt" or f.suffix.lower() in (".names", ".labels")]
    return merge_class_lists([*settings, *lists], read, problems)


def _shape(line: str, line_number: int, names: dict[str, str]) -> Shape:
    try:
        number, *values = map(float, line.split())
    except ValueError:
        number, values = -1, []
    if not values or len(values) % 2 or number < 0 or not number.is_integer():
        raise InputError(
            f"line {line_number} is {line[:40]!r}. It must be a class number, and then x, y, width and height, "
            "or the x and y of each corner."
        )
    key = str(int(number))
    if names and key not in names:
        raise InputError(f"line {line_number} has class {number:g}, which has no name. Add it to the class list.")
    if max(values) >= 2:  # a key point's visibility, or pixels
        raise InputError(f"line {line_number} has the number {max(values):g}. Boxes and polygons lie between 0 and 1.")
    name = names.get(key, key)
    if len(values) != 4:
        return drawn(name, "polygon", values)
    x, y, width, height = values
    return drawn(name, "box", [x - width / 2, y - height / 2, x + width / 2, y + height / 2])


def in_pixels(shape: Shape, size: Size) -> Shape:
    """Scale fractions to pixels. Points that were whole or half pixels before rounding become so again."""
    sides = np.array(size[::-1])
    points = shape.points * sides
    halves = np.round(points * 2) / 2
    return replace(shape, points=np.where(np.abs(points - halves) <= _PRECISION * sides, halves, points))
