"""Turning whatever a user gives as an image into checked pixels."""

import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np
from PIL import Image

from indzoo.errors import InputError, too_large
from indzoo.images.aspect import stated_aspect, to_square_pixels
from indzoo.images.common import from_pillow, read_common
from indzoo.images.dicom import read_dicom
from indzoo.images.pixels import Picture, check_shape, check_values, full_scale, invert
from indzoo.images.tiff import TIFF_SIGNATURES, is_plain_tiff, read_tiff
from indzoo.io.files import PathLike, is_url, public_name, user_path
from indzoo.io.formats import DICOM_SUFFIXES, MAX_PIXELS, UNREAD_SUFFIXES, has_dicom_signature

if TYPE_CHECKING:
    from torch import Tensor

type ImageLike = PathLike | np.ndarray | Image.Image | Tensor


def read_image(image: ImageLike) -> np.ndarray:
    """Returns the upright pixels of a file, PIL image, array or CHW tensor, at their own depth, with zero as black.

    The result is HxW (grey) or HxWxC: grey and alpha, RGB, or RGBA. It is uint8, uint16, or float in [0, 1].
    DICOM, PGM and packed TIFF of 9 to 15 bits are spread over the range of uint16. If a file says that its pixels
    are not square, its width is scaled so that they are.
    """
    return _positive(read_picture(image))


def read_labels(path: Path) -> np.ndarray:
    """Returns a mask's pixels, never stretched. A palette image gives its indices, whatever their colours."""
    return _positive(_read_file(user_path(path), for_labels=True))


def read_picture(image: ImageLike) -> Picture:
    """Returns an image's checked pixels, and leaves all that depends on the bit depth to a `Camera`."""
    name = name_of(image)
    if is_url(image):
        raise InputError(f"{name} is an address, not an image file. Give a camera's stream to `stream`.")
    if isinstance(image, str | os.PathLike):
        picture = _read_file(user_path(image))
    elif isinstance(image, Image.Image):
        picture = _read_file(Path(name)) if _is_better_read_again(image) else _from_pil_image(image, name)
    elif isinstance(image, np.ndarray):
        picture = Picture(image)
    elif hasattr(image, "detach"):
        picture = Picture(_from_tensor(image))
    else:
        raise InputError(f"Expected a path, NumPy array, PIL image or CHW tensor, not {type(image).__name__}.")
    check_shape(picture.pixels.shape, name)
    picture.pixels = to_square_pixels(check_values(picture.pixels, name), picture.aspect, name)
    return picture


def name_of(image: object) -> str:
    if isinstance(image, str | os.PathLike):
        return public_name(image)
    return str(getattr(image, "filename", "") or "the image")


def _positive(picture: Picture) -> np.ndarray:
    if picture.negative:
        return invert(picture.pixels, picture.white or full_scale(picture.pixels))
    return picture.pixels


def _from_pil_image(image: Image.Image, name: str) -> Picture:
    # A resized copy keeps its original's resolution fields, so only a file's own image is believed.
    aspect = stated_aspect(image) if getattr(image, "filename", "") else 1
    return replace(from_pillow(image, name), aspect=aspect)


def _is_better_read_again(image: Image.Image) -> bool:
    """Says whether Pillow has only opened this file, in a format of which it would misread some forms."""
    untouched = bool(getattr(image, "tile", None)) and getattr(image, "n_frames", 1) == 1
    return image.format in ("PNG", "PPM", "TIFF") and untouched and Path(name_of(image)).is_file()


def _read_file(path: Path, for_labels: bool = False) -> Picture:
    try:
        return _decode(path, for_labels)
    except InputError:
        raise
    except FileNotFoundError:
        raise InputError(f"{path} does not exist.") from None
    except IsADirectoryError:
        raise InputError(f"{path} is a folder. Give it to `stream` by itself, not in a list.") from None
    except PermissionError:
        raise InputError(f"{path} can't be opened: permission denied. Ask for the right to read it.") from None
    except Image.DecompressionBombError:
        raise InputError(f"{path} claims more than the limit of {MAX_PIXELS:,} pixels.") from None
    except Exception as error:  # each decoder has errors of its own for a damaged file
        if is_out_of_memory(error):
            raise too_large(path) from None
        raise InputError(f"{path} can't be read; it may be cut off or damaged ({error}).") from None


def is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, MemoryError) or (isinstance(error, cv2.error) and error.code == cv2.Error.StsNoMem)


def _decode(path: Path, for_labels: bool) -> Picture:
    with path.open("rb") as file:
        start = file.read(132)
        if has_dicom_signature(start):
            return read_dicom(path)
        is_tiff = start.startswith(TIFF_SIGNATURES)
        if is_tiff and path.suffix.lower() in UNREAD_SUFFIXES:  # a raw photo, of which only the preview would be read
            raise _unknown_format(path, start)
        try:
            opened = Image.open(file)
        except Image.UnidentifiedImageError:
            if is_tiff:
                return read_tiff(path)
            if start and path.suffix.lower() in DICOM_SUFFIXES:  # some writers leave the signature out
                return read_dicom(path)
            raise _unknown_format(path, start) from None
        with opened:
            check_shape(opened.size, str(path))
            if is_tiff and not is_plain_tiff(opened):
                return read_tiff(path)
            aspect = stated_aspect(opened)  # before loading, which drops a TIFF's orientation
            return replace(read_common(opened, path, for_labels), aspect=aspect)


def _unknown_format(path: Path, start: bytes) -> InputError:
    if start and path.suffix.lower() in UNREAD_SUFFIXES:
        return InputError(f"{path} is in a format that indzoo doesn't read. Export it as PNG or TIFF, or as MP4.")
    return InputError(f"{path} is empty or not an image. Use PNG, TIFF, BMP, JPEG or DICOM.")


def _from_tensor(tensor: Tensor) -> np.ndarray:
    if tensor.ndim not in (2, 3) or (tensor.ndim == 3 and tensor.shape[0] > 4):
        raise InputError(f"A tensor must be one CxHxW image, not {tuple(tensor.shape)}. Give a batch to `stream`.")
    tensor = tensor.detach().cpu()
    pixels = (tensor.float() if tensor.is_floating_point() else tensor).numpy()
    return np.moveaxis(pixels, 0, -1) if pixels.ndim == 3 else pixels
