"""The one place where pixels are read, scaled and written."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Union

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageOps

from indzoo.errors import InputError
from indzoo.io.files import PathLike, replacing

if TYPE_CHECKING:
    from torch import Tensor

ImageLike = Union[PathLike, np.ndarray, Image.Image, "Tensor"]

MAX_PIXELS = 150_000_000
_OVERSHOOT = 0.25  # resampling leaves float images a little outside [0, 1]


def read_image(image: ImageLike) -> np.ndarray:
    """The upright pixels of a file, PIL image, array or CHW tensor, at their own depth.

    The result is HxW (grey) or HxWxC: grey and alpha, RGB, or RGBA. It is uint8, uint16, or float in [0, 1].
    """
    name = name_of(image)
    if isinstance(image, str | os.PathLike):
        pixels = _read_file(Path(image))
    elif isinstance(image, Image.Image):
        pixels = _from_pillow(image, name)
    elif isinstance(image, np.ndarray):
        pixels = image
    elif hasattr(image, "detach"):
        pixels = _from_tensor(image)
    else:
        raise InputError(f"Expected a path, NumPy array, PIL image or CHW tensor, not {type(image).__name__}.")
    _check_shape(pixels.shape, name)
    return _checked_values(pixels, name)


def read_labels(path: Path) -> np.ndarray:
    """Like `read_image`, for a mask: a palette image gives its indices, whatever colours they are shown in."""
    return _read_file(path, keep_indices=True)


def name_of(image: object) -> str:
    return str(image) if isinstance(image, str | os.PathLike) else getattr(image, "filename", "") or "the image"


def _read_file(path: Path, keep_indices: bool = False) -> np.ndarray:
    try:
        with path.open("rb") as file, Image.open(file) as picture:
            _check_shape(picture.size, str(path))
            if picture.format != "MPO" and getattr(picture, "n_frames", 1) > 1:  # MPO: a photo with its preview
                raise InputError(f"{path} holds several pages. Save each page as an image of its own.")
            if _is_deep_colour(picture):
                return _read_deep_colour(picture, path)
            if keep_indices and picture.mode == "P":
                return np.asarray(ImageOps.exif_transpose(picture))
            return _from_pillow(picture, str(path))
    except InputError:
        raise
    except FileNotFoundError:
        raise InputError(f"{path} does not exist.") from None
    except IsADirectoryError:
        raise InputError(f"{path} is a folder. Give it to `stream` by itself, not in a list.") from None
    except Image.DecompressionBombError:
        raise InputError(f"{path} claims more than the limit of {MAX_PIXELS:,} pixels.") from None
    except Image.UnidentifiedImageError:
        raise InputError(f"{path} is empty or not an image. Use PNG, TIFF, BMP or JPEG.") from None
    except (OSError, SyntaxError, ValueError, TypeError, cv2.error) as error:  # decoders raise all of these
        raise InputError(f"{path} can't be read; it may be cut off or damaged ({error}).") from None


def _is_deep_colour(picture: Image.Image) -> bool:
    """Whether Pillow would drop the low 8 bits of this file."""
    if picture.mode not in ("RGB", "RGBA"):
        return False
    bits = getattr(picture, "tag_v2", {}).get(ExifTags.Base.BitsPerSample, ())
    return 16 in bits or any(";16B" in str(tile.args) or tile.codec_name == "ppm" for tile in picture.tile)  # type: ignore[attr-defined]


def _read_deep_colour(picture: Image.Image, path: Path) -> np.ndarray:
    if getattr(picture, "tag_v2", {}).get(ExifTags.Base.PlanarConfiguration) == 2:  # OpenCV scrambles these
        raise InputError(f"{path} stores 16-bit colour in separate planes. Save it interleaved, or as PNG.")
    pixels = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None:
        raise OSError("the pixel data is incomplete")
    if picture.format == "PNG":  # OpenCV turns TIFFs upright by itself
        orientation = picture.getexif().get(ExifTags.Base.Orientation, 1)
        pixels = pixels[:, ::-1] if orientation in (2, 4, 5, 7) else pixels
        pixels = np.rot90(pixels, {3: 2, 4: 2, 5: 1, 6: 3, 7: 3, 8: 1}.get(orientation, 0))
    return swap_red_and_blue(pixels)


def _from_pillow(picture: Image.Image, name: str) -> np.ndarray:
    if picture.getexif().get(ExifTags.Base.Orientation, 1) != 1:
        picture = ImageOps.exif_transpose(picture)
    if picture.mode == "1":
        picture = picture.convert("L")
    elif picture.mode not in ("L", "LA", "RGB", "RGBA", "F") and not picture.mode.startswith("I"):
        picture = picture.convert("RGBA" if picture.has_transparency_data else "RGB")
    pixels = np.array(picture)
    if picture.mode == "I":  # Pillow widens some 16-bit files to 32 bits
        if pixels.min() < 0 or pixels.max() > 65535:
            raise InputError(f"{name} holds signed or 32-bit values. Save it as unsigned 8 or 16-bit.")
        return pixels.astype(np.uint16)
    return pixels


def _from_tensor(tensor: "Tensor") -> np.ndarray:
    if tensor.ndim not in (2, 3) or (tensor.ndim == 3 and tensor.shape[0] > 4):
        raise InputError(f"A tensor must be one CxHxW image, not {tuple(tensor.shape)}. Give a batch to `stream`.")
    tensor = tensor.detach().cpu()
    pixels = (tensor.float() if tensor.is_floating_point() else tensor).numpy()
    return np.moveaxis(pixels, 0, -1) if pixels.ndim == 3 else pixels


def _check_shape(shape: tuple[int, ...], name: str) -> None:
    if len(shape) not in (2, 3) or 0 in shape or (len(shape) == 3 and shape[2] > 4):
        raise InputError(f"{name} has shape {shape}. An array must be HxW, or HxWxC with up to 4 channels.")
    if shape[0] * shape[1] > MAX_PIXELS:
        raise InputError(f"{name} has {shape[0] * shape[1]:,} pixels, more than the limit of {MAX_PIXELS:,}.")


def _checked_values(pixels: np.ndarray, name: str) -> np.ndarray:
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
    """RGB(A) to OpenCV's BGR(A), or back. Grey passes through."""
    if pixels.ndim == 2 or pixels.shape[2] < 3:
        return pixels
    if pixels.dtype in (np.float16, np.float64):
        return pixels[..., [2, 1, 0, 3][: pixels.shape[2]]]
    return cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB if pixels.shape[2] == 3 else cv2.COLOR_BGRA2RGBA)


def to_grey(pixels: np.ndarray) -> np.ndarray:
    """HxW BT.601 luma at the image's own depth. Alpha is ignored."""
    if pixels.ndim == 2 or pixels.shape[2] < 3:
        return pixels if pixels.ndim == 2 else pixels[..., 0]
    pixels = pixels.astype(np.float32, copy=False) if pixels.dtype.kind == "f" else pixels
    return cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY if pixels.shape[2] == 3 else cv2.COLOR_RGBA2GRAY)


def to_float(pixels: np.ndarray, white: int) -> np.ndarray:
    """float32 in [0, 1], where `white` is the camera's full scale."""
    return np.divide(pixels, white, dtype=np.float32)


def to_bytes(image: np.ndarray) -> np.ndarray:
    """uint8 from floats in [0, 1]."""
    return np.rint(image.clip(0, 1) * 255).astype(np.uint8)


def to_display(pixels: np.ndarray, white: int = 1) -> np.ndarray:
    """A new 8-bit RGB copy, to show or draw on."""
    pixels = np.atleast_3d(pixels)
    pixels = pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., 0]
    if pixels.dtype != np.uint8:
        pixels = to_bytes(to_float(pixels, white))
    return cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB) if pixels.ndim == 2 else pixels.copy()


def write_image(path: Path, pixels: np.ndarray) -> None:
    """Writes what `read_image` returns. Floats in [0, 1] are stored with 16 bits."""
    if pixels.dtype.kind == "f":
        pixels = np.rint(pixels.astype(np.float32).clip(0, 1) * 65535).astype(np.uint16)
    has_alpha = pixels.ndim == 3 and pixels.shape[2] in (2, 4)
    if (pixels.dtype == np.uint16 or has_alpha) and path.suffix.lower() not in (".png", ".tif", ".tiff"):
        raise InputError(f"{path} would lose the image's 16 bits or alpha. Save it as .png or .tif.")
    if has_alpha and pixels.shape[2] == 2:
        if pixels.dtype == np.uint8:  # only Pillow writes grey with alpha
            with replacing(path) as partial:
                return Image.fromarray(pixels).save(partial)
        pixels = pixels[..., [0, 0, 0, 1]]
    encoded, data = cv2.imencode(path.suffix, swap_red_and_blue(pixels))
    if not encoded:
        raise InputError(f"{path}: this format can't hold an image of shape {pixels.shape}.")
    with replacing(path) as partial:
        partial.write_bytes(data)
