"""The sheet classifier's transforms. Its crops are so small that a library's calls would outlast the network."""

from dataclasses import dataclass

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from indzoo.augment import ColorJitter, color_jitter
from indzoo.camera import Frame, Slices
from indzoo.data.store import StoredImage
from indzoo.pipelines.resizing import resize_frame

_JITTER = ColorJitter(
    gain=(0.7, 1.3),
    offset=(-0.15, 0.15),
    exposure_chance=0.8,
    log_scale=False,
    blur=(0.3, 0.8),
    blur_chance=0.3,
    blur_last=True,
    noise=(0, 0.012),
    noise_chance=0.3,
)


@dataclass(frozen=True)
class CropTransform:
    """Turns an image into a 3 x side x side tensor, which is augmented at random if there is an `rng`."""

    side: int
    quarter_turns: bool

    def of_image(self, image: StoredImage, rng: Generator | None = None) -> Tensor:
        frame = image.frame()
        part = frame.whole
        if rng is not None:
            zoom = rng.uniform(0.75, 1)
            height, width = (max(1, round(side * zoom)) for side in frame.size)
            top, left = rng.integers(frame.size[0] - height + 1), rng.integers(frame.size[1] - width + 1)
            part = slice(top, top + height), slice(left, left + width)
        return self._to_tensor(_resize(frame, part, self.side, image.is_colour), rng)

    def of_pixels(self, pixels: np.ndarray, rng: Generator | None = None) -> Tensor:
        frame = Frame(pixels, white=1)
        is_colour = np.atleast_3d(pixels).shape[2] == 3
        return self._to_tensor(_resize(frame, frame.whole, self.side, is_colour), rng)

    def _to_tensor(self, crop: np.ndarray, rng: Generator | None) -> Tensor:
        if rng is not None:
            crop = augment_crop(crop, rng, self.quarter_turns)
        return torch.from_numpy(crop).permute(2, 0, 1).expand(3, -1, -1)


def _resize(frame: Frame, part: Slices, side: int, is_colour: bool) -> np.ndarray:
    if max(frame.pixels[part].shape[:2]) > side:
        return np.atleast_3d(resize_frame(frame, part, (side, side), is_colour))
    # With nothing to antialias, OpenCV gives the same in less time.
    return np.atleast_3d(cv2.resize(frame.rgb(part) if is_colour else frame.grey(part), (side, side)))


def augment_crop(crop: np.ndarray, rng: Generator, quarter_turns: bool) -> np.ndarray:
    """Returns a square HxWxC float32 crop in [0, 1] flipped, relit, and now and then blurred or noisy."""
    crop = color_jitter(rng, crop, _JITTER)
    flips_columns, flips_rows, transposes = rng.random(3) < 0.5
    if flips_columns:
        crop = crop[:, ::-1]
    if flips_rows:
        crop = crop[::-1]
    if quarter_turns and transposes:
        crop = crop.swapaxes(0, 1)
    return np.ascontiguousarray(crop)
