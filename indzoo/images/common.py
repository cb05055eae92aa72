"""The formats that Pillow opens. OpenCV decodes their 16-bit colour, and libjpeg-turbo checks JPEG."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np
import simplejpeg
from PIL import ExifTags, Image, ImageOps

from indzoo.errors import InputError
from indzoo.images.pixels import Picture, narrow, swap_red_and_blue, upright, widen
from indzoo.images.tiff import WHITE_IS_ZERO, stated_white

_JPEG_LOSSES = ("premature end", "bad huffman code", "bad arithmetic code", "instead of rst")


def read_common(opened: Image.Image, path: Path, for_labels: bool) -> Picture:
    if opened.format in ("JPEG", "MPO"):  # MPO: a photo with its preview
        return _read_jpeg(opened, path)
    if getattr(opened, "n_frames", 1) > 1:
        raise InputError(f"{path} holds several pages. Save each page as an image of its own.")
    if for_labels and opened.mode == "P":
        return Picture(np.asarray(ImageOps.exif_transpose(opened)))
    tiles: list[Any] = getattr(opened, "tile", [])
    if opened.format == "PPM" and tiles[0].codec_name != "raw" and opened.mode != "1":
        white = tiles[0].args[-1]
        if 255 < white < 65535:
            return widen(_read_with_opencv(path), white)
        if white == 65535:
            return Picture(_read_with_opencv(path))
    if opened.format == "PNG" and opened.mode in ("RGB", "RGBA") and ";16B" in str(tiles[0].args):
        return Picture(upright(_read_with_opencv(path), _orientation(opened)))
    if opened.format == "JPEG2000" and opened.mode in ("RGB", "RGBA") and (bits := _jpeg2000_bits(path)) > 8:
        pixels = _read_with_opencv(path)
        return widen(pixels, 2**bits - 1) if bits < 16 else Picture(pixels)
    if not for_labels and opened.mode in ("L", "RGB") and "transparency" in opened.info:  # one colour is see-through
        opened = opened.convert(f"{opened.mode}A")
    return from_pillow(opened, str(path))


def from_pillow(image: Image.Image, name: str) -> Picture:
    tags = getattr(image, "tag_v2", {})
    image.load()  # turns a TIFF upright, and drops its tag
    if _orientation(image) != 1:
        image = ImageOps.exif_transpose(image)
    if image.mode == "1":
        image = image.convert("L")
    elif image.mode not in ("L", "LA", "RGB", "RGBA", "F") and not image.mode.startswith("I"):
        image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    pixels = np.array(image)
    if image.mode == "I":  # Pillow widens some 16-bit files to 32 bits
        pixels = narrow(pixels, name)
    # Pillow itself inverts 8 bits and fewer.
    negative = tags.get(ExifTags.Base.PhotometricInterpretation) == WHITE_IS_ZERO and pixels.itemsize > 1
    return Picture(pixels, stated_white(tags.get(ExifTags.Base.MaxSampleValue), pixels), negative)


def _orientation(image: Image.Image) -> int:
    return image.getexif().get(ExifTags.Base.Orientation, 1)


def _jpeg2000_bits(path: Path) -> int:
    data = path.read_bytes()
    return data[data.index(b"\xff\x4f\xff\x51") + 42] % 128 + 1  # the first channel's entry in the size marker


def _read_with_opencv(path: Path) -> np.ndarray:
    pixels = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None:
        raise OSError("the pixel data is incomplete")
    return swap_red_and_blue(pixels)


def _read_jpeg(opened: Image.Image, path: Path) -> Picture:
    """Reads a JPEG whole or not at all. Pillow would paint a missing part grey, without a word."""
    try:
        pixels = simplejpeg.decode_jpeg(path.read_bytes(), "GRAY" if opened.mode == "L" else "RGB", strict=True)
    except ValueError as complaint:
        if any(loss in str(complaint).lower() for loss in _JPEG_LOSSES):
            raise
        return from_pillow(opened, str(path))  # a harmless oddity, such as a camera's padding
    if opened.mode == "CMYK":
        return from_pillow(opened, str(path))
    return Picture(upright(pixels[..., 0] if opened.mode == "L" else pixels, _orientation(opened)))
