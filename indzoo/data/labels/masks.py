"""Masks as pictures: which pixels are marked, and as which class."""

import re
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from indzoo.data.labels.mask_files import is_lossy
from indzoo.data.labels.parsing import BACKGROUND, IGNORED, collect_errors, merge_class_lists, read_lines
from indzoo.data.labels.records import Annotation, Shape
from indzoo.errors import InputError
from indzoo.images import read_labels

_WHITES = {"1", "255", "65535"}  # a data set may mix these, and mean one thing by them
_VOID = "255"  # VOC's value for a rim round each object, and for areas to ignore
_WIDEST_RIM = 10  # pixels
_HIGHEST_INDEX = 63  # values up to this are class numbers, and never the soft edge of a brush
_MOST_COLOURS = 32  # more come from a soft brush or from JPEG
_MOST_THIN_CLASSES = 3
_BRIGHT_BORDER = 0.6

Legend = dict[str, str]  # class names, by a pixel's value ("2") or colour ("#ff0000")


def read_masks(paths: list[Path], files: list[Path], problems: list[str]) -> list[Annotation]:
    """Return each mask with a shape for each class, unnamed where the data set's masks have one class only."""
    legend = merge_class_lists(files, _legend_of, problems) if paths else {}
    annotations, inverted = [], []
    for path in paths:
        with collect_errors(problems, path):
            pixels = _painted(read_labels(path))
            classes = _named(_classes(pixels, path, legend), legend, path)
            shapes = [Shape.of_mask(name, marked) for name, marked in classes]
            annotations.append(Annotation(path, shapes, size=(pixels.shape[0], pixels.shape[1])))
            inverted.append(len(classes) == 1 and has_bright_border(classes[0][1]))
    if inverted and all(inverted):
        problems.append(f"{paths[0]} is bright along its border, as every mask is. Save them bright on a black ground.")
    names = {shape.name for annotation in annotations for shape in annotation.shapes} - {None}
    if not legend and (len(names) == 1 or names <= _WHITES) and all(len(a.shapes) < 2 for a in annotations):
        for annotation in annotations:
            annotation.shapes = [replace(shape, name=None) for shape in annotation.shapes]
    return annotations


def has_bright_border(marked: np.ndarray) -> bool:
    return bool(np.concatenate([marked[0], marked[-1], marked[:, 0], marked[:, -1]]).mean() > _BRIGHT_BORDER)


def _painted(pixels: np.ndarray) -> np.ndarray:
    """Return HxWx1 or HxWx3 integers, which are zero wherever the picture is clear."""
    if pixels.dtype.kind == "f":
        whole = np.array_equal(pixels, np.rint(pixels))
        pixels = np.rint(pixels if whole else pixels * 255).astype(np.uint16)
    pixels = np.atleast_3d(pixels)
    paint = pixels[..., : 3 if pixels.shape[2] >= 3 else 1]
    if pixels.shape[2] in (2, 4) and pixels[..., -1].min() < pixels[..., -1].max():  # painted on a clear layer
        alpha = pixels[..., -1:]
        one_colour = len(np.unique(_codes(paint)[alpha[..., 0] > 0])) == 1
        paint = alpha if one_colour else np.where(alpha > alpha.max() / 2, paint, 0)
    return paint[..., :1] if (paint == paint[..., :1]).all() else paint


def _codes(pixels: np.ndarray) -> np.ndarray:
    """Return HxW, with one number for each value or colour."""
    return pixels[..., 0] if pixels.shape[2] == 1 else pixels @ np.array([2**32, 2**16, 1])


def _colours(codes: np.ndarray, channels: int) -> np.ndarray:
    """Return the Nx1 values or Nx3 colours that `_codes` were made from."""
    return codes[:, None].astype(np.int64) >> np.array([32, 16, 0][-channels:]) & 0xFFFF


def _value_name(colour: list[int]) -> str:
    return str(colour[0]) if len(set(colour)) == 1 else "#" + "".join(f"{part:02x}" for part in colour)


def _classes(pixels: np.ndarray, path: Path, legend: Legend) -> list[tuple[str | None, np.ndarray]]:
    """Return each value that marks a class, with its pixels. A soft or lossy mask has one class, of no exact value."""
    codes = _codes(pixels)
    marks = np.unique(codes[codes > 0])
    if not marks.size:
        return []
    colours = _colours(marks, pixels.shape[2])
    if is_lossy(path):
        return [(None, _thresholded(pixels, path))]
    names = [_value_name(colour) for colour in colours.tolist()]
    if legend and set(names) <= {*legend, _VOID}:
        return [(name, codes == mark) for name, mark in zip(names, marks, strict=True)]
    if len(marks) > 1 and codes.min() > 0 and len(marks) <= _MOST_COLOURS:  # with no black, the darkest is the ground
        return _classes(np.where((codes == marks[colours.sum(1).argmin()])[..., None], 0, pixels), path, legend)
    numbered = all(name == _VOID or (name.isdigit() and int(name) <= _HIGHEST_INDEX) for name in names)
    if len(marks) > 1 and not numbered:
        meant = _meant(codes, marks, colours)
        if meant.sum() < 2:
            return [(None, _thresholded(pixels, path))]
        if not meant.all():
            raise _blurred(path)
    return [(name, codes == mark) for name, mark in zip(names, marks, strict=True)]


def _meant(codes: np.ndarray, marks: np.ndarray, colours: np.ndarray) -> np.ndarray:
    """Return which `marks` are classes: those that fill an area, or that lie away from every such area."""
    levels = colours.max(1)
    ringing = len(np.unique(levels[levels > 0.9 * levels.max()])) > 3  # it was once a JPEG
    if ringing or len(marks) > _MOST_COLOURS:
        return np.zeros(len(marks), bool)
    solid = np.array([_fills_an_area(codes == mark) for mark in marks])
    near = cv2.dilate(np.isin(codes, marks[solid]).view(np.uint8), np.ones((5, 5), np.uint8))
    thin = np.isin(marks, codes[near == 0])
    return solid | thin if thin.sum() <= _MOST_THIN_CLASSES else solid


def _blurred(path: Path) -> InputError:
    return InputError(
        f"{path} is a photo, or has several classes with blurred values. "
        "Save a mask as PNG, with one exact value for each class."
    )


def _fills_an_area(marked: np.ndarray, side: int = 3) -> bool:
    return bool(cv2.erode(marked.view(np.uint8), np.ones((side, side), np.uint8), borderValue=0).any())


def _thresholded(pixels: np.ndarray, path: Path) -> np.ndarray:
    levels = pixels.max(2)
    top = int(levels.max())
    if is_lossy(path) and top < 16:
        raise InputError(f"{path} is a JPEG of values up to {top}, which JPEG can't keep. Save it as PNG.")
    marked = levels > top / 2
    # One class is one colour, which fades to the ground at its edge. Any other colour is seen away from that edge.
    edge = cv2.morphologyEx(marked.view(np.uint8), cv2.MORPH_GRADIENT, np.ones((9, 9), np.uint8)) > 0
    for side in (marked & ~edge, ~marked & ~edge):
        if side.any():
            usual = np.median(pixels[side], axis=0).astype(np.float32)
            if _fills_an_area(side & (np.abs(pixels - usual).max(2) > top / 4)):
                raise _blurred(path)
    return marked


def _named(
    classes: list[tuple[str | None, np.ndarray]], legend: Legend, path: Path
) -> list[tuple[str | None, np.ndarray]]:
    """Return the classes under the legend's names, without the background and the rims to ignore."""
    known = {name for name in legend.values() if not BACKGROUND.fullmatch(name) and not IGNORED.fullmatch(name)}
    known -= {legend.get("0")}
    is_numbered = any(str(value).isdigit() and int(str(value)) <= _HIGHEST_INDEX for value, _ in classes)
    named: list[tuple[str | None, np.ndarray]] = []
    ignored = []
    for value, marked in classes:
        name = legend.get(str(value))
        is_void = value == _VOID and name in (None, "void") and len(classes) > 1 and (bool(legend) or is_numbered)
        if is_void or (name and name != legend.get("0") and IGNORED.fullmatch(name)):
            ignored.append(marked)
        elif name in known:
            named.append((name, marked))
        elif name:
            continue
        elif not legend:
            named.append((value, marked))
        elif len(classes) == 1 and (value is None or value in _WHITES):
            named.append((min(known) if len(known) == 1 else None, marked))
        else:
            raise InputError(f"{path} has the value {value}, which has no name. Add it to the class list.")
    for marked in ignored:
        objects = np.any([np.zeros_like(marked), *(pixels for _, pixels in named)], axis=0)
        near = cv2.dilate(objects.view(np.uint8), np.ones((2 * _WIDEST_RIM + 1,) * 2, np.uint8))
        if not near[marked].all():
            raise InputError(f"{path} has an area to ignore, which is not read. Label it, or give it a class's value.")
    return named


def _legend_of(file: Path) -> Legend:
    if file.name.lower() == "_classes.csv":  # Roboflow's: a heading, and then `1, crack`
        rows = [line.split(",", 1) for line in read_lines(file)]
        return {row[0].strip(): row[1].strip() for row in rows if row[0].strip().isdigit()}
    if file.name.lower() not in ("labelmap.txt", "classes.txt", "class_names.txt", "labels.txt"):
        return {}
    lines = [line for line in read_lines(file) if line and not line.startswith("#") and line != "__ignore__"]
    coloured = [re.match(r"(.+?):(\d+),(\d+),(\d+)", line) for line in lines]  # CVAT's: `crack:250,50,83::`
    if lines and all(coloured):
        entries = [(match[1], [int(part) for part in match.groups()[1:]]) for match in coloured if match]
        by_number = {str(number): name for number, (name, _) in enumerate(entries)}
        return by_number | {_value_name(colour): name for name, colour in entries}
    # Without the background at its head, a list doesn't say whether it counts from 0 or from 1.
    first = lines[0] if lines else ""
    has_ground = BACKGROUND.fullmatch(first) or IGNORED.fullmatch(first) or first.lower() == "void"
    return {str(n): name for n, name in enumerate(lines)} if has_ground else {}
