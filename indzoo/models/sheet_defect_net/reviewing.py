"""Going over a line's lessons with the heads as they are now: to mend the lessons, and to set the limits."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from indzoo.lesson import CLEAN, Course, Lesson
from indzoo.models.sheet_defect_net.limits import set_limits, what_to_expect
from indzoo.pipelines.segmentation import SegOutput, peaks_of
from indzoo.pipelines.sheet.line import ANY, KNOWN, Limits

_TRUSTED_AT_FIRST, _TRUSTED = 0.95, 0.85  # a guessed defect must be more suspect than this share of the good parts
_BELOW_PEAK = 1.5
_SUSPECTS, _SUSPECTS_APART = 2, 24  # of each picture, and in cells of the map
_NEAR_A_FLAW = np.ones((9, 9), np.uint8)
_LOOK_MARGIN, _LEAST_LOOK_SPREAD = 1.6, 0.35  # the latter as a share of the spread that is usual among all features
_NEVER = -30.0


class Review(NamedTuple):
    limits: Limits
    look: dict[str, list[float]]
    expected: str
    """What the limits will do, in words."""


class _Seen(NamedTuple):
    lesson: Lesson
    peaks: np.ndarray
    """The highest of each map."""
    clean_peaks: np.ndarray
    """The same, away from all flaws."""
    look: np.ndarray


def review(line: Course, examine: Callable[[Lesson, int | None], SegOutput], untrained: bool) -> Review:
    """`examine` gives the evidence of the head that is blind to a fold, or of all heads."""
    seen = [_seen(lesson, examine(lesson, lesson.fold)) for lesson in line.lessons.all]
    _drop_doubtful_guesses(seen, _TRUSTED_AT_FIRST if untrained else _TRUSTED)
    line.lessons.list_flaws()
    seen += [_seen(lesson, examine(lesson, None)) for lesson in line.held_out]

    good = np.array([own.peaks for own in seen if not own.lesson.is_flawed])
    defective = np.array([own.peaks for own in seen if own.lesson.is_flawed])
    clean = np.array([own.clean_peaks for own in seen if not own.lesson.somewhere])
    limits = set_limits(good, defective, clean)
    return Review(limits, _usual_look(np.array([own.look for own in seen])), what_to_expect(limits, good, defective))


def _seen(lesson: Lesson, evidence: SegOutput) -> _Seen:
    """Also guesses anew where its defects lie, if they are not outlined, and notes where the head was wrong."""
    peaks = np.stack([peaks_of(flaw) for flaw in evidence.flaw])
    if lesson.somewhere:
        # Not from the KNOWN map, whose probe also answers to whatever else a class's pictures have in common.
        lesson.guess_somewhere(_worst_spot(peaks[ANY], cv2.resize(evidence.flaw[ANY], lesson.target.shape[::-1])))
    elif lesson.boxes:
        lesson.guess_in_boxes(cv2.resize(evidence.flaw[KNOWN], lesson.target.shape[::-1]))
    clean = np.where(cv2.dilate((lesson.target[::2, ::2] != CLEAN).view(np.uint8), _NEAR_A_FLAW), _NEVER, peaks)
    lesson.suspects = _highest_points(clean.max(0))
    return _Seen(lesson, peaks.max((1, 2)), clean.max((1, 2)), evidence.look)


def _worst_spot(peaks: np.ndarray, logits: np.ndarray) -> np.ndarray:
    point = tuple(2 * place for place in np.unravel_index(peaks.argmax(), peaks.shape))
    _, numbers = cv2.connectedComponents((logits > min(0, logits[point] - _BELOW_PEAK)).view(np.uint8))
    return numbers == numbers[point]


def _highest_points(peaks: np.ndarray) -> list[tuple[int, int]]:
    points = []
    for _ in range(_SUSPECTS):
        row, column = map(int, np.unravel_index(peaks.argmax(), peaks.shape))
        points.append((2 * row, 2 * column))
        top, left = max(0, row - _SUSPECTS_APART), max(0, column - _SUSPECTS_APART)
        peaks[top : row + _SUSPECTS_APART, left : column + _SUSPECTS_APART] = _NEVER
    return points


def _drop_doubtful_guesses(seen: Sequence[_Seen], trusted: float) -> None:
    """A spot that is no worse than those of good parts is probably not the defect."""
    usual = np.quantile([own.clean_peaks[ANY] for own in seen if not own.lesson.somewhere], trusted)
    for own in seen:
        if own.lesson.somewhere and own.peaks[ANY] < usual:
            own.lesson.guess_somewhere(np.zeros(own.lesson.target.shape, bool))


def _usual_look(looks: np.ndarray) -> dict[str, list[float]]:
    """A frame is unlike the training frames if it lies well beyond the furthest of them."""
    centre = looks.mean(0)
    spread = np.hypot(looks.std(0), _LEAST_LOOK_SPREAD * centre.std() / 4 + 1e-6)
    furthest = np.sqrt(np.square((looks - centre) / spread).mean(1)).max()
    reach = spread * _LOOK_MARGIN * max(furthest, 1) * (1 + 2 / len(looks))
    return {"centre": centre.tolist(), "reach": reach.tolist()}
