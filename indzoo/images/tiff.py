"""The TIFF forms of cameras and X-ray detectors. tifffile reads them, with OpenCV's libtiff for LZW and packed bits."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import ExifTags, Image

from indzoo.errors import InputError
from indzoo.images.aspect import aspect_of_densities, upright_aspect
from indzoo.images.pixels import Picture, check_shape, narrow, swap_red_and_blue, upright, widen

TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
WHITE_IS_ZERO = 0
_SIGNED = 2
_PACKED_BITS = (10, 12, 14)
_TIFFFILE_DECODES = ("NONE", "ADOBE_DEFLATE", "DEFLATE", "LZMA", "PACKBITS", "ZSTD")  # the rest need imagecodecs


def is_plain_tiff(opened: Any) -> bool:
    """Says whether Pillow reads this opened file rightly."""
    tags, tag = opened.tag_v2, ExifTags.Base
    bits = max(tags.get(tag.BitsPerSample, (1,)))
    if opened.n_frames > 1:
        return False
    if bits <= 8:
        return _SIGNED not in tags.get(tag.SampleFormat, ())
    # It drops the low bits of colour, and swaps the bytes of some big-endian forms.
    is_grey = Image.getmodebands(opened.mode) == 1
    return is_grey and bits in (16, 32) and (tags.prefix == b"II" or opened.mode == "I;16B")


def stated_white(max_sample_value: Any, pixels: np.ndarray) -> int | None:
    """Returns the full scale in a MaxSampleValue tag. Some writers put the image's maximum there, or always 65535."""
    if max_sample_value is None or pixels.dtype.kind != "u" or pixels.itemsize != 2:
        return None
    white = int(np.max(max_sample_value))
    return white if white in (2**bits - 1 for bits in _PACKED_BITS) and pixels.max() <= white else None


def read_tiff(path: Path) -> Picture:
    import tifffile

    with tifffile.TiffFile(path) as file:
        page = _only_page(file, path)
        bits, negative = page.bitspersample, page.photometric == WHITE_IS_ZERO
        compression = getattr(page.compression, "name", page.compression)
        if compression in _TIFFFILE_DECODES and page.predictor in (1, 2) and bits in (8, 16, 32, 64):
            pixels = page.asarray(maxworkers=1)
            pixels = np.moveaxis(pixels, 0, -1) if page.axes.startswith("S") else pixels
            pixels = upright(pixels, page.tags.valueof("Orientation", 1))
        else:
            pixels = _read_with_opencv(page, path, f"{bits}-bit TIFF with compression {compression}")
            negative = negative and bits > 8  # OpenCV itself inverts 8 bits
        max_sample_value = page.tags.valueof("MaxSampleValue")
        aspect = _aspect(page.tags)
    if bits in _PACKED_BITS:  # OpenCV puts them in the top bits
        return replace(widen(pixels >> (16 - bits), 2**bits - 1, negative), aspect=aspect)
    if pixels.dtype.kind == "i" or (pixels.dtype.kind == "u" and bits > 16):
        pixels = narrow(pixels, str(path))
    return Picture(pixels, stated_white(max_sample_value, pixels), negative, aspect)


def _aspect(tags: Any) -> float:
    fractions = [tags.valueof(name, (0, 1)) for name in ("XResolution", "YResolution")]
    densities = [pixels / length if length else 0 for pixels, length in fractions]
    return upright_aspect(aspect_of_densities(*densities), tags.valueof("Orientation", 1))


def _only_page(file: Any, path: Path) -> Any:
    """Returns the picture itself, without its previews."""
    if not file.pages:
        raise OSError("its table of contents is missing")
    full_size = (page for page in file.pages if not page.is_reduced and not page.is_mask)
    page = next(full_size, file.pages[0])
    if next(full_size, None) is not None or page.imagedepth > 1 or (file.imagej_metadata or {}).get("images", 1) > 1:
        raise InputError(f"{path} holds several pages. Save each page as an image of its own.")
    check_shape((page.imagelength, page.imagewidth, page.samplesperpixel), str(path))
    colours = getattr(page.photometric, "name", page.photometric)
    if colours not in ("MINISWHITE", "MINISBLACK", "RGB") and (colours, page.compression) != ("YCBCR", 7):  # 7: JPEG
        raise InputError(f"{path} stores its colours as {colours}. Save it as grey or RGB.")
    return page


def _read_with_opencv(page: Any, path: Path, form: str) -> np.ndarray:
    """Returns the first page, upright."""
    remedy = "Save it uncompressed with 8 or 16 bits, or as PNG."
    if page.axes.startswith("S") and page.bitspersample > 8:  # OpenCV scrambles these
        raise InputError(f"{path} is a {form}, with its colours in separate planes. {remedy}")
    pixels = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED) if page.index == 0 else None
    if pixels is None or pixels.itemsize * 8 < page.bitspersample:
        raise InputError(f"{path} is cut off, or is a form of {form} that can't be decoded. {remedy}")
    return swap_red_and_blue(pixels)
