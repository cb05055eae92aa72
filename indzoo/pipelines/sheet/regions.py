"""From a segmenter's maps to separate regions, each with its outline, its kind and its size."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from indzoo.camera import Box

# Distances are in cells of the map, and levels are logits.
_FAINT = 1.5  # pieces that are joined by evidence this little under the outline's level are one region
_BRIDGE = np.ones((3, 3), np.uint8)
_LEAST_CELLS, _LEAST_SURENESS = 12, 0.8  # what a piece of a region needs, to count as a flaw of another kind
_SLENDER = 4  # length over width, from which a piece is a line that may go on after a gap
_LONGEST_GAP = 0.6  # of the two pieces' joint length
_MOST_PIECES = 100
_RIDGE_REACH = np.ones((5, 5), np.uint8)
_BELOW_CREST, _FAINTEST_RIDGE = 1.0, -3.0


class Sizes(NamedTuple):
    area: float
    length: float
    """The longer side of the smallest rectangle round the mask, at any angle."""
    width: float
    """The diameter of the largest circle inside the mask, so that a curved crack is as wide as its stroke."""


@dataclass(eq=False)
class Piece:
    """One flaw on the map."""

    cells: np.ndarray
    """N x 2 int32: x and y."""
    peak: float
    kinds: np.ndarray
    """The mean probability of each kind."""


class Outline(NamedTuple):
    """One flaw in the frame, not yet named."""

    box: Box
    mask: np.ndarray
    """Bool, of the size of `box`."""
    peak: float
    class_odds: np.ndarray

    def touches(self, other: Outline) -> bool:
        left, top = np.maximum(self.box[:2], other.box[:2])
        right, bottom = np.minimum(self.box[2:], other.box[2:])
        if left >= right or top >= bottom:
            return False
        first, second = (
            outline.mask[top - outline.box[1] : bottom - outline.box[1], left - outline.box[0] : right - outline.box[0]]
            for outline in (self, other)
        )
        return bool((first & second).any())


def find_outlines(
    logits: np.ndarray, peaks: np.ndarray, class_logits: np.ndarray, level: float, least: float, size: tuple[int, int]
) -> list[Outline]:
    """Returns the flaws of `find_pieces`, outlined in a frame of `size`."""
    # A smoothed peak may lie in a dip of the map itself, and must still be inside an outline.
    logits = np.where(peaks > max(least, level), cv2.max(logits, peaks), logits)
    pieces = find_pieces(logits, peaks, class_logits, level, least)
    return [Outline(*outline_piece(piece, logits, level, size), piece.peak, piece.kinds) for piece in pieces]


def measure_mask(mask: np.ndarray, mm_per_pixel: float | None = None) -> Sizes:
    """Returns the sizes of an HxW bool mask, in pixels or millimetres."""
    padded = np.pad(mask, 1).view(np.uint8)
    contours, _ = cv2.findContours(padded, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    if not contours:
        return Sizes(0.0, 0.0, 0.0)
    length = max(cv2.minAreaRect(np.concatenate(contours))[1]) + 1  # contours run through the pixels' centres
    # The depth runs to the centre of a pixel outside, which is right for an even width and half over for an odd one.
    width = 2 * float(cv2.distanceTransform(padded, cv2.DIST_L2, cv2.DIST_MASK_PRECISE).max()) - 0.5
    scale = mm_per_pixel or 1.0
    return Sizes(float(mask.sum()) * scale**2, length * scale, min(width, length) * scale)


def with_faint_ridges(flaw: np.ndarray) -> np.ndarray:
    """Returns logits that stay above 0 along a ridge as it fades, as a crack's tail does."""
    crest = cv2.dilate(flaw, _RIDGE_REACH)
    return flaw - np.clip(crest - _BELOW_CREST, _FAINTEST_RIDGE, 0)


def find_pieces(flaw: np.ndarray, peaks: np.ndarray, kinds: np.ndarray, level: float, least: float) -> list[Piece]:
    """Returns the flaws where `flaw` is above `level` and whose `peaks` reach above `least`, worst first.

    `kinds` are logits, on a coarser map. The last of several stands for any other flaw, and parts nothing.
    """
    joined = cv2.dilate((flaw > level - _FAINT).view(np.uint8), _BRIDGE)
    _, numbers, boxes, _ = cv2.connectedComponentsWithStats(joined)
    suspect = (peaks > least) & (flaw > level)
    worst = np.full(len(boxes), -np.inf, np.float32)
    np.maximum.at(worst, numbers[suspect], peaks[suspect])
    pieces, real = [], max(1, len(kinds) - 1)
    for number in np.argsort(-worst)[: min(_MOST_PIECES, int(np.isfinite(worst).sum()))]:
        x, y, width, height, _ = boxes[number]
        part = slice(y, y + height), slice(x, x + width)
        rows, columns = np.nonzero((numbers[part] == number) & (flaw[part] > level))
        cells = np.stack([columns + x, rows + y], 1).astype(np.int32)
        odds = _odds_at(kinds, cells, flaw.shape[0] // kinds.shape[1])
        for members in _split_by_kind(cells, odds[:, :real] / (odds[:, :real].sum(1, keepdims=True) + 1e-20)):
            pieces.append(
                Piece(cells[members], float(peaks[cells[members, 1], cells[members, 0]].max()), odds[members].mean(0))
            )
    pieces = _join_lines(sorted(pieces, key=lambda piece: -piece.peak))
    return [piece for piece in pieces if piece.peak > least]


def _odds_at(kinds: np.ndarray, cells: np.ndarray, coarser: int) -> np.ndarray:
    logits = kinds[:, cells[:, 1] // coarser, cells[:, 0] // coarser].T
    odds = np.exp(logits - logits.max(1, keepdims=True))
    return odds / odds.sum(1, keepdims=True)


def _split_by_kind(cells: np.ndarray, odds: np.ndarray) -> list[np.ndarray]:
    """Returns the cells of each flaw: dirt that lies on a crease is a flaw of its own."""
    best, sure = odds.argmax(1), odds.max(1) > _LEAST_SURENESS
    present = np.flatnonzero(np.bincount(best[sure], minlength=1) >= _LEAST_CELLS)
    if len(present) < 2:
        return [np.arange(len(cells))]
    best = present[odds[:, present].argmax(1)]
    x, y = (cells - cells.min(0)).T
    parts: list[np.ndarray] = []
    scraps: list[np.ndarray] = []
    for kind in present:
        of_kind = np.flatnonzero(best == kind)
        canvas = np.zeros((y.max() + 1, x.max() + 1), np.uint8)
        canvas[y[of_kind], x[of_kind]] = 1
        numbers = cv2.connectedComponents(cv2.dilate(canvas, _BRIDGE))[1][y[of_kind], x[of_kind]]
        for number in np.unique(numbers):
            part = of_kind[numbers == number]
            (parts if sure[part].sum() >= _LEAST_CELLS else scraps).append(part)
    if not parts:
        return [np.arange(len(cells))]
    largest = int(np.argmax([len(part) for part in parts]))
    parts[largest] = np.concatenate([parts[largest], *scraps])
    return parts


def _sides(cells: np.ndarray) -> tuple[float, float]:
    """Returns the length and breadth of the smallest rectangle round them."""
    sides = cv2.minAreaRect(cells)[1]
    return max(sides) + 1, min(sides) + 1


def _continues(first: Piece, second: Piece) -> bool:
    """Returns whether they are one scratch or crack, which fades out and comes back."""
    if len(first.kinds) > 1 and first.kinds[:-1].argmax() != second.kinds[:-1].argmax():
        return False
    (length, breadth), (shorter, other_breadth) = sorted([_sides(first.cells), _sides(second.cells)], reverse=True)
    if length < _SLENDER * breadth:
        return False
    joint_length, joint_breadth = _sides(np.concatenate([first.cells, second.cells]))
    in_line = joint_breadth < max(breadth, other_breadth) + 2 + 0.04 * joint_length
    return in_line and joint_length < (1 + _LONGEST_GAP) * (length + shorter)


def _join_lines(pieces: list[Piece]) -> list[Piece]:
    joined: list[Piece] = []
    for piece in pieces:
        while other := next((other for other in joined if _continues(other, piece)), None):
            joined.remove(other)
            kinds = np.average([other.kinds, piece.kinds], 0, [len(other.cells), len(piece.cells)])
            piece = Piece(np.concatenate([other.cells, piece.cells]), max(other.peak, piece.peak), kinds)
        joined.append(piece)
    return sorted(joined, key=lambda piece: -piece.peak)


def outline_piece(piece: Piece, flaw: np.ndarray, level: float, size: tuple[int, int]) -> tuple[Box, np.ndarray]:
    """Returns the tight box of a piece in a frame of `size`, and its bool mask within that box."""
    scale = np.divide(size, flaw.shape)[::-1]
    first, last = np.maximum(piece.cells.min(0) - 1, 0), np.minimum(piece.cells.max(0) + 2, flaw.shape[::-1])
    # Between the cells the outline follows the logits, with those of other pieces put under the level.
    logits = flaw[first[1] : last[1], first[0] : last[0]] - np.float32(level)
    x, y = (piece.cells - first).T
    alone = -np.abs(logits)
    alone[y, x] = logits[y, x]
    start = np.floor(first * scale).astype(int)
    span = np.minimum(np.ceil(last * scale).astype(int), size[::-1]) - start
    back = np.column_stack([np.diag(1 / scale), (start + 0.5) / scale - 0.5 - first])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    fine = cv2.warpAffine(alone, back, span.tolist(), flags=flags, borderMode=cv2.BORDER_REPLICATE)
    mask = (fine > 0) | (fine == fine.max())
    left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    x0, y0 = int(start[0]) + left, int(start[1]) + top
    return (x0, y0, x0 + width, y0 + height), mask[top : top + height, left : left + width].copy()
