"""Training crops for a segmenter: real defects, made-up flaws and hard negatives."""

from collections import defaultdict
from collections.abc import Sequence

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from indzoo.augment import ColorJitter, color_jitter
from indzoo.segmentation.samples import CLEAN, UNKNOWN, Point, SegSample
from indzoo.simulate.flaws import add_flaw

BATCH_SIZE = 16
CROP_SIDES = (128, 128, 192, 256)  # larger crops teach broad flaws, and smaller ones give more variety
_REAL_SHARE = 0.45  # of the crops show a real flaw, where there are any
_PASTED_SHARE = 0.4  # of those are moved onto another picture
_MADE_UP_SHARE = 0.75  # of the rest get a made-up flaw
_HARD_NEGATIVE_SHARE = 0.4  # of the rest lie round a spot that the segmenter was wrong about
_BROAD_PIXELS, _BROAD_RIM = 2500, 24
# Light, contrast and focus, as they drift from day to day.
_JITTER = ColorJitter(
    blur=(0.3, 0.8), blur_chance=0.25, contrast=(0.8, 1.25), gain=(0.8, 1.25), shading=(0, 0.06), shading_size=150
)


class CropSampler:
    """Cuts batches of crops. Make a new one when the samples' targets have changed.

    Args:
        samples: the pictures.
        classes: how many classes of real defect they have. Made-up flaws get the next class number.
        turns: whether a defect keeps its class when it is turned.
    """

    def __init__(self, samples: Sequence[SegSample], classes: int, turns: bool = True) -> None:
        self.classes, self.turns = classes, turns
        self.backgrounds = [sample for sample in samples if not sample.image_label]
        self.defects: dict[int, list[tuple[SegSample, np.ndarray]]] = defaultdict(list)
        """For each class number, the samples that show it and some of its pixels."""
        for sample in samples:
            for number in np.unique(sample.training_target[sample.training_target > CLEAN]):
                points = np.argwhere(sample.training_target == number)
                self.defects[int(number)].append((sample, points[:: len(points) // 500 + 1].copy()))

    def batch(self, rng: Generator, count: int = BATCH_SIZE) -> tuple[Tensor, Tensor, Tensor]:
        """Returns pictures, targets and folds, with as many pixels as `count` crops of the smallest side."""
        side = int(rng.choice(CROP_SIDES))
        chosen = [self._choose(rng) for _ in range(max(1, count * CROP_SIDES[0] ** 2 // side**2))]
        # Padding would show a part's edge in mid-picture, so crops shrink to the smallest picture instead.
        height, width = np.min([sample.target.shape for sample, _, _ in chosen], 0).clip(max=side).tolist()
        pictures, targets = zip(*(self._sample(rng, *choice, (height, width)) for choice in chosen), strict=True)
        folds = torch.tensor([sample.fold for sample, _, _ in chosen])
        return torch.from_numpy(np.stack(pictures)).permute(0, 3, 1, 2), torch.from_numpy(np.stack(targets)), folds

    def _choose(self, rng: Generator) -> tuple[SegSample, Point, bool]:
        """Returns a sample, a point that the crop must hold, and whether a real defect lies there."""
        if self.defects and rng.random() < _REAL_SHARE:
            alike = self.defects[int(rng.choice(sorted(self.defects)))]  # every class as often, however rare
            sample, points = alike[rng.integers(len(alike))]
            return sample, tuple(points[rng.integers(len(points))]), True
        sample = self.backgrounds[rng.integers(len(self.backgrounds))]
        if sample.hard_negatives and rng.random() < _HARD_NEGATIVE_SHARE:
            return sample, sample.hard_negatives[rng.integers(len(sample.hard_negatives))], False
        return sample, _any_point(rng, sample), False

    def _sample(
        self, rng: Generator, sample: SegSample, point: Point, real: bool, size: tuple[int, int]
    ) -> tuple[np.ndarray, np.ndarray]:
        angle = rng.uniform(0, 360) if real and self.turns and rng.random() < 0.35 else 0
        picture, target = _crop(rng, sample, point, size, angle)
        if real and rng.random() < _PASTED_SHARE:
            # Within one fold, or a decoder would see a picture that it is meant to be blind to.
            backgrounds = [background for background in self.backgrounds if background.fold == sample.fold] or [sample]
            background = backgrounds[rng.integers(len(backgrounds))]
            picture, target = _paste(rng, picture, target, *_crop(rng, background, _any_point(rng, background), size))
        elif not real and rng.random() < _MADE_UP_SHARE:
            flawed, mask, _ = add_flaw(rng, picture)
            if not target[mask].any():
                picture, target[mask] = flawed, self.classes + 1
                if mask.sum() > _BROAD_PIXELS:
                    target[_surroundings(mask) & (target == CLEAN)] = UNKNOWN
        return color_jitter(rng, picture, _JITTER), target


def _surroundings(mask: np.ndarray) -> np.ndarray:
    """Returns the mask with its rim. Where two finishes meet, a crop can't tell which of them is the flaw."""
    return cv2.dilate(mask.view(np.uint8), np.ones((2 * _BROAD_RIM + 1,) * 2, np.uint8)) > 0


def _any_point(rng: Generator, sample: SegSample) -> Point:
    return int(rng.integers(sample.target.shape[0])), int(rng.integers(sample.target.shape[1]))


def _crop(
    rng: Generator, sample: SegSample, point: Point, size: tuple[int, int], angle: float = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Returns a flipped and zoomed crop that holds `point`. Unless it is turned, it stays inside the picture."""
    whole, wanted = np.array(sample.target.shape), np.array(size)
    span = np.minimum(whole, np.rint(wanted * np.exp(rng.uniform(-0.2, 0.2, 2))) if rng.random() < 0.6 else wanted)
    top, left = np.clip(point - span * rng.uniform(0.15, 0.85, 2), 0, whole - span).astype(int)
    part = slice(top, top + int(span[0])), slice(left, left + int(span[1]))
    picture, target = sample.picture[part].astype(np.float32), sample.training_target[part]
    picture = cv2.resize(picture, size[::-1], interpolation=cv2.INTER_CUBIC)
    target = cv2.resize(target.view(np.uint8), size[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    if angle:
        turn = cv2.getRotationMatrix2D((size[1] / 2, size[0] / 2), angle, 1)
        picture = cv2.warpAffine(picture, turn, size[::-1], flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
        target = cv2.warpAffine(target, turn, size[::-1], flags=cv2.INTER_NEAREST, borderValue=UNKNOWN % 256)
    flips = tuple(np.flatnonzero(rng.random(2) < 0.5).tolist())
    return np.flip(np.atleast_3d(picture), flips).copy(), np.flip(target.view(np.int8), flips).copy()


def _paste(
    rng: Generator, picture: np.ndarray, target: np.ndarray, background: np.ndarray, background_target: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the defects of `picture` on `background`, in its light and often fainter."""
    marked = target > CLEAN
    cover = cv2.dilate(marked.view(np.uint8), np.ones((5, 5), np.uint8))
    ring = (cv2.dilate(cover, np.ones((9, 9), np.uint8)) > 0) & ~marked
    if not 0 < marked.mean() < 0.25 or background_target[cover > 0].any():
        return picture, target
    gain = (background[ring].mean(0) + 0.01) / (picture[ring].mean(0) + 0.01)
    if not 0.5 < gain.mean() < 2:
        return picture, target
    soft = cv2.GaussianBlur(cover.astype(np.float32), (0, 0), 1.5)[..., None] * rng.uniform(0.55, 1)
    return background + (picture * gain - background) * soft, np.where(marked, target, background_target)
