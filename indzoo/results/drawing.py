"""Drawing on a result's picture, which is 8-bit RGB: outlines, captions, labels and legends."""

from collections.abc import Iterable
from functools import cache, lru_cache

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

Colour = tuple[int, int, int]

GREEN, ORANGE = (0, 255, 90), (255, 150, 0)  # what was measured, and what needs a look

_FONT = cv2.FONT_HERSHEY_SIMPLEX
_WIDEST_LETTER = 20  # pixels, at a zoom of 1
_FRACTION_BITS = 4  # of the points that OpenCV draws


def scale_down(picture: np.ndarray, factor: float) -> np.ndarray:
    """Returns the picture at `factor` times its size, or as it is if that would enlarge it."""
    if factor >= 1:
        return picture
    height, width = (max(1, round(side * factor)) for side in picture.shape[:2])
    return cv2.resize(picture, (width, height), interpolation=cv2.INTER_AREA)


def draw_lines(
    picture: np.ndarray, lines: Iterable[np.ndarray], colour: Colour, thickness: int, closed: bool = True
) -> None:
    """Draws smooth lines through N x 2 sub-pixel points (x, y)."""
    points = [np.rint(line * 2**_FRACTION_BITS).astype(np.int32) for line in lines]
    cv2.polylines(picture, points, closed, colour, thickness, cv2.LINE_AA, shift=_FRACTION_BITS)


def draw_caption(picture: np.ndarray, text: str, colour: Colour, zoom: float, thickness: int) -> None:
    """Writes a line in the top left corner, on a darkened strip that can be read over glare. It shrinks to fit."""
    zoom = min(zoom, picture.shape[1] / (_WIDEST_LETTER * len(text)))
    (width, _), _ = cv2.getTextSize(text, _FONT, zoom, thickness)
    left, baseline = round(15 * zoom), round(40 * zoom)
    picture[round(10 * zoom) : round(52 * zoom), left // 2 : width + 2 * left] //= 3
    cv2.putText(picture, text, (left, baseline), _FONT, zoom, colour, thickness, cv2.LINE_AA)


def draw_labelled_box(picture: np.ndarray, box: Iterable[int], text: str, colour: Colour) -> None:
    """Draws just outside a box (x0, y0, x1, y1), and writes above it."""
    x0, y0, x1, y1 = map(int, box)
    cv2.rectangle(picture, (x0 - 2, y0 - 2), (x1 + 1, y1 + 1), colour, 2)
    cv2.putText(picture, text, (x0, max(14, y0 - 7)), _FONT, 0.5, colour)


def draw_legend(picture: np.ndarray, entries: dict[str, Colour], keep_clear: np.ndarray) -> None:
    """Draws a legend in the corner that hides the least of the HxW `keep_clear`. Its names may be in any script."""
    size = max(9, round((picture.shape[0] * picture.shape[1]) ** 0.5 / 40))
    card = _render_legend(size, *entries.items())[: picture.shape[0], : picture.shape[1]]
    height, width, _ = card.shape
    top, bottom, left, right = slice(height), slice(-height, None), slice(width), slice(-width, None)
    corners = [(top, left), (top, right), (bottom, left), (bottom, right)]
    picture[min(corners, key=lambda corner: np.count_nonzero(keep_clear[corner]))] = card


@lru_cache(256)
def _render_legend(size: int, *entries: tuple[str, Colour]) -> np.ndarray:
    names = [name for name, _ in entries]
    font, row = _load_font(size, all(map(str.isascii, names))), round(1.3 * size)
    card = Image.new("RGB", (row + 3 + int(max(map(font.getlength, names))), row * len(entries) + 1))
    pen = ImageDraw.Draw(card)
    for place, (name, colour) in enumerate(entries):
        pen.rectangle((2, place * row + 3, row - 3, (place + 1) * row - 2), colour)
        pen.text((row, place * row), name, "white", font)
    return np.asarray(card)


@cache
def _load_font(size: int, is_ascii: bool) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    if is_ascii:
        return ImageFont.load_default(size)
    from indzoo.results.figure import font_for_any_name  # Matplotlib is slow to import

    return ImageFont.truetype(font_for_any_name(), size)
