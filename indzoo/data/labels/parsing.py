"""What the formats share: making shapes, checking their points, and naming a file that can't be read."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from indzoo.data.labels.records import Kind, Shape, Size
from indzoo.errors import InputError

BACKGROUND = re.compile(r"_*(background|bg)_*|背景", re.I)
IGNORED = re.compile(r"_*(ignored?([-_ ]?(area|region)s?)?|don'?t[-_ ]?care|unlabell?ed)_*|忽略", re.I)
IGNORE_NAME = "__ignore__"  # for a shape that an attribute marks as an area to ignore

_FEWEST_POINTS = {"polygon": 3, "line": 2, "box": 2, "point": 1, "mask": 2}
_ELLIPSE_POINTS = 360
_START_LENGTH = 10_000
# Tools let a shape that leaves the picture end a little outside it: by this share of the side, and these pixels.
_OVERHANG_SHARE, _OVERHANG_PIXELS = 0.05, 2


@contextmanager
def collect_errors(problems: list[str], file: Path, entry: str = "") -> Iterator[None]:
    """Turn a failure to read `file`, or one `entry` of it, into a problem, so that the rest are still checked."""
    where = f"{file}, {entry}" if entry else str(file)
    try:
        yield
    except InputError as error:
        problems.append(str(error) if str(file) in str(error) else f"{where}: {error}")
    except RecursionError:
        problems.append(f"{where} is nested too deeply to be a label file. Export it again, or remove it.")
    except UnicodeError:
        problems.append(f"{where} is not UTF-8 text. Open it in an editor, and save it as UTF-8.")
    except OSError as error:
        problems.append(f"{where} can't be opened: {error.strerror or error}.")
    except (ValueError, LookupError, TypeError, AttributeError, SyntaxError, OverflowError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        problems.append(f"{where} is cut off or damaged ({cause[:100]}). Save it again from your labelling tool.")


def read_lines(path: Path) -> list[str]:
    return [line.strip() for line in path.read_text(encoding="utf-8-sig").splitlines()]


def read_start(path: Path) -> str:
    """Return the ASCII at a file's start, which tells its format even in a wrong encoding."""
    with path.open(encoding="ascii", errors="ignore") as file:
        return file.read(_START_LENGTH).replace("\0", "")


def class_name(name: object) -> str:
    """Return a name with no spaces round it, and with its accents encoded in one way."""
    text = "" if name is None else unicodedata.normalize("NFC", str(name)).strip()
    if not text:
        raise InputError("a shape has no label. Give it one.")
    return text


def merge_class_lists(files: list[Path], read: Callable[[Path], dict[str, str]], problems: list[str]) -> dict[str, str]:
    """Return the class names by number from all `files`, which must agree."""
    first: dict[str, tuple[str, Path]] = {}
    for file in files:
        with collect_errors(problems, file):
            for number, text in read(file).items():
                name, source = first.setdefault(number, (class_name(text), file))
                if name != class_name(text):
                    raise InputError(f"class {number} is {text!r}, but {name!r} in {source}. Number the classes alike.")
    return {number: name for number, (name, _) in first.items()}


def stated_size(height: Any, width: Any) -> Size | None:
    """Return the size, or None where a tool left the size out, or wrote zeros."""
    size = int(float(height or 0)), int(float(width or 0))
    return size if all(size) else None


def drawn(name: object, kind: Kind, coordinates: Any) -> Shape:
    """Make a shape from pairs of x and y, or from a flat list of them."""
    label, points = class_name(name), np.array(coordinates, np.float64)
    if points.size % 2 or (points.ndim > 1 and points.shape[-1] != 2):
        raise InputError(f"the points of {label!r} are not pairs of x and y. Draw it again.")
    points = points.reshape(-1, 2)
    if not np.isfinite(points).all():
        raise InputError(f"{label!r} has a point that is NaN or missing. Draw it again.")
    if kind == "box" and len(points) > 1:
        points = np.array([points.min(0), points.max(0)])
    return Shape(label, kind, points)


def turned_box(name: object, corners: list[float], degrees: float) -> Shape:
    """Make a box of (x0, y0, x1, y1), turned clockwise about its middle."""
    if degrees % 180 == 0:
        return drawn(name, "box", corners)
    x0, y0, x1, y1 = corners
    middle = (x0 + x1) / 2, (y0 + y1) / 2
    return drawn(name, "polygon" if degrees % 90 else "box", cv2.boxPoints((middle, (x1 - x0, y1 - y0), degrees)))


def ellipse(name: object, centre: Any, radii: Any, degrees: float, size: Size | None) -> Shape:
    """Make an ellipse's polygon, turned clockwise, and cut off where it leaves an image of `size`."""
    angles = np.linspace(0, 2 * np.pi, _ELLIPSE_POINTS, endpoint=False)
    rim = (radii[0] * np.cos(angles) + 1j * radii[1] * np.sin(angles)) * np.exp(1j * np.radians(degrees))
    points = np.column_stack([rim.real, rim.imag]) + centre
    return drawn(name, "polygon", points.clip(0, size[::-1]) if size else points)


def from_runs(runs: list[int], size: Size) -> np.ndarray:
    """Return HxW bool from the lengths of runs along its rows, which are unmarked and marked in turn."""
    if sum(runs) != size[0] * size[1] or min(runs) < 0:
        raise ValueError("a mask's runs don't add up to its size")
    return np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(size)


def check_points(shape: Shape, size: Size) -> None:
    """Refuse a shape that can't have been drawn on an image of `size`."""
    sides, points = np.array(size[::-1]), shape.points
    what = f"the {shape.kind} {shape.name!r}"
    overhang = _OVERHANG_SHARE * sides + _OVERHANG_PIXELS
    astray = ((points < -overhang) | (points > sides + overhang)).any(1)
    if astray.any() or (points.min(0) > sides).any() or (points.max(0) < 0).any():
        x, y = points[astray.argmax()]
        raise InputError(
            f"{what} has a point at ({x:g}, {y:g}), outside the {size[1]}x{size[0]} picture. "
            "Draw it again on this picture."
        )
    if shape.kind != "mask" and points.max() <= 1 < sides.min():
        raise InputError(f"{what} has points between 0 and 1. Give them in pixels.")


def sliver_fault(shape: Shape) -> str | None:
    """Return why a shape marks nothing, as after a stray click; None for a sound one."""
    what, points = f"the {shape.kind} {shape.name!r}", shape.points
    if len(points) < _FEWEST_POINTS[shape.kind]:
        return f"{what} has only {len(points)} points"
    is_flat = shape.kind == "polygon" and cv2.contourArea(cv2.convexHull(points.astype(np.float32))) == 0
    is_dot = shape.kind in ("box", "mask") and not np.ptp(points, axis=0).any()
    return f"{what} encloses nothing" if is_flat or is_dot else None
