"""The corrections that a report page saves: CVAT's XML, whose images lie elsewhere and are named with a fingerprint."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache
from itertools import combinations
from pathlib import Path
from xml.etree import ElementTree

from indzoo.data.labels.cvat import read_cvat
from indzoo.data.labels.layout import fold_name, written_path
from indzoo.data.labels.parsing import collect_errors, read_start
from indzoo.data.labels.records import Correction, Labelled
from indzoo.data.labels.sizes import fit_shapes, read_size
from indzoo.errors import InputError
from indzoo.io.files import find_files, fingerprint

_SIGN = "<source>indzoo report</source>"
_SAVED_NAME = re.compile(r"corrections-\d{4}-\d\d-\d\d-(\w{4})\b")  # it ends in the start of the page's id


def is_corrections(file: Path) -> bool:
    return file.suffix.lower() == ".xml" and file.is_file() and _SIGN in read_start(file)


def _read_corrections(file: Path, problems: list[str]) -> list[Labelled]:
    @cache
    def nearby() -> dict[str, list[Path]]:
        by_name = defaultdict(list)
        for path in find_files(file.parent):
            by_name[fold_name(path.name)].append(path)
        return by_name

    records = []
    with collect_errors(problems, file):
        root = ElementTree.fromstring(file.read_bytes())
        stamp = _stamp(file, root)
        offered = {name.text or "" for name in root.iterfind("meta/task/labels/label/name")}
        for image, annotation in zip(root.iterfind("image"), read_cvat(file, root, problems), strict=False):
            with collect_errors(problems, file):
                path = _image_of(annotation.image, image.attrib["sha256"], nearby)
                size, orientation = read_size(path, embedded=False)
                shapes, slivers = fit_shapes(annotation, path, size, orientation)
                problems += slivers
                folders = written_path(unicodedata.normalize("NFC", annotation.image)).parent.parts
                record = Labelled(path, shapes=shapes, annotated=True, annotation=file, size=size, corrected=stamp)
                label = next(iter(annotation.tags), None)
                records.append(replace(record, label=label, correction=Correction(set(folders), offered)))
    return records


def _stamp(file: Path, root: ElementTree.Element) -> str:
    """Return when a file was saved, and after a `|` from where, if that is known. Stamps sort by time."""
    saved = root.findtext("meta/dumped") or "unknown"
    if session := root.findtext("meta/session"):
        return f"{saved}|session {session}"
    page = _SAVED_NAME.match(file.name)
    return f"{saved}|page {page[1]}" if page else saved


def undone_saves(entries: Iterable[tuple[str, str]]) -> set[str]:
    """Return the stamps of the files that a later one replaces whole, given each correction's stamp and picture.

    A page saves all that its browser holds, so an entry that a later save lacks was undone. Where a file names only
    its page, it may be from another inspector's browser, unless it repeats a picture.
    """
    pictures = defaultdict(set)
    for stamp, picture in entries:
        pictures[stamp].add(picture)
    undone = set()
    for earlier, later in combinations(sorted(pictures), 2):
        origin = earlier.partition("|")[2]
        is_one_browser = origin.startswith("session") or pictures[earlier] & pictures[later]
        if origin and origin == later.partition("|")[2] and is_one_browser:
            undone.add(earlier)
    return undone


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
    corrected = [record for file in files for record in _read_corrections(file, problems)]
    undone = undone_saves((str(record.corrected), str(record.path)) for record in corrected)
    offered = {name for record in corrected if record.correction for name in record.correction.offered}
    uncorrected = {os.path.realpath(record.path): record for record in records}
    by_path = dict(uncorrected)
    batches = set()
    for record in sorted(corrected, key=lambda record: str(record.corrected)):
        place = os.path.realpath(record.path)
        earlier = uncorrected.get(place)
        if earlier and record.correction:
            correction = replace(record.correction, replaced=earlier)
            record = replace(record, path=earlier.path, split=earlier.split, group=earlier.group, correction=correction)
            if earlier.label not in offered and earlier.split in (None, "train"):
                batches.add(earlier.label)
        if record.corrected not in undone:
            by_path[place] = record

    def is_passed_over(record: Labelled) -> bool:
        """Return whether an image lies unchecked in a folder such as `week3`, which is no class."""
        return not record.annotated and record.label in batches and record.split in (None, "train")

    return [replace(r, label=None, passed_over=True) if is_passed_over(r) else r for r in by_path.values()]
