"""A legend in the corner of a picture."""

from functools import cache, lru_cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont

Colour = tuple[int, int, int]


@cache
def _font(size: int, is_ascii: bool) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    if is_ascii:
        return ImageFont.load_default(size)
    from indzoo.results.figure import font_for_any_name  # Matplotlib is slow to import

    return ImageFont.truetype(font_for_any_name(), size)


@lru_cache(256)
def _card(size: int, *items: tuple[str, Colour]) -> np.ndarray:
    entries = dict(items)
    font, row = _font(size, all(map(str.isascii, entries))), round(1.3 * size)
    card = Image.new("RGB", (row + 3 + int(max(map(font.getlength, entries))), row * len(entries) + 1))
    pen = ImageDraw.Draw(card)
    for place, (text, colour) in enumerate(entries.items()):
        pen.rectangle((2, place * row + 3, row - 3, (place + 1) * row - 2), colour)
        pen.text((row, place * row), text, "white", font)
    return np.asarray(card)


def draw_legend(picture: np.ndarray, entries: dict[str, Colour], keep_clear: np.ndarray) -> None:
    """Draws into 8-bit RGB, in the corner that hides the least of the HxW `keep_clear`."""
    size = max(9, round((picture.shape[0] * picture.shape[1]) ** 0.5 / 40))
    pixels = _card(size, *entries.items())[: picture.shape[0], : picture.shape[1]]
    height, width, _ = pixels.shape
    rows, columns = (slice(height), slice(-height, None)), (slice(width), slice(-width, None))
    corner = min(((r, c) for r in rows for c in columns), key=lambda part: np.count_nonzero(keep_clear[part]))
    picture[corner] = pixels
