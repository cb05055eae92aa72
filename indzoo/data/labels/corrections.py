"""The corrections that a report page saves: CVAT's XML, whose images lie elsewhere and are named with a fingerprint."""

import os
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from indzoo.data.labels.cvat import read_cvat
from indzoo.data.labels.layout import fold_name, written_path
from indzoo.data.labels.parsing import collect_errors, read_start
from indzoo.data.labels.records import Labelled
from indzoo.data.labels.sizes import fit_shapes, read_size
from indzoo.errors import InputError
from indzoo.io.files import find_files, fingerprint

_SIGN = "<source>indzoo report</source>"


class Corrections(NamedTuple):
    records: list[Labelled]
    classes: set[str]
    """The classes that the page offered."""


def is_corrections(file: Path) -> bool:
    return file.suffix.lower() == ".xml" and file.is_file() and _SIGN in read_start(file)


def read_corrections(file: Path, problems: list[str]) -> Corrections:
    @cache
    def nearby() -> dict[str, list[Path]]:
        by_name = defaultdict(list)
        for path in find_files(file.parent):
            by_name[fold_name(path.name)].append(path)
        return by_name

    records, classes = [], set()
    with collect_errors(problems, file):
        root = ElementTree.fromstring(file.read_bytes())
        saved = root.findtext("meta/dumped") or "unknown"
        classes = {name.text or "" for name in root.iterfind("meta/task/labels/label/name")}
        for image, annotation in zip(root.iterfind("image"), read_cvat(file, root, problems), strict=False):
            with collect_errors(problems, file):
                path = _image_of(annotation.image, image.attrib["sha256"], nearby)
                size, orientation = read_size(path, embedded=False)
                shapes = fit_shapes(annotation, path, size, orientation)
                record = Labelled(path, None, annotation.label, None, shapes, True, file, size)
                records.append(replace(record, corrected=saved))
    return Corrections(records, classes)


def _image_of(name: str, sha256: str, nearby: Callable[[], dict[str, list[Path]]]) -> Path:
    """Find a corrected image where it was inspected, or else in or below the corrections file's folder."""
    stated = Path(name)
    if stated.is_file() and fingerprint(stated) == sha256:
        return stated
    for path in nearby().get(fold_name(written_path(name).name), []):
        if fingerprint(path) == sha256:
            return path
    cause = "is now another picture than the one that was corrected" if stated.is_file() else "is no longer there"
    raise InputError(f"{name} {cause}. Put the corrections file into the folder that now holds that picture.")


def with_corrections(records: list[Labelled], files: list[Path], problems: list[str]) -> list[Labelled]:
    """Apply corrections: each replaces what its folder says of an image, and a later one an earlier one."""
    if not files:
        return records
    read = [read_corrections(file, problems) for file in files]
    classes = set().union(*(file.classes for file in read))
    by_path = {os.path.realpath(record.path): record for record in records}
    batches = set()
    for record in sorted((record for file in read for record in file.records), key=lambda r: str(r.corrected)):
        place = os.path.realpath(record.path)
        if earlier := by_path.get(place):
            record = replace(record, path=earlier.path, split=earlier.split, group=earlier.group)
            if not earlier.corrected and earlier.label not in classes and earlier.split in (None, "train"):
                batches.add(earlier.label)
        by_path[place] = record

    def is_passed_over(record: Labelled) -> bool:
        """A folder such as `week3`, of which only some images were looked at, is no class."""
        return not record.annotated and record.label in batches and record.split in (None, "train")

    return [replace(r, label=None, passed_over=True) if is_passed_over(r) else r for r in by_path.values()]
