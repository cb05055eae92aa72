"""Writing pixels to a file."""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from indzoo.errors import InputError
from indzoo.images.pixels import swap_red_and_blue
from indzoo.images.png import write_png
from indzoo.io.files import replacing, user_path


def write_image(path: Path, pixels: np.ndarray) -> None:
    """Writes what `read_image` returns. Floats in [0, 1] are stored with 16 bits."""
    path = user_path(path)
    if not cv2.haveImageWriter(f"image{path.suffix}"):
        raise InputError(f"{path}: this format can't be written. Save it as .png or .tif.")
    if pixels.dtype.kind == "f":
        pixels = np.rint(pixels.astype(np.float32).clip(0, 1) * 65535).astype(np.uint16)
    has_alpha = pixels.ndim == 3 and pixels.shape[2] in (2, 4)
    if (pixels.dtype == np.uint16 or has_alpha) and path.suffix.lower() not in (".png", ".tif", ".tiff"):
        raise InputError(f"{path} would lose the image's 16 bits or alpha. Save it as .png or .tif.")
    if has_alpha and pixels.shape[2] == 2 and pixels.dtype == np.uint16:  # few programs read that as it is
        pixels = pixels[..., [0, 0, 0, 1]]
    if path.suffix.lower() == ".png" and pixels.dtype in (np.uint8, np.uint16):
        with replacing(path) as partial, partial.open("wb") as file:
            return write_png(file, pixels)
    if has_alpha and pixels.shape[2] == 2:  # only Pillow writes grey with alpha
        with replacing(path) as partial:
            return Image.fromarray(pixels).save(partial)
    encoded, data = cv2.imencode(path.suffix, swap_red_and_blue(pixels))
    if not encoded:
        raise InputError(f"{path}: this format can't hold an image of shape {pixels.shape}.")
    with replacing(path) as partial:
        partial.write_bytes(data)
