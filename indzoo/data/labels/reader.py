"""Reading a whole data folder: its images, each with its split, its class and its shapes."""

import os
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from indzoo.data.labels.corrections import is_corrections, with_corrections
from indzoo.data.labels.documents import (
    DOCUMENT_SUFFIXES,
    listed_splits,
    read_all_settings,
    read_document,
    stated_splits,
    unread_formats,
)
from indzoo.data.labels.layout import Layout, is_label_folder, spelling_clashes
from indzoo.data.labels.mask_files import find_masks
from indzoo.data.labels.masks import read_masks
from indzoo.data.labels.pairing import Images
from indzoo.data.labels.parsing import IGNORED, collect_errors
from indzoo.data.labels.pool import POOL_NAMES
from indzoo.data.labels.records import Annotation, Labelled, Shape, Size
from indzoo.data.labels.sizes import fit_shapes, read_size
from indzoo.data.labels.table import Row, read_label_table
from indzoo.data.labels.voc import is_box_table
from indzoo.data.labels.yolo import SETTINGS_SUFFIXES, data_folder, read_yolo
from indzoo.data.splits import SPLITS
from indzoo.errors import InputError, counted, raise_all
from indzoo.good_class import means_good, usual_good_class
from indzoo.io.files import IMAGE_SUFFIXES, find_files, natural_key, user_path

_SAME_OUTLINE = 0.8  # the IoU from which two annotations of an image are one, converted to another format


def read_labelled(root: Path) -> list[Labelled]:
    """Return every image of a data folder, or those that a CSV or an annotation file names, but not the masks.

    The layout and the formats are found from the files. All that is wrong is named in one InputError.
    """
    root = Path(os.path.normpath(user_path(root)))
    if not root.exists():
        raise InputError(f"{root} does not exist.")
    problems: list[str] = []
    records, corrections = ([], [root]) if is_corrections(root) else _read_folder(root, problems)
    records = with_corrections(records, corrections, problems)
    slivers = [message for record in records for message in record.slivers]
    if len(slivers) > sum(len(record.shapes) for record in records):  # no stray clicks, but a broken export
        problems += [f"{message} Draw it again, or export in another format." for message in slivers]
    raise_all(f"The labels in {root} can't be used:", list(dict.fromkeys(problems)) + _misspelt(records))
    if not records and root.is_file() and root.suffix.lower() not in SETTINGS_SUFFIXES:
        raise InputError(f"{root} is not a LabelMe, COCO, CVAT or VOC file, or names no images. Give its folder.")
    if not records:
        raise InputError(f"No images found in {root}.")
    return records


def label_notes(records: list[Labelled], empty_means: str | None = None) -> list[str]:
    """Return sentences that count the shapes left out and, given what that means, the images with no shapes."""
    notes = []
    slivers = [message for record in records for message in record.slivers]
    if slivers:
        notes.append(f"Left out: {counted(len(slivers), 'shape')} with no area. The first is in {slivers[0]}")
    empty = [record for record in records if record.annotated and not record.shapes and not record.corrected]
    if empty and empty_means:
        notes.append(assumed_note(empty, empty_means))
    return notes


def assumed_note(empty: list[Labelled], meaning: str) -> str:
    return (
        f"Taken as {meaning} only because no label marks anything: {counted(len(empty), 'image')}, such as "
        f"{empty[0].path}. Move out any that nobody has checked, or whose shapes the export dropped."
    )


def _read_folder(root: Path, problems: list[str]) -> tuple[list[Labelled], list[Path]]:
    """Return a folder's images, and apart from them its corrections files."""
    folder, rows = _folder_of(root, problems), _table_rows(root)
    files = find_files(folder, IMAGE_SUFFIXES | DOCUMENT_SUFFIXES)
    corrections = list(filter(is_corrections, files))
    documents = [file for file in files if file.suffix.lower() in DOCUMENT_SUFFIXES and file not in corrections]
    pictures = [file for file in files if file.suffix.lower() not in DOCUMENT_SUFFIXES]
    one_file = root.is_file() and not rows and root.suffix.lower() not in SETTINGS_SUFFIXES
    settings = read_all_settings(documents if root.is_dir() or rows else [root], problems)
    stated = stated_splits(settings, problems)
    layout = Layout(folder, pictures, [place for _, place in stated if place.is_dir()])
    pictures = [path for path in pictures if path not in rows and not layout.is_derived(path)]
    masks = find_masks(pictures, layout)
    paths = [*rows, *(path for path in pictures if path not in masks)]
    images = Images(paths, layout)

    annotations = []
    for file in [root] if one_file else documents:
        with collect_errors(problems, file):
            annotations += read_document(file, images, problems)
    if not one_file:
        annotations += read_masks([path for path in pictures if path in masks], documents, problems)
        annotations += read_yolo(documents, settings, images.has_namesake, problems)
    if not annotations and not problems:  # class folders would be learnt without their outlines
        problems += unread_formats([root] if one_file else documents)
    splits = listed_splits(documents, stated, images, problems)

    # Beside a table's images there may be others, and their annotations don't matter.
    paired = _paired(annotations, images, [] if rows else problems)
    chosen = list(rows) or sorted(paired.keys() if one_file else {*paths, *paired}, key=natural_key)
    records = []
    for path in chosen:
        found = paired.get(path, [])
        record = _unannotated(path, found, splits.get(path, set()), rows.get(path), layout)
        records.append(_with_shapes(record, found, layout, problems) if found and not record.passed_over else record)
    records = _with_backgrounds(records, yolo={path.parent for path, found in paired.items() if found[0].fractions})
    return records, corrections if root.is_dir() else []


def _folder_of(root: Path, problems: list[str]) -> Path:
    if root.is_dir():
        return root
    if settings := read_all_settings([root], problems):
        return data_folder(root, settings[root])
    folder = root.parent
    if root.suffix.lower() != ".csv" and (is_label_folder(folder.resolve().name) or not find_files(folder)):
        return Path(os.path.normpath(folder / ".."))  # COCO's `annotations` stands beside the images
    return folder


def _table_rows(root: Path) -> dict[Path, Row]:
    table = root / "labels.csv" if root.is_dir() else root
    if not table.is_file() or table.suffix.lower() not in (".csv", ".tsv", ".txt") or is_box_table(table):
        return {}
    return {row.path: row for row in read_label_table(table)}


def _paired(annotations: list[Annotation], images: Images, problems: list[str]) -> dict[Path, list[Annotation]]:
    paired = defaultdict(list)
    for annotation in annotations:
        found = images.of(annotation)
        what = f"{annotation.file}: {annotation.image!r}" if annotation.listed else annotation.file
        if len(found) == 1:
            paired[found[0]].append(annotation)
        elif found:
            problems.append(f"{what} could be for {found[0]} or {found[1]}, which have the same name. Rename one.")
        elif annotation.has_picture:
            paired[annotation.file].append(annotation)
        else:
            problems.append(f"{what} has no image. Put the image back, or remove its label.")
    return paired


def _unannotated(
    path: Path, annotations: list[Annotation], listed: set[str], row: Row | None, layout: Layout
) -> Labelled:
    """Return an image with its split and class. What a file says outranks the folder that the image lies in."""
    stated = listed | {annotation.split for annotation in annotations if annotation.split}
    split = layout.split(path)
    if stated and split not in stated:
        split = min(stated, key=SPLITS.index)  # an image that is learnt from must not also be scored
    for annotation in annotations:
        split = split or layout.split(annotation.file)
    tags = tuple(dict.fromkeys(tag for annotation in annotations for tag in annotation.tags))
    if any(map(IGNORED.fullmatch, tags)):
        return Labelled(path, split, passed_over=True)
    if row:
        return Labelled(path, row.split or split, row.label, row.group, tags=tags)
    folders = layout.named_folders(path)
    label = tags[0] if len(tags) == 1 else next(iter(folders), None)
    embedded = any(annotation.file == path for annotation in annotations)
    return Labelled(path, split, label, embedded=embedded, folders=folders, tags=tags)


def _with_shapes(record: Labelled, annotations: list[Annotation], layout: Layout, problems: list[str]) -> Labelled:
    if any(annotation.shapes for annotation in annotations):  # tags may come in a file of their own
        annotations = [annotation for annotation in annotations if annotation.shapes or not annotation.tags]
    versions: dict[Path, list[Shape]] = {}
    by_class: dict[str, Path] = {}
    size = None
    for annotation in annotations:
        file = annotation.file
        with collect_errors(problems, file, annotation.image if annotation.listed else ""):
            size, orientation = read_size(record.path, record.embedded)
            shapes, slivers = fit_shapes(annotation, record.path, size, orientation)
            record.slivers.extend(slivers)
            name = layout.mask_class(file, record.path) if file.suffix.lower() in IMAGE_SUFFIXES else None
            if name:
                shapes = [replace(shape, name=name) for shape in shapes]
                if name not in by_class:  # a mask for each class, in a folder each, is one annotation
                    by_class[name] = file
                    file = next(iter(by_class.values()))
            versions.setdefault(file, []).extend(shapes)
    if not versions or size is None:
        return record
    if record.slivers and not any(versions.values()):  # somebody saw something there, so it is not empty
        return replace(record, passed_over=True)
    if any(shape.kind != "box" for shapes in versions.values() for shape in shapes):
        versions = {file: shapes for file, shapes in versions.items() if not _only_boxes(file, shapes)}
    (file, shapes), *others = versions.items()
    for other, other_shapes in others:
        if not _alike(shapes, other_shapes, size):
            problems.append(f"{file} and {other} both label {record.path}, and differ. Remove one of them.")
    return replace(record, shapes=shapes, annotated=True, annotation=file, size=size)


def _only_boxes(file: Path, shapes: list[Shape]) -> bool:
    """Return whether a file gives way to outlines: VOC keeps boxes beside masks, and CVAT leaves polygons out."""
    return all(shape.kind == "box" for shape in shapes) and (bool(shapes) or file.suffix.lower() == ".xml")


def _alike(shapes: list[Shape], others: list[Shape], size: Size) -> bool:
    first, second = np.zeros((2, *size), bool)
    for shape in shapes:
        first |= shape.mask(size)
    for shape in others:
        second |= shape.mask(size)
    return bool((first & second).sum() >= _SAME_OUTLINE * (first | second).sum())


def _misspelt(records: list[Labelled]) -> list[str]:
    """Return a problem for each class with two spellings. A pool, and good parts, may have many names."""
    places: dict[str, Path] = {}
    for record in records:
        if record.label:
            places.setdefault(record.label, record.path)
        for shape in record.shapes:
            if shape.name and not POOL_NAMES.fullmatch(shape.name):
                places.setdefault(shape.name, record.annotation or record.path)
    return spelling_clashes({name: place for name, place in places.items() if not means_good(name)})


def _with_backgrounds(records: list[Labelled], yolo: set[Path]) -> list[Labelled]:
    """Mark the images that need no file to say that they show nothing: MVTec's good parts, and YOLO's backgrounds."""
    outlined = [record for record in records if record.shapes]
    good_is_empty = bool(outlined) and not any(means_good(record.label) for record in outlined)

    def is_background(record: Labelled) -> bool:
        if record.label is None:
            return record.path.parent in yolo and not record.passed_over
        return good_is_empty and usual_good_class([record.label]) is not None

    return [replace(record, annotated=True) if is_background(record) else record for record in records]
