"""What a finder learns from: whole pictures with what is known of their flaws, and the crops that are cut from them."""

from collections import defaultdict

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from indzoo.lesson import CLEAN, UNKNOWN, Lesson, Point
from indzoo.simulate.canvas import mottle
from indzoo.simulate.flaws import add_flaw, log_uniform

CROP_SIDES = (128, 128, 192, 256)  # larger crops teach broad flaws, and smaller ones give more variety
_REAL_SHARE = 0.45  # of the crops show a real flaw, where there are any
_PASTED_SHARE = 0.4  # of those are moved onto another picture
_MADE_UP_SHARE = 0.75  # of the rest get a made-up flaw
_SUSPECT_SHARE = 0.4  # of the rest lie round a spot that the finder was wrong about
_BROAD_PIXELS, _BROAD_RIM = 2500, 24


class Lessons:
    """Cuts batches of crops. Kinds 1 to `kinds` are real; made-up flaws are one kind more.

    Args:
        lessons: the pictures.
        kinds: how many kinds of real flaw they have.
        turns: whether a flaw keeps its kind when it is turned.
        made_up: whether to add made-up flaws, which teach the finder to mark what it has never seen.
    """

    def __init__(self, lessons: list[Lesson], kinds: int, turns: bool = True, made_up: bool = True) -> None:
        self.all, self.kinds, self.turns, self.made_up = lessons, kinds, turns, made_up
        self.hosts = [lesson for lesson in lessons if not lesson.somewhere]
        self.has_guesses = any(lesson.somewhere or lesson.boxes for lesson in lessons)
        self.list_flaws()

    def list_flaws(self) -> None:
        """To be called whenever targets have changed."""
        self.flaws: dict[int, list[tuple[Lesson, np.ndarray]]] = defaultdict(list)
        for lesson in self.all:
            for kind in np.unique(lesson.target[lesson.target > CLEAN]):
                points = np.argwhere(lesson.target == kind)
                self.flaws[int(kind)].append((lesson, points[:: len(points) // 500 + 1].copy()))
        placed = {lesson for own in self.flaws.values() for lesson, _ in own}
        self.located = len(placed) / max(1, sum(lesson.is_flawed for lesson in self.all))

    def batch(self, rng: Generator, count: int) -> tuple[Tensor, Tensor, Tensor]:
        """Pictures, targets and folds, with as many pixels as `count` crops of the smallest side."""
        side = int(rng.choice(CROP_SIDES))
        chosen = [self._choose(rng) for _ in range(max(1, count * CROP_SIDES[0] ** 2 // side**2))]
        # Padding would show a part's edge in mid-picture, so crops shrink to the smallest picture instead.
        height, width = (min(side, *(lesson.target.shape[axis] for lesson, _, _ in chosen)) for axis in (0, 1))
        pictures, targets = zip(*(self._sample(rng, *choice, (height, width)) for choice in chosen), strict=True)
        folds = torch.tensor([lesson.fold for lesson, _, _ in chosen])
        return torch.from_numpy(np.stack(pictures)).permute(0, 3, 1, 2), torch.from_numpy(np.stack(targets)), folds

    def _choose(self, rng: Generator) -> tuple[Lesson, Point, bool]:
        """A picture, a point that the crop must hold, and whether a real flaw lies there."""
        if self.flaws and rng.random() < _REAL_SHARE:
            alike = self.flaws[int(rng.choice(sorted(self.flaws)))]  # every kind as often, however rare
            lesson, points = alike[rng.integers(len(alike))]
            return lesson, tuple(points[rng.integers(len(points))]), True
        lesson = self.hosts[rng.integers(len(self.hosts))]
        if lesson.suspects and rng.random() < _SUSPECT_SHARE:
            return lesson, lesson.suspects[rng.integers(len(lesson.suspects))], False
        return lesson, _any_point(rng, lesson), False

    def _sample(
        self, rng: Generator, lesson: Lesson, point: Point, real: bool, size: tuple[int, int]
    ) -> tuple[np.ndarray, np.ndarray]:
        angle = rng.uniform(0, 360) if real and self.turns and rng.random() < 0.35 else 0
        picture, target = _crop(rng, lesson, point, size, angle)
        if real and rng.random() < _PASTED_SHARE:
            # Within one fold, or a head would see a picture that it is meant to be blind to.
            hosts = [host for host in self.hosts if host.fold == lesson.fold] or [lesson]
            host = hosts[rng.integers(len(hosts))]
            picture, target = _pasted(rng, picture, target, *_crop(rng, host, _any_point(rng, host), size))
        elif not real and self.made_up and rng.random() < _MADE_UP_SHARE:
            flawed, mask, _ = add_flaw(rng, picture)
            if not target[mask].any():
                picture, target[mask] = flawed, self.kinds + 1
                if mask.sum() > _BROAD_PIXELS:
                    target[_round_about(mask) & (target == CLEAN)] = UNKNOWN
        return _relit(rng, picture), target


def _round_about(mask: np.ndarray) -> np.ndarray:
    """Where two finishes meet, a crop can't tell which of them is the flaw. It is enough to mark the meeting."""
    return cv2.dilate(mask.view(np.uint8), np.ones((2 * _BROAD_RIM + 1,) * 2, np.uint8)) > 0


def _any_point(rng: Generator, lesson: Lesson) -> Point:
    return int(rng.integers(lesson.target.shape[0])), int(rng.integers(lesson.target.shape[1]))


def _crop(
    rng: Generator, lesson: Lesson, point: Point, size: tuple[int, int], angle: float = 0
) -> tuple[np.ndarray, np.ndarray]:
    """A flipped and zoomed crop that holds `point`. Unless it is turned, it stays inside the picture."""
    whole, wanted = np.array(lesson.target.shape), np.array(size)
    span = np.minimum(whole, np.rint(wanted * np.exp(rng.uniform(-0.2, 0.2, 2))) if rng.random() < 0.6 else wanted)
    top, left = np.clip(point - span * rng.uniform(0.15, 0.85, 2), 0, whole - span).astype(int)
    part = slice(top, top + int(span[0])), slice(left, left + int(span[1]))
    picture, target = lesson.picture[part].astype(np.float32), lesson.target[part]
    picture = cv2.resize(picture, size[::-1], interpolation=cv2.INTER_CUBIC)
    target = cv2.resize(target.view(np.uint8), size[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    if angle:
        turn = cv2.getRotationMatrix2D((size[1] / 2, size[0] / 2), angle, 1)
        picture = cv2.warpAffine(picture, turn, size[::-1], flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
        target = cv2.warpAffine(target, turn, size[::-1], flags=cv2.INTER_NEAREST, borderValue=UNKNOWN % 256)
    flips = tuple(np.flatnonzero(rng.random(2) < 0.5).tolist())
    return np.flip(np.atleast_3d(picture), flips).copy(), np.flip(target.view(np.int8), flips).copy()


def _pasted(
    rng: Generator, picture: np.ndarray, target: np.ndarray, host: np.ndarray, host_target: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The flaws of `picture` on `host`, in its light and often fainter. Where they don't fit, `picture` itself."""
    marked = target > CLEAN
    cover = cv2.dilate(marked.view(np.uint8), np.ones((5, 5), np.uint8))
    ring = (cv2.dilate(cover, np.ones((9, 9), np.uint8)) > 0) & ~marked
    if not 0 < marked.mean() < 0.25 or host_target[cover > 0].any():
        return picture, target
    gain = (host[ring].mean(0) + 0.01) / (picture[ring].mean(0) + 0.01)
    if not 0.5 < gain.mean() < 2:
        return picture, target
    soft = cv2.GaussianBlur(cover.astype(np.float32), (0, 0), 1.5)[..., None] * rng.uniform(0.55, 1)
    return host + (picture * gain - host) * soft, np.where(marked, target, host_target)


def _relit(rng: Generator, picture: np.ndarray) -> np.ndarray:
    """Light, contrast and focus, as they drift from day to day."""
    height, width, _ = picture.shape
    if rng.random() < 0.25:
        picture = np.atleast_3d(cv2.GaussianBlur(picture, (5, 5), rng.uniform(0.3, 0.8)))
    level = float(picture.mean())
    picture = level + (picture - level) * log_uniform(rng, 0.8, 1.25)
    light = log_uniform(rng, 0.8, 1.25) * (1 + rng.uniform(0, 0.06) * mottle(rng, height, width, 150))
    return np.clip(picture * light[..., None], 0, 1).astype(np.float32)
