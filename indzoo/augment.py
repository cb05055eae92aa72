"""The photometric augmentation that every job shares. Each job has its own settings for it."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from indzoo.simulate.canvas import mottle
from indzoo.simulate.flaws import log_uniform

type Range = tuple[float, float]


@dataclass(frozen=True, kw_only=True)
class ColorJitter:
    """The range of each change, and its chance if it is not always made. A change without a range is left out."""

    blur: Range | None = None
    """A Gaussian's sigma, in pixels."""
    blur_chance: float = 1.0
    blur_kernels: tuple[int, ...] = (5,)
    """The kernel's side is one of these. With 0 it follows from sigma."""
    blur_last: bool = False
    """Whether the blur follows the changes of light, and so softens the highlights that they clip."""
    gamma: Range | None = None
    gamma_chance: float = 1.0
    gamma_pivot: float = 1.0
    """The grey level that gamma leaves as it is."""
    contrast: Range | None = None
    """A factor on each pixel's difference from the image's mean."""
    gain: Range | None = None
    offset: Range | None = None
    exposure_chance: float = 1.0
    """The chance of the gain and the offset, which come together."""
    log_scale: bool = True
    """Whether gamma, contrast and gain are uniform in their logarithm."""
    shading: Range | None = None
    """The spread of the light's logarithm over the image, in patches `shading_size` pixels wide."""
    shading_size: float = 100
    tint: Range | None = None
    """A factor on each channel of a colour image."""
    saturation: Range | None = None
    noise: Range | None = None
    """A Gaussian's sigma. All channels get the same noise."""
    noise_chance: float = 1.0
    max_value: float = 1.0


def color_jitter(rng: Generator, image: np.ndarray, settings: ColorJitter) -> np.ndarray:
    """Returns an HxW or HxWxC float32 image with random light, colour, focus and noise, within 0 and `max_value`."""
    shape, image = image.shape, np.atleast_3d(image)
    if settings.blur_last:
        image = _blur(rng, _relight(rng, image, settings), settings)
    else:
        image = _relight(rng, _blur(rng, image, settings), settings)
    if settings.noise and _happens(rng, settings.noise_chance):
        image = image + rng.standard_normal((*shape[:2], 1), np.float32) * rng.uniform(*settings.noise)
    return image.clip(0, settings.max_value).astype(np.float32, copy=False).reshape(shape)


def _happens(rng: Generator, chance: float) -> bool:
    return chance == 1 or rng.random() < chance


def _blur(rng: Generator, image: np.ndarray, settings: ColorJitter) -> np.ndarray:
    if not settings.blur or not _happens(rng, settings.blur_chance):
        return image
    kernels = settings.blur_kernels
    side = kernels[rng.integers(len(kernels))]
    return np.atleast_3d(cv2.GaussianBlur(image, (side, side), rng.uniform(*settings.blur)))


def _relight(rng: Generator, image: np.ndarray, settings: ColorJitter) -> np.ndarray:
    def draw_factor(limits: Range) -> float:
        return log_uniform(rng, *limits) if settings.log_scale else rng.uniform(*limits)

    height, width, channels = image.shape
    if settings.gamma and _happens(rng, settings.gamma_chance):
        pivot, gamma = settings.gamma_pivot, draw_factor(settings.gamma)
        image = image.clip(0) ** gamma * pivot ** (1 - gamma)
    if settings.contrast:
        mean = float(image.mean())
        image = mean + (image - mean) * draw_factor(settings.contrast)
    if _happens(rng, settings.exposure_chance):
        if settings.gain:
            image = image * draw_factor(settings.gain)
        if settings.offset:
            image = (image + rng.uniform(*settings.offset)).clip(0, settings.max_value)
    if settings.shading:
        log_light = rng.uniform(*settings.shading) * mottle(rng, height, width, settings.shading_size)
        image = image * np.exp(log_light)[..., None]
    if settings.tint and channels == 3:
        image = image * rng.uniform(*settings.tint, 3).astype(np.float32)
    if settings.saturation and channels == 3:
        grey = image.mean(2, keepdims=True)
        image = grey + (image - grey) * rng.uniform(*settings.saturation)
    return image
