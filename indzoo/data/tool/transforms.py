"""Ways to make a low-resolution image from a sharp one. Images are HxW float32 in [0, 1].

Each rounds to the steps of a camera whose full scale is `white`, so that 16 bits stay 16 bits.
"""

from collections.abc import Callable

import cv2
import numpy as np
import torch
from numpy.random import Generator

from indzoo.augment import ColorJitter, color_jitter
from indzoo.images import to_bytes, to_float
from indzoo.networks.pixels import shrink

_LENS_BLUR = 0.4  # the Gaussian that best explains City100's zoom lens, in low-resolution pixels
_JITTER = ColorJitter(contrast=(0.5, 2**0.7), offset=(-0.2, 0.3))


def vary_exposure(patch: np.ndarray, rng: Generator) -> np.ndarray:
    """Returns the patch as it is, with other contrast and brightness, or with clipped highlights, as on bare metal."""
    choice = rng.random()
    if choice < 0.35:
        return color_jitter(rng, patch, _JITTER)
    if choice < 0.5:
        highlight = float(np.quantile(patch[::3, ::3], rng.uniform(0.9, 1)))
        return (patch * min(3.0, 1 / max(highlight, 0.1))).clip(0, 1)
    return patch


def bicubic(sharp: np.ndarray, scale: int, rng: Generator, white: int = 255) -> np.ndarray:
    """Shrinks by antialiased bicubic and nothing else, as the literature does."""
    return _quantize(_shrink(sharp, scale), white)


def paper(sharp: np.ndarray, scale: int, rng: Generator, white: int = 255, noise: float = 5.0) -> np.ndarray:
    """Adds Gaussian `noise` to the sharp image, in grey levels of 255, and then shrinks it by bicubic."""
    return bicubic(sharp + _white_noise(sharp, rng) * (noise / 255), scale, rng, white)


def camera(sharp: np.ndarray, scale: int, rng: Generator, white: int = 255) -> np.ndarray:
    """Shrinks as a random camera would: perfectly, or with soft optics, square pixels, sensor noise and JPEG."""
    if rng.random() < 0.08:
        sharp = cv2.GaussianBlur(sharp, (0, 0), rng.triangular(0.1, _LENS_BLUR, 0.5) * scale)
    if rng.random() < 0.08:
        low = cv2.resize(sharp, (sharp.shape[1] // scale, sharp.shape[0] // scale), interpolation=cv2.INTER_AREA)
    else:
        low = _shrink(sharp, scale)
    if rng.random() < 0.62:
        noise = _white_noise(low, rng)
        grey_levels = rng.triangular(0, 4, 8) if rng.random() < 0.93 else rng.uniform(0, 16)
        noise *= grey_levels / 255
        if rng.random() < 0.1:  # shot noise grows with the light
            noise *= np.sqrt(2 * low.clip(0.02, 1))
        low = low + noise
    if rng.random() < 0.05 and white == 255:  # no camera with more bits saves JPEG
        jpeg = cv2.imencode(".jpg", to_bytes(low), [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(60, 96))])[1]
        return to_float(cv2.imdecode(jpeg, cv2.IMREAD_GRAYSCALE), 255)
    return _quantize(low, white)


DEGRADATIONS: dict[str, Callable[[np.ndarray, int, Generator, int], np.ndarray]] = {
    "camera": camera,
    "paper": paper,
    "bicubic": bicubic,
}


def _quantize(image: np.ndarray, white: int) -> np.ndarray:
    image = image.clip(0, 1)
    return image if white == 1 else to_float(np.rint(image * white), white)  # floats have no steps


def _shrink(sharp: np.ndarray, scale: int) -> np.ndarray:
    return shrink(torch.from_numpy(np.ascontiguousarray(sharp))[None, None], scale)[0, 0].numpy()


def _white_noise(like: np.ndarray, rng: Generator) -> np.ndarray:
    return rng.standard_normal(like.shape, dtype=np.float32)
