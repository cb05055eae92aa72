"""What a finder of flaws and its data share: the pictures that it learns from, and what is known of them."""

from dataclasses import dataclass, field
from typing import Protocol

import cv2
import numpy as np

from indzoo.camera import Box

CLEAN, UNKNOWN = 0, -1
"""In a map of targets. A flaw's pixels hold its kind, counted from 1."""

FOLDS = 3
_RIM = 9  # pixels round a guessed flaw that are left open

Point = tuple[int, int]  # row and column


@dataclass(eq=False)
class Lesson:
    """One picture at the finder's resolution."""

    picture: np.ndarray
    """HxWxC float16."""
    target: np.ndarray
    """HxW int8: CLEAN, UNKNOWN, or the kind of a flaw, counted from 1."""
    fold: int = 0
    boxes: list[tuple[int, Box]] = field(default_factory=list)
    """Flaws that are known only by their kind and their box."""
    somewhere: int = CLEAN
    """The kind of a flaw that the picture has, in a place that nobody marked."""
    suspects: list[Point] = field(default_factory=list)
    """Clean spots that the finder took for flaws."""

    @property
    def kind(self) -> int:
        """Of one of its flaws, or CLEAN."""
        return self.somewhere or (self.boxes[0][0] if self.boxes else max(CLEAN, int(self.target.max())))

    @property
    def is_flawed(self) -> bool:
        return self.kind != CLEAN

    def guess_in_boxes(self, logits: np.ndarray) -> None:
        """A tight box has some of its flaw in every row and column. `logits` say where, and what else belongs."""
        for _, (x0, y0, x1, y1) in self.boxes:
            self.target[y0:y1, x0:x1] = UNKNOWN
        for kind, (x0, y0, x1, y1) in self.boxes:
            inside = logits[y0:y1, x0:x1]
            in_rows, in_columns = inside.max(1, keepdims=True), inside.max(0, keepdims=True)
            marked = (inside > 0) | (inside > in_rows - 0.5) | (inside > in_columns - 0.5)
            self.target[y0:y1, x0:x1][marked] = kind

    def guess_somewhere(self, marked: np.ndarray) -> None:
        """Takes `marked` for the flaw and a ring round it for clean. The rest may hold more flaws."""
        rim, ring = (
            cv2.dilate(marked.view(np.uint8), np.ones((side, side), np.uint8)) > 0 for side in (_RIM, 4 * _RIM)
        )
        self.target[:] = UNKNOWN
        self.target[ring & ~rim] = CLEAN
        self.target[marked] = self.somewhere


class LessonSet(Protocol):
    """What a model sees of `data.lessons.Lessons`."""

    all: list[Lesson]
    has_guesses: bool
    located: float

    def list_flaws(self) -> None: ...


class Course(Protocol):
    """What a model sees of `data.line.Line`."""

    held_out: list[Lesson]
    shrink: int

    @property
    def lessons(self) -> LessonSet: ...
