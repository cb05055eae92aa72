"""Transforms of a labelled weld frame. They frame it as `predict` will: whole, closely, or with surroundings."""

import os
import random

import cv2
import numpy as np
from numpy.random import Generator

from indzoo.augment import ColorJitter, color_jitter
from indzoo.camera import Frame, Slices
from indzoo.geometry import signed_distance
from indzoo.pipelines.resizing import resize_frame

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # or else importing it asks the network for a newer release

import albumentations as A

_SMALLEST_WINDOW = 24  # in pixels
_ANY_ORIENTATION = A.Compose([A.D4()], strict=True)
_MOSTLY_UPRIGHT = A.Compose([A.RandomRotate90(p=0.25), A.HorizontalFlip()], strict=True)


def paper_transform(rng: Generator, frame: Frame, mask: np.ndarray, side: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns the whole frame in one of eight turns and flips, and its signed distances to the outline."""
    image, cover = _resized_crop(frame, mask, frame.whole, side)
    return _reorient(rng, _ANY_ORIENTATION, image, signed_distance(cover))


def wide_transform(
    rng: Generator, frame: Frame, mask: np.ndarray, side: int, lighting: ColorJitter
) -> tuple[np.ndarray, np.ndarray]:
    """Returns a bent and relit window of the frame, and its signed distances. One pool then stands for many shapes."""
    planes = _resized_crop(frame, mask, _random_window(rng, mask), side)
    x, y = _random_warp(rng, side)
    # A mirrored border would show a second pool, and a black one an unlabelled edge.
    image, cover = (cv2.remap(plane, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE) for plane in planes)
    image = color_jitter(rng, image, lighting)
    return _reorient(rng, _MOSTLY_UPRIGHT, image, signed_distance(cover))


def new_lighting() -> ColorJitter:
    return ColorJitter(
        gamma=(0.7, 1.4),
        gamma_chance=0.7,
        gain=(0.7, 1.3),
        offset=(-0.04, 0.04),
        exposure_chance=0.7,
        log_scale=False,
        blur=(0.3, 1.2),
        blur_chance=0.3,
        blur_kernels=(0, 1, 3, 3, 5, 5),
        blur_last=True,
        noise=(0, 0.02),
        noise_chance=0.3,
    )


def _reorient(
    rng: Generator, transform: A.Compose, image: np.ndarray, distance: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    # Left to itself, albumentations repeats its draws in every worker and epoch. Given a seed, it ties its coin flips.
    transform.set_random_state(rng, random.Random(int(rng.integers(2**62))))
    result = transform(image=image, mask=distance)
    return result["image"], result["mask"]


def _resized_crop(frame: Frame, mask: np.ndarray, window: Slices, side: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns the window's image, and the share of each pixel that lies in the pool."""
    mask_frame = Frame(mask.view(np.uint8), white=1)
    return resize_frame(frame, window, (side, side)), resize_frame(mask_frame, window, (side, side))


def _random_warp(rng: Generator, side: int) -> list[np.ndarray]:
    """Returns the x and y maps of a slight turn and a smooth bend, for `cv2.remap`."""
    rotation = cv2.getRotationMatrix2D((side / 2, side / 2), rng.normal(0, 8), 1).astype(np.float32)
    steps = np.arange(side, dtype=np.float32)
    coarse_bends = rng.standard_normal((2, 4, 4), dtype=np.float32) * np.float32(rng.uniform(0, 0.03) * side)
    maps = []
    for (per_column, per_row, shift), coarse_bend in zip(rotation, coarse_bends, strict=True):
        bend = cv2.resize(coarse_bend, (side, side), interpolation=cv2.INTER_CUBIC)
        maps.append(per_column * steps + per_row * steps[:, None] + shift + bend)
    return maps


def _random_window(rng: Generator, mask: np.ndarray) -> Slices:
    size = np.array(mask.shape)
    left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    kind = rng.choice(["whole", "close", "surroundings", "anywhere"], p=[0.3, 0.5, 0.12, 0.08])
    if kind == "whole" or not width:
        extent, middle = size * rng.uniform(0.75, 1.1, 2), size * rng.uniform(0.3, 0.7, 2)
    elif kind == "anywhere":  # so that this camera's plate, bead and torch are also met without a pool
        extent, middle = size * rng.uniform(0.25, 0.5), size * rng.uniform(0, 1, 2)
    else:
        margin = rng.uniform(1.25, 2.2, 2) if kind == "close" else rng.uniform(3, 5, 2)
        extent = np.maximum([height, width], max(height, width) / rng.uniform(1.2, 2)) * margin
        middle = np.array([top + height / 2, left + width / 2]) + extent * rng.uniform(-0.1, 0.1, 2)
    extent = np.minimum(np.maximum(extent, _SMALLEST_WINDOW), size).astype(int)
    row, column = (middle - extent / 2).clip(0, size - extent).astype(int).tolist()
    return slice(row, row + int(extent[0])), slice(column, column + int(extent[1]))
