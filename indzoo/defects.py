"""From maps of defect probability to a ranked list of boxes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from indzoo.camera import Box

LAYERS = ("carcass", "belt_rising", "belt_falling")
KINDS = ("gap", "bent", "crossed", "loose", "overlap", "foreign_matter")  # a missing cord is a gap
STRIDE = 4  # a defect map has one cell for this many pixels each way
COARSEST_STRIDE = 16  # of the tyre networks; their tiles must start at a multiple of it
REACH = 96  # what lies further away changes their layers by about two grey levels at most

_BRIDGE = np.ones((9, 9), np.uint8)  # pieces this close, in map cells, are one defect
_SPOT = (5, 5)  # in map cells
SURE_CELLS = 16  # a score is the mean of this many best cells, so that a speck scores low

_LONG_AND_THIN = 3
_PITCHES_OUT_OF_LINE, _PITCHES_BETWEEN_PIECES = 3, 20


@dataclass(unsafe_hash=True)  # not frozen: Trainer.predict copies results field by field
class Defect:
    """One finding in a tyre."""

    layer: str
    box: Box
    """(x0, y0, x1, y1) in the whole image. A defect that crosses several panels of a scan spans them all."""
    score: float
    length: float = 0.0
    """The marked region's length along its long axis: in pixels, or in millimetres given `mm_per_pixel`."""
    width: float = 0.0
    """The region's mean width."""
    kind: str | None = None
    """One of KINDS. None from weights that never learnt the kinds, and for cords that are only irregular."""
    spot: tuple[int, int] = (0, 0)
    """The (x, y) at which it shows most plainly."""


def defect_score(probabilities: np.ndarray) -> float:
    return float(np.sort(probabilities)[-SURE_CELLS:].sum() / SURE_CELLS)


def find_defects(
    maps: np.ndarray, layers: Sequence[str], size: tuple[int, int], threshold: float, outline_level: float = 0.3
) -> list[Defect]:
    """Returns the defects, the surest first. Each reaches as far as its probability stays above `outline_level`.

    `maps` has one map for each of `layers`, STRIDE times smaller than the scan's `size`.
    """
    found = []
    for layer, probability in zip(layers, maps, strict=True):
        marked = probability > min(outline_level, threshold)
        if not marked.any():
            continue
        _, pieces, boxes, _ = cv2.connectedComponentsWithStats(cv2.dilate(marked.view(np.uint8), _BRIDGE))
        for number, (x, y, width, height, _) in enumerate(boxes[1:].tolist(), 1):
            part = slice(y, y + height), slice(x, x + width)
            cells = (pieces[part] == number) & marked[part]
            if defect_score(probability[part][cells]) >= threshold:
                found.append(_describe_defect(layer, probability[part], cells, (x, y), size))
    return sorted(found, key=surest_first)


def _describe_defect(
    layer: str, probability: np.ndarray, cells: np.ndarray, corner: tuple[int, int], size: tuple[int, int]
) -> Defect:
    """Measures the marked `cells` in a part of a map, whose first cell is at `corner` (x, y)."""
    left, top = corner
    mask = cells.view(np.uint8)
    *_, (spot_x, spot_y) = cv2.minMaxLoc(cv2.blur(probability * cells, _SPOT), mask)
    x, y, width, height = cv2.boundingRect(mask)
    x0, y0 = (left + x) * STRIDE, (top + y) * STRIDE
    _, sides, _ = cv2.minAreaRect(cv2.findNonZero(mask))
    length = (max(sides) + 1) * STRIDE
    return Defect(
        layer,
        box=(x0, y0, min(size[1], x0 + width * STRIDE), min(size[0], y0 + height * STRIDE)),
        score=defect_score(probability[cells]),
        length=length,
        width=float(cells.sum()) * STRIDE**2 / length,
        spot=((left + spot_x) * STRIDE, (top + spot_y) * STRIDE),
    )


def join_across_panels(defects: list[Defect], in_view: np.ndarray, pitch: float) -> list[Defect]:
    """Joins the pieces of a carcass defect that lie in line, with little whole carcass `in_view` between them."""
    joined: list[Defect] = []
    for piece in sorted(defects, key=lambda defect: defect.box[0]):
        earlier = next((other for other in joined if _continues(other, piece, in_view, pitch)), None)
        if earlier is None:
            joined.append(piece)
            continue
        (x0, y0, x1, y1), (_, top, right, bottom) = earlier.box, piece.box
        length = earlier.length + piece.length
        width = (earlier.length * earlier.width + piece.length * piece.width) / length
        box = (x0, min(y0, top), max(x1, right), max(y1, bottom))
        surer = max(earlier, piece, key=lambda defect: defect.score)
        joined[joined.index(earlier)] = replace(surer, box=box, length=length, width=width)
    return sorted(joined, key=surest_first)


def _continues(left: Defect, right: Defect, in_view: np.ndarray, pitch: float) -> bool:
    def follows_cords(defect: Defect) -> bool:
        x0, y0, x1, y1 = defect.box
        return defect.layer == "carcass" and x1 - x0 > _LONG_AND_THIN * (y1 - y0)

    rows_apart = max(left.box[1], right.box[1]) - min(left.box[3], right.box[3])
    in_line = rows_apart < _PITCHES_OUT_OF_LINE * pitch
    near = in_view[left.box[2] : right.box[0]].sum() < _PITCHES_BETWEEN_PIECES * pitch
    return follows_cords(left) and follows_cords(right) and in_line and bool(near)


def boxes_overlap(a: Box, b: Box) -> bool:
    return a[0] < b[2] and b[0] < a[2] and a[1] < b[3] and b[1] < a[3]


def surest_first(defect: Defect) -> tuple[float, Box]:
    return -round(defect.score, 3), defect.box  # so that rounding errors don't reorder equal defects
