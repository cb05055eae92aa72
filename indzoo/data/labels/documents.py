"""Telling the annotation files of a folder from its other files, by what they hold."""

import json
import re
from collections import defaultdict
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from indzoo.data.labels.coco import read_coco
from indzoo.data.labels.cvat import read_cvat
from indzoo.data.labels.labelme import read_labelme
from indzoo.data.labels.pairing import Images
from indzoo.data.labels.parsing import collect_errors, read_lines
from indzoo.data.labels.records import Annotation
from indzoo.data.labels.voc import is_box_table, read_box_table, read_voc
from indzoo.data.labels.yolo import SETTINGS_SUFFIXES, read_settings, split_places
from indzoo.data.splits import split_named
from indzoo.errors import InputError

DOCUMENT_SUFFIXES = frozenset({".json", ".xml", ".txt", ".csv", ".names", ".labels", *SETTINGS_SUFFIXES})
_SIGNS_OF_ANNOTATION = re.compile(rb'"(shapes|annotations|categories|file_name)"|<annotations?[ >]')
_SIGNS_OF_UNREAD_FORMATS = {
    "Label Studio": ('"from_name"', '"to_name"'),
    "VIA": ('"shape_attributes"',),
    "Supervisely": ('"geometryType"',),
    "Datumaro": ('"items"', '"label_id"'),
    "Create ML": ('"annotations"', '"coordinates"'),
}


def unread_formats(files: list[Path]) -> list[str]:
    """Return a problem for each JSON file of a labelling tool whose format is not read."""
    problems: list[str] = []
    for file in files:
        with collect_errors(problems, file):
            text = file.read_text("ascii", "ignore") if file.suffix.lower() == ".json" else ""
            for tool, signs in _SIGNS_OF_UNREAD_FORMATS.items():
                if all(sign in text for sign in signs):
                    raise InputError(f"{file} is in {tool}'s format, which is not read. Export as COCO, YOLO or VOC.")
    return problems


def read_document(file: Path, images: Images, problems: list[str]) -> list[Annotation]:
    """Return what a JSON, XML or CSV file says of images; nothing, if it is in none of the formats."""
    suffix = file.suffix.lower()
    if suffix == ".csv" and is_box_table(file):
        return read_box_table(file, problems)
    if suffix in (".json", ".xml"):
        data = file.read_bytes()
        try:
            document = json.loads(data) if suffix == ".json" else ElementTree.fromstring(data)
        except ValueError, SyntaxError, RecursionError:
            if not data.strip() or images.has_namesake(file) or _SIGNS_OF_ANNOTATION.search(data):
                data.decode()  # the XML parser doesn't tell another encoding from damage
                raise
            return []
        if isinstance(document, dict):
            if "shapes" in document:
                return [read_labelme(file, document)]
            if {"images", "annotations"} <= document.keys() and not file.name.startswith("captions"):
                return read_coco(file, document, problems)
        elif isinstance(document, ElementTree.Element):
            if document.tag == "annotation":
                return [read_voc(file, document)]
            if document.tag == "annotations":
                return read_cvat(file, document, problems)
    if file.name.startswith("_annotations.") or (file.name == "_classes.csv" and b"filename" in file.read_bytes()):
        raise InputError(f"{file} is a Roboflow export that is not read. Export as COCO, YOLO, VOC or folders.")
    return []


def read_all_settings(files: list[Path], problems: list[str]) -> dict[Path, dict[str, Any]]:
    found = {}
    for file in files:
        with collect_errors(problems, file):
            if file.suffix.lower() in SETTINGS_SUFFIXES and (settings := read_settings(file)):
                found[file] = settings
    return found


def stated_splits(settings: dict[Path, dict[str, Any]], problems: list[str]) -> list[tuple[str, Path]]:
    """Return the folders and lists that any data.yaml names as splits."""
    places = []
    for file, contents in settings.items():
        with collect_errors(problems, file):
            places += split_places(file, contents)
    return places


def listed_splits(
    files: list[Path], stated: list[tuple[str, Path]], images: Images, problems: list[str]
) -> dict[Path, set[str]]:
    """Return each image's splits, from a data.yaml or from a list such as VOC's `ImageSets/Main/val.txt`."""
    lists = [(split, file) for file in files if file.suffix.lower() == ".txt" and (split := split_named(file.stem))]
    splits: dict[Path, set[str]] = defaultdict(set)
    for split, place in dict.fromkeys(stated + lists):
        with collect_errors(problems, place):
            for image in _members(place, split, images):
                splits[image].add(split)
    for file in files:  # with no train.txt, VOC's trainval.txt is all that there is to learn from
        if file.name.lower() == "trainval.txt":
            with collect_errors(problems, file):
                for image in _members(file, "train", images):
                    splits.setdefault(image, {"train"})
    return splits


def _members(place: Path, split: str, images: Images) -> list[Path]:
    if place.is_dir():
        return [path for path in images.signs if path.is_relative_to(place)]
    lines = [line for line in read_lines(place) if line]
    # A line may go on with a mask's name or a class number.
    found = [images.named(line, place, split) or images.named(line.split()[0], place, split) for line in lines]
    return [matches[0] for matches in found if len(matches) == 1]
