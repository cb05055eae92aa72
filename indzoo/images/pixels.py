"""Checking pixels, and converting them between depths and colour orders."""

from dataclasses import dataclass

import cv2
import numpy as np

from indzoo.errors import InputError
from indzoo.io.formats import check_pixel_count

_OVERSHOOT = 0.25  # resampling leaves float images a little outside [0, 1]


@dataclass
class Picture:
    """Upright pixels, with what their file says of their meaning."""

    pixels: np.ndarray
    white: int | None = None
    """The full scale of 16-bit pixels, if the file states it."""
    negative: bool = False
    """Zero is white. Such pixels can be inverted only once their full scale is known."""
    aspect: float = 1
    """The width of the file's pixels over their height."""


def full_scale(pixels: np.ndarray) -> int:
    return 1 if pixels.dtype.kind == "f" else int(np.iinfo(pixels.dtype).max)


def widen(pixels: np.ndarray, white: int, negative: bool = False) -> Picture:
    """Spreads values from 0 to `white` over 16 bits, as a viewer shows them."""
    spread = np.rint(pixels.clip(0, white) / white * 65535)
    return Picture(spread.astype(np.uint16), 65535, negative)


def narrow(pixels: np.ndarray, name: str) -> np.ndarray:
    """Returns signed or 32-bit whole numbers as uint16, if they fit."""
    if pixels.itemsize == 1 or pixels.min() < 0 or pixels.max() > 65535:
        raise InputError(f"{name} holds signed or 32-bit values. Save it as unsigned 8 or 16-bit.")
    return pixels.astype(np.uint16)


def colours_of(pixels: np.ndarray) -> np.ndarray:
    """Returns an HxWxC view without alpha."""
    channels = np.atleast_3d(pixels)
    return channels[..., : 3 if channels.shape[2] >= 3 else 1]


def invert(pixels: np.ndarray, white: int) -> np.ndarray:
    positive = pixels.copy()
    colours_of(positive)[...] = white - colours_of(pixels)
    return positive


def upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Applies an EXIF or TIFF orientation."""
    mirrored = pixels[:, ::-1] if orientation in (2, 4, 5, 7) else pixels
    quarter_turns = {3: 2, 4: 2, 5: 1, 6: 3, 7: 3, 8: 1}.get(orientation, 0)
    return np.ascontiguousarray(np.rot90(mirrored, quarter_turns))


def check_shape(shape: tuple[int, ...], name: str) -> None:
    if len(shape) not in (2, 3) or 0 in shape or (len(shape) == 3 and shape[2] > 4):
        raise InputError(f"{name} has shape {shape}. An array must be HxW, or HxWxC with up to 4 channels.")
    check_pixel_count(shape[0], shape[1], name)


def check_values(pixels: np.ndarray, name: str) -> np.ndarray:
    """Returns the pixels as uint8, uint16 or floats in [0, 1], and refuses those whose white is unknown."""
    if pixels.dtype == bool:
        return pixels.astype(np.uint8) * 255
    if pixels.dtype.kind == "u" and pixels.itemsize <= 2:
        return pixels.astype(pixels.dtype.newbyteorder("="), copy=False)
    if pixels.dtype.kind != "f":
        raise InputError(f"{name} is {pixels.dtype}, so its white is unknown. Give uint8, uint16, or floats in [0, 1].")
    low, high = pixels.min(), pixels.max()
    if not np.isfinite(low) or not np.isfinite(high):
        raise InputError(f"{name} has NaN or infinite pixels. Replace them first, as with numpy.nan_to_num.")
    if low < -_OVERSHOOT or high > 1 + _OVERSHOOT:
        raise InputError(
            f"{name} is a float image with values from {low:g} to {high:g}. Floats must lie in [0, 1]: "
            "divide by the camera's white (255 for 8 bits), or convert to uint8 or uint16."
        )
    return pixels.clip(0, 1) if low < 0 or high > 1 else pixels


def swap_red_and_blue(pixels: np.ndarray) -> np.ndarray:
    """Converts RGB(A) to OpenCV's BGR(A), or back. Grey passes through."""
    if pixels.ndim == 2 or pixels.shape[2] < 3:
        return pixels
    if pixels.dtype in (np.float16, np.float64):
        return pixels[..., [2, 1, 0, 3][: pixels.shape[2]]]
    return cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB if pixels.shape[2] == 3 else cv2.COLOR_BGRA2RGBA)


def to_grey(pixels: np.ndarray) -> np.ndarray:
    """Returns HxW BT.601 luma at the image's own depth. Alpha is ignored."""
    if pixels.ndim == 2 or pixels.shape[2] < 3:
        return pixels if pixels.ndim == 2 else pixels[..., 0]
    pixels = pixels.astype(np.float32, copy=False) if pixels.dtype.kind == "f" else pixels
    return cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY if pixels.shape[2] == 3 else cv2.COLOR_RGBA2GRAY)


def to_float(pixels: np.ndarray, white: int) -> np.ndarray:
    """Returns float32 in [0, 1], where `white` is the camera's full scale."""
    return np.divide(pixels, white, dtype=np.float32)


def to_bytes(image: np.ndarray) -> np.ndarray:
    """Returns uint8 from floats in [0, 1]."""
    return np.rint(image.clip(0, 1) * 255).astype(np.uint8)


def to_shown(pixels: np.ndarray, white: int = 1) -> np.ndarray:
    """Returns 8-bit grey or RGB, which may be the input itself."""
    pixels = np.atleast_3d(pixels)
    pixels = pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., 0]
    return pixels if pixels.dtype == np.uint8 else to_bytes(to_float(pixels, white))


def to_display(pixels: np.ndarray, white: int = 1) -> np.ndarray:
    """Returns a new 8-bit RGB copy, to show or draw on."""
    pixels = to_shown(pixels, white)
    return cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB) if pixels.ndim == 2 else pixels.copy()
