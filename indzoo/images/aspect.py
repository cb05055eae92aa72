"""Making pixels square, where a file says that they are not."""

from typing import Any

import cv2
import numpy as np
from PIL import ExifTags, Image

from indzoo.io.formats import check_pixel_count

_ROUNDING = 0.015  # whole dots an inch differ by this much when one is rounded up and the other down
_MOST_STRETCH = 8
_DEFAULT_DENSITIES = (72, 96)  # what software writes when it knows nothing


def aspect_of_densities(across: float, down: float) -> float:
    """Returns a pixel's width over its height, from the pixels per unit of length. Sloppy fields give 1."""
    if not (across > 0 and down > 0):
        return 1
    stretch = max(across, down) / min(across, down)
    if not 1 + _ROUNDING < stretch <= _MOST_STRETCH:
        return 1
    has_a_default = round(across) in _DEFAULT_DENSITIES or round(down) in _DEFAULT_DENSITIES
    if has_a_default and abs(stretch - round(stretch)) > _ROUNDING:  # as in 300 by 72, where only one was set
        return 1
    return down / across


def upright_aspect(aspect: float, orientation: int) -> float:
    """Returns a stored pixel's aspect after an EXIF orientation is applied."""
    return 1 / aspect if orientation in (5, 6, 7, 8) else aspect


def stated_aspect(opened: Image.Image) -> float:
    """Returns the aspect of the upright pixels of a file that Pillow has opened."""
    densities: Any
    if opened.format == "TIFF":
        tags = opened.getexif()
        densities = tags.get(ExifTags.Base.XResolution, 0), tags.get(ExifTags.Base.YResolution, 0)
    else:
        densities = opened.info.get("jfif_density") or opened.info.get("dpi") or opened.info.get("aspect") or (1, 1)
    aspect = aspect_of_densities(*map(float, densities))
    if aspect == 1:  # looking for a PNG's EXIF would decode it
        return 1
    return upright_aspect(aspect, opened.getexif().get(ExifTags.Base.Orientation, 1))


def to_square_pixels(pixels: np.ndarray, aspect: float, name: str) -> np.ndarray:
    """Scales an image's width by its pixels' aspect, and keeps its height."""
    height, width = len(pixels), max(1, round(pixels.shape[1] * aspect))
    if width == pixels.shape[1]:
        return pixels
    check_pixel_count(height, width, name)
    pixels = pixels.astype(np.float32) if pixels.dtype == np.float16 else pixels
    # Neither way overshoots, which would take 12-bit data past its white.
    return cv2.resize(pixels, (width, height), interpolation=cv2.INTER_LINEAR if aspect > 1 else cv2.INTER_AREA)
