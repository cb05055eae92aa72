"""A line's images as a finder's lessons: what each one is known to show, at a resolution that keeps the defects."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest

import cv2
import numpy as np

from indzoo.data.examples import Example
from indzoo.data.sheet.crops import Lessons
from indzoo.data.sheet.examples import SheetExample
from indzoo.errors import counted
from indzoo.lesson import CLEAN, FOLDS, UNKNOWN, Lesson
from indzoo.pipelines.segmentation import normalize_exposure, shrink_frame, working_size
from indzoo.pipelines.sheet.regions import measure_mask

_COMFORTABLE_PIXELS = 350_000  # a larger frame is shrunk, as far as its defects allow
_MOST_SHRINK_UNMARKED = 3  # a defect of a few hundred pixels still covers a few dozen
_LEAST_WIDTH = 4  # pixels that the narrower of the marked defects keep
_MOST_PIXELS = 80_000_000  # bounds the time and the memory that a fit takes, whatever the data


@dataclass(eq=False)
class Line:
    lessons: Lessons
    held_out: list[Lesson]
    """The user's own validation images, which no head learns from."""
    shrink: int
    left_out: int
    """How many images did not fit the budget."""

    def in_words(self) -> str:
        lessons = self.lessons.all
        unmarked, flawed = sum(bool(own.somewhere) for own in lessons), sum(own.is_flawed for own in lessons)
        seen = "at full size" if self.shrink == 1 else f"shrunk by {self.shrink} (--shrink 1 keeps the finest defects)"
        words = (
            f"Learning a line from {counted(len(lessons) - flawed, 'good part')}, {flawed - unmarked} with marked "
            f"defects and {unmarked} with unmarked ones, {seen}."
        )
        return words + (f" {self.left_out} more are left out, to bound the time." if self.left_out else "")


def choose_shrink(examples: Sequence[SheetExample]) -> int:
    pixels = float(np.median([math.prod(example.image.size) for example in examples]))
    wanted = math.ceil(math.sqrt(pixels / _COMFORTABLE_PIXELS))
    widths = defaultdict(list)
    for example in examples if wanted > 1 else ():
        for mark in example.marks():
            widths[mark.name].append(measure_mask(mark.mask).width)
    if not widths:
        return min(wanted, _MOST_SHRINK_UNMARKED)
    narrowest = min(float(np.quantile(own, 0.25)) for own in widths.values())
    return max(1, min(wanted, int(narrowest / _LEAST_WIDTH)))


def within_budget(examples: Sequence[SheetExample], shrink: int, seed: int) -> list[SheetExample]:
    """All of them, or as many as fit: from each class in turn, so that the rare ones are kept whole."""
    by_class = defaultdict(list)
    shuffled = np.random.default_rng(seed).permutation(len(examples)).tolist()
    for place in sorted(shuffled, key=lambda own: not examples[own].image.corrected):  # corrections come first
        by_class[examples[place].label].append(examples[place])
    kept, room = set(), _MOST_PIXELS
    for turn, own in enumerate(zip_longest(*by_class.values())):
        if room < 0 and turn >= 2 * FOLDS:
            break
        for example in filter(None, own):
            kept.add(example)
            room -= math.prod(working_size(example.image.size, shrink))
    return [example for example in examples if example in kept]


def folds_of(examples: Sequence[SheetExample], sources: Mapping[Example, str]) -> list[int]:
    """Whole sources, and each class in every fold. A fold is a run of files, as neighbours are often alike."""
    by_class = defaultdict(list)
    for example in examples:
        by_class[example.label].append(example)
    group_of: dict[Example, str] = {}
    fold_of: dict[str, int] = {}
    for turn, own in enumerate(sorted(by_class.values(), key=len)):
        # A head that was blind to a class's only source would never learn that class.
        by_source = len({sources[example] for example in own}) >= FOLDS
        group_of |= {example: sources[example] if by_source else example.image.digest for example in own}
        free = [group for group in dict.fromkeys(group_of[example] for example in own) if group not in fold_of]
        fold_of |= {group: (turn + place * FOLDS // len(free)) % FOLDS for place, group in enumerate(free)}
    return [fold_of[group_of[example]] for example in examples]


def lesson_of(example: SheetExample, defects: Sequence[str], shrink: int, colour: bool, fold: int = 0) -> Lesson:
    picture = normalize_exposure(shrink_frame(example.image.frame(), shrink, colour)).astype(np.float16)
    lesson = Lesson(picture, np.full(picture.shape[:2], CLEAN, np.int8), fold)
    scale = np.divide(lesson.target.shape, example.image.size)[::-1]
    marks = example.marks()
    for mark in sorted(marks, key=lambda mark: -mark.mask.sum()):  # a small defect may lie on a large one
        kind = defects.index(mark.name) + 1
        x0, y0 = np.minimum(np.rint(mark.box[:2] * scale), np.subtract(picture.shape[1::-1], 1)).astype(int).tolist()
        x1, y1 = np.maximum(np.rint(mark.box[2:] * scale), (x0 + 1, y0 + 1)).astype(int).tolist()
        cover = cv2.resize(mark.mask.astype(np.float32), (x1 - x0, y1 - y0), interpolation=cv2.INTER_AREA)
        if mark.is_box:
            lesson.boxes.append((kind, (x0, y0, x1, y1)))
        else:
            lesson.target[y0:y1, x0:x1][cover >= 0.5 * cover.max()] = kind
    if not marks and example.label in defects:
        lesson.target[:], lesson.somewhere = UNKNOWN, defects.index(example.label) + 1
    return lesson
