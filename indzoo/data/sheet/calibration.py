"""The views of its training images, and of things that are none of them, that a classifier is calibrated on."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import cv2
import numpy as np
from numpy.random import Generator

from indzoo.camera import Frame
from indzoo.data.sampling import Samples
from indzoo.data.sheet.examples import SheetExample
from indzoo.data.sheet.transforms import CropTransform
from indzoo.images import to_bytes, to_float
from indzoo.simulate.sheet import draw_clutter, draw_plain

_MOST_PIXELS = 14_000 * 128**2  # bounds the time that calibrating takes, whatever the data
_FOLDS = 5


@dataclass
class CalibrationDataset:
    members: list[list[SheetExample]]
    """The training images of each class."""
    views: CropTransform
    seed: int

    def samples(self, plain: bool, few: bool) -> Samples:
        """Returns (images, labels, folds, unaugmented): several views of the training images, or `few`.

        Two labels follow the classes: featureless sheet, if `plain`, and clutter.
        """
        each = max(40, _MOST_PIXELS // self.views.side**2 // len(self.members) // (4 if few else 1))
        each = min(each, (3 if few else 40) * max(map(len, self.members)))
        plan = []
        for label, members in enumerate(self.members):
            chosen = np.unique(np.linspace(0, len(members) - 1, each // 2).round().astype(int))
            for view in range(each):
                place = int(chosen[view % len(chosen)])
                # Neighbours in a folder are often alike, so a fold is a run of files.
                plan.append((members[place], label, place * _FOLDS // len(members), view < len(chosen)))
        patterns = [plan[place] for place in np.random.default_rng(self.seed).integers(len(plan), size=each)]
        if plain:
            plan += [(example, len(self.members), fold, False) for example, _, fold, _ in patterns]
        plan += [(example, len(self.members) + 1, fold, False) for example, _, fold, _ in patterns[:200]]
        return Samples(partial(self._sample, plan), len(plan))

    def _sample(self, plan: list[tuple[SheetExample, int, int, bool]], number: int) -> tuple[Any, ...]:
        example, label, fold, unaugmented = plan[number]
        rng = np.random.default_rng([self.seed, 2, number])
        if label > len(self.members):
            return self.views.of_pixels(draw_clutter(rng, self.views.side), None), label, fold, unaugmented
        if label == len(self.members):
            return self.views.of_pixels(_plain_like(example.image.frame(), rng), rng), label, fold, unaugmented
        return self.views.of_image(example.image, None if unaugmented else rng), label, fold, unaugmented


def _plain_like(frame: Frame, rng: Generator) -> np.ndarray:
    """Returns the frame's calmest third at full size, if the defect clearly lies elsewhere; or else drawn sheet."""
    grey, (height, width) = frame.grey(), frame.size
    rows, columns = height // 3, width // 3
    if min(rows, columns) >= 16 and rng.random() < 0.7:
        relief = np.abs(cv2.GaussianBlur(grey, (0, 0), 1) - cv2.blur(grey, (15, 15)))
        peaks = relief[: 3 * rows, : 3 * columns].reshape(3, rows, 3, columns).max((1, 3))
        if peaks.min() < 0.25 * peaks.max():
            row, column = divmod(int(peaks.argmin()), 3)
            calm = frame.rgb((slice(row * rows, (row + 1) * rows), slice(column * columns, (column + 1) * columns)))
            return np.pad(calm, ((0, height - rows), (0, width - columns), (0, 0)), mode="symmetric")
    side = min(height, width, 512)
    return to_float(to_bytes(draw_plain(rng, side, side, float(grey.mean()))), 255)
