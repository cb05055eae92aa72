"""A line's figures, from the very verdicts and regions that `predict` gives."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from indzoo.camera import Box
from indzoo.geometry import mask_iou
from indzoo.results.checking import ESCAPE, FALSE_REJECT, verdict_fault
from indzoo.results.classified import Classified

_MATCHING_IOU = 0.3  # of boxes


class Truth:
    """What an image is known to show. A plain class, which the Trainer passes on untouched."""

    def __init__(self, label: str, marks: Sequence[tuple[str, Box, np.ndarray | None]] = ()) -> None:
        self.label = label
        self.marks = marks
        """Each marked defect's class, its box within the frame, and its mask within that box if it has one."""


class Judged(NamedTuple):
    """A part's verdict beside its truth."""

    name: str
    label: str
    """Its true class."""
    is_good: bool
    score: float
    verdict: str | None
    reason: str | None

    @property
    def fault(self) -> str | None:
        return verdict_fault(self.is_good, self.verdict == "ok")


def auroc(good: np.ndarray, defective: np.ndarray) -> float:
    """Returns the chance that a defective part scores above a good one."""
    ranked = np.sort(good)
    below = np.searchsorted(ranked, defective, "left") + np.searchsorted(ranked, defective, "right")
    return float(below.mean() / 2 / len(good))


def escapes_at(good: np.ndarray, defective: np.ndarray, false_rejects: float) -> float:
    """Returns the share of defective parts that pass the lowest limit which stops at most this share of good ones."""
    limit = np.sort(good)[::-1][int(false_rejects * len(good))]
    return float(np.mean(defective <= limit))


def box_iou(a: Box, b: Box) -> float:
    shared = _area((max(a[0], b[0]), max(a[1], b[1]), min(a[2], b[2]), min(a[3], b[3])))
    return shared / (_area(a) + _area(b) - shared)


def _area(box: Box) -> int:
    x0, y0, x1, y1 = box
    return max(0, x1 - x0) * max(0, y1 - y0)


def count_matches(found: Sequence[Box], marked: Sequence[Box]) -> int:
    """Counts the pairs of a found and a marked box, matched one to one with the best overlap first."""
    pairs = sorted(((box_iou(a, b), i, j) for i, a in enumerate(found) for j, b in enumerate(marked)), reverse=True)
    taken: dict[int, int] = {}
    for overlap, i, j in pairs:
        if overlap >= _MATCHING_IOU and i not in taken and j not in taken.values():
            taken[i] = j
    return len(taken)


class PartScores:
    """The figures of verdicts on whole parts, for validation, `test` and the comparison of two models alike."""

    def __init__(self, judged: Iterable[Judged] = ()) -> None:
        self.judged = list(judged)

    def scores(self, good: bool) -> np.ndarray:
        """Returns the scores of the good parts, or of the defective ones."""
        return np.array([part.score for part in self.judged if part.is_good == good])

    def figures(self) -> dict[str, float]:
        """Returns the figures that the parts allow: there are no escapes without defects."""
        if not self.judged:
            return {}
        good, defective = self.scores(good=True), self.scores(good=False)
        faults = Counter(part.fault for part in self.judged)
        figures = {"review_share": float(np.mean([part.verdict == "review" for part in self.judged]))}
        if len(defective):
            figures["escapes"] = faults[ESCAPE] / len(defective)
        if len(good):
            figures["false_rejects"] = faults[FALSE_REJECT] / len(good)
        if len(good) and len(defective):
            figures["auroc"] = auroc(good, defective)
        return figures

    def curve(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Returns rising pass limits, and the shares of escapes and of false rejects at each."""
        good, defective = np.sort(self.scores(good=True)), np.sort(self.scores(good=False))
        every = np.unique(np.concatenate([good, defective]))
        limits = np.concatenate([[max(0, every[0] - 0.01)], every[every < 1]])  # what scores 1 never passes
        escapes = np.searchsorted(defective, limits, "right") / len(defective)
        return limits, escapes, 1 - np.searchsorted(good, limits, "right") / len(good)

    def wrong(self) -> list[Judged]:
        """Returns the escapes and then the false rejects, the worst of each first."""
        escapes = sorted((part for part in self.judged if part.fault == ESCAPE), key=lambda part: part.score)
        rejects = sorted((part for part in self.judged if part.fault == FALSE_REJECT), key=lambda part: -part.score)
        return escapes + rejects


class VerdictScores(PartScores):
    """The figures of a line's verdicts and regions. Every rank scores every image, so nothing is gathered."""

    def __init__(self, normal_class: str) -> None:
        super().__init__()
        self.normal_class = normal_class
        self.found: Counter[str] = Counter()
        self.marked: Counter[str] = Counter()
        self.matched: Counter[str] = Counter()
        self.mask_ious: list[float] = []
        self.mask_unions: list[int] = []
        """The pixels in either mask of each outlined image."""

    def update(self, result: Classified, truth: Truth) -> None:
        is_good = truth.label == self.normal_class
        name = str(result.source or f"image {len(self.judged)}")
        self.judged.append(Judged(name, truth.label, is_good, result.score, result.verdict, result.reason))
        if is_good or truth.marks:  # or else nobody said where its defects are
            self._match_regions(result, truth)
        if truth.marks and all(mask is not None for _, _, mask in truth.marks):
            true = np.zeros(result.frame.size, bool)
            for _, (x0, y0, x1, y1), mask in truth.marks:
                true[y0:y1, x0:x1] |= np.asarray(mask)
            self.mask_ious.append(mask_iou(true, result.mask))
            self.mask_unions.append(int(np.count_nonzero(true | result.mask)))

    def _match_regions(self, result: Classified, truth: Truth) -> None:
        x, y = result.frame.origin
        marks = [(label, (x0 + x, y0 + y, x1 + x, y1 + y)) for label, (x0, y0, x1, y1), _ in truth.marks]
        for name in {region.label for region in result.regions} | {label for label, _ in marks}:
            found = [region.box for region in result.regions if region.label == name]
            marked = [box for label, box in marks if label == name]
            self.found[name] += len(found)
            self.marked[name] += len(marked)
            self.matched[name] += count_matches(found, marked)

    def figures(self) -> dict[str, float]:
        figures = super().figures()
        classes = sorted(name for name, count in self.marked.items() if count)
        f1 = {f"region_f1/{name}": 2 * self.matched[name] / (self.marked[name] + self.found[name]) for name in classes}
        if f1:
            figures |= {"region_f1": float(np.mean(list(f1.values())))} | f1
        if self.mask_ious:
            figures["mask_iou"] = float(np.mean(self.mask_ious))
            figures["mask_iou_pooled"] = float(np.average(self.mask_ious, weights=self.mask_unions))
        return figures
