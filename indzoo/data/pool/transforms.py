"""Training views of a labelled weld frame, framed as `predict` will frame it: whole, closely, or with surroundings."""

import cv2
import numpy as np
from numpy.random import Generator

from indzoo.camera import Frame, Slices
from indzoo.data.augment import A, apply
from indzoo.geometry import signed_distance
from indzoo.pipelines.resizing import resize_frame

_SMALLEST_WINDOW = 24  # in pixels


def paper_transform(rng: Generator, frame: Frame, mask: np.ndarray, side: int) -> tuple[np.ndarray, np.ndarray]:
    """The whole frame in one of eight turns and flips, with its signed distances."""
    image, cover = _cut_out(frame, mask, frame.whole, side)
    turns, flip = int(rng.integers(4)), rng.choice([1, -1])
    return np.rot90(image, turns)[::flip], np.rot90(signed_distance(cover), turns)[::flip]


def wide_transform(
    rng: Generator, frame: Frame, mask: np.ndarray, side: int, lighting: A.Compose
) -> tuple[np.ndarray, np.ndarray]:
    """A window of the frame, bent and relit, so that one pool stands for the shapes that it will take."""
    planes = _cut_out(frame, mask, _window(rng, mask), side)
    warp = cv2.getRotationMatrix2D((side / 2, side / 2), rng.normal(0, 8), 1).astype(np.float32)
    steps = np.arange(side, dtype=np.float32)
    bend = rng.standard_normal((2, 4, 4), dtype=np.float32) * np.float32(rng.uniform(0, 0.03) * side)
    x, y = (
        row[0] * steps + row[1] * steps[:, None] + row[2] + cv2.resize(own, (side, side), interpolation=cv2.INTER_CUBIC)
        for row, own in zip(warp, bend, strict=True)
    )
    # A mirrored border would show a second pool, and a black one an unlabelled edge.
    image, cover = (cv2.remap(plane, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE) for plane in planes)
    image = apply(lighting, rng, image=image.clip(0, 1))["image"]
    turns, flip = int(rng.integers(4)) if rng.random() < 0.25 else 0, rng.choice([1, -1])
    return np.rot90(image, turns)[:, ::flip], np.rot90(signed_distance(cover), turns)[:, ::flip]


def new_lighting() -> A.Compose:
    changes = [
        A.RandomGamma((70, 140), p=0.7),
        A.RandomBrightnessContrast(0.04, 0.3, p=0.7),
        A.GaussianBlur(sigma_limit=(0.3, 1.2), blur_limit=5, p=0.3),
        A.GaussNoise(std_range=(0, 0.02), p=0.3),
    ]
    return A.Compose(changes, strict=True)


def _cut_out(frame: Frame, mask: np.ndarray, window: Slices, side: int) -> tuple[np.ndarray, np.ndarray]:
    """The image, and the share of each pixel that lies in the pool."""
    return resize_frame(frame, window, (side, side)), resize_frame(
        Frame(mask.view(np.uint8), white=1), window, (side, side)
    )


def _window(rng: Generator, mask: np.ndarray) -> Slices:
    room = np.array(mask.shape)
    left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    kind = rng.choice(["whole", "close", "surroundings", "anywhere"], p=[0.3, 0.5, 0.12, 0.08])
    if kind == "whole" or not width:
        extent, middle = room * rng.uniform(0.75, 1.1, 2), room * rng.uniform(0.3, 0.7, 2)
    elif kind == "anywhere":  # so that this camera's plate, bead and torch are also met without a pool
        extent, middle = room * rng.uniform(0.25, 0.5), room * rng.uniform(0, 1, 2)
    else:
        margin = rng.uniform(1.25, 2.2, 2) if kind == "close" else rng.uniform(3, 5, 2)
        extent = np.maximum([height, width], max(height, width) / rng.uniform(1.2, 2)) * margin
        middle = np.array([top + height / 2, left + width / 2]) + extent * rng.uniform(-0.1, 0.1, 2)
    extent = np.minimum(np.maximum(extent, _SMALLEST_WINDOW), room).astype(int)
    row, column = (middle - extent / 2).clip(0, room - extent).astype(int).tolist()
    return slice(row, row + int(extent[0])), slice(column, column + int(extent[1]))
