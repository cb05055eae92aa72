"""A line's figures, from the very verdicts and regions that `predict` gives."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from indzoo.camera import Box
from indzoo.results.classified import Classified

_MATCHING_IOU = 0.3  # of boxes


class Truth:
    """What an image is known to show. A plain class, which the Trainer passes on untouched."""

    def __init__(self, label: str, marks: Sequence[tuple[str, Box, np.ndarray | None]] = ()) -> None:
        self.label = label
        self.marks = marks
        """Each marked defect's class, its box within the frame, and its mask within that box if it has one."""


class Judged(NamedTuple):
    name: str
    label: str
    is_good: bool
    score: float
    verdict: str
    reason: str | None


def auroc(good: np.ndarray, defective: np.ndarray) -> float:
    """The chance that a defective part scores above a good one."""
    ranked = np.sort(good)
    below = np.searchsorted(ranked, defective, "left") + np.searchsorted(ranked, defective, "right")
    return float(below.mean() / 2 / len(good))


def escapes_at(good: np.ndarray, defective: np.ndarray, false_rejects: float) -> float:
    """The share of defective parts that pass the lowest limit which stops at most this share of good ones."""
    limit = np.sort(good)[::-1][int(false_rejects * len(good))]
    return float(np.mean(defective <= limit))


def box_iou(a: Box, b: Box) -> float:
    shared = max(0, min(a[2], b[2]) - max(a[0], b[0])) * max(0, min(a[3], b[3]) - max(a[1], b[1]))
    return shared / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared)


def count_matches(found: Sequence[Box], marked: Sequence[Box]) -> int:
    """Pairs them one to one, the best overlap first."""
    pairs = sorted(((box_iou(a, b), i, j) for i, a in enumerate(found) for j, b in enumerate(marked)), reverse=True)
    taken: dict[int, int] = {}
    for overlap, i, j in pairs:
        if overlap >= _MATCHING_IOU and i not in taken and j not in taken.values():
            taken[i] = j
    return len(taken)


class VerdictScores:
    """Every rank scores every image, so nothing is gathered."""

    def __init__(self, normal_class: str) -> None:
        self.normal_class = normal_class
        self.judged: list[Judged] = []
        self.found: Counter[str] = Counter()
        self.marked: Counter[str] = Counter()
        self.matched: Counter[str] = Counter()
        self.overlaps: list[tuple[int, int]] = []
        """Of each outlined image: the pixels in both masks, and in either."""

    def update(self, result: Classified, truth: Truth) -> None:
        is_good = truth.label == self.normal_class
        name = str(result.source or f"image {len(self.judged)}")
        self.judged.append(Judged(name, truth.label, is_good, result.score, result.verdict, result.reason))
        if not (is_good or truth.marks):
            return  # nobody said where its defects are
        x, y = result.frame.origin
        for label in {region.label for region in result.regions} | {label for label, _, _ in truth.marks}:
            found = [region.box for region in result.regions if region.label == label]
            marked = [(b[0] + x, b[1] + y, b[2] + x, b[3] + y) for own, b, _ in truth.marks if own == label]
            self.found[label] += len(found)
            self.marked[label] += len(marked)
            self.matched[label] += count_matches(found, marked)
        if truth.marks and all(mask is not None for _, _, mask in truth.marks):
            true = np.zeros(result.frame.size, bool)
            for _, (x0, y0, x1, y1), mask in truth.marks:
                true[y0:y1, x0:x1] |= np.asarray(mask)
            self.overlaps.append((int((true & result.mask).sum()), int((true | result.mask).sum())))

    def scores(self, good: bool) -> np.ndarray:
        return np.array([own.score for own in self.judged if own.is_good == good])

    def figures(self) -> dict[str, float]:
        """Those that the images allow: there are no escapes without defects."""
        good, defective = ([own for own in self.judged if own.is_good == side] for side in (True, False))
        figures = {"review_share": np.mean([own.verdict == "review" for own in self.judged])}
        if defective:
            figures["escapes"] = np.mean([own.verdict == "ok" for own in defective])
        if good:
            figures["false_rejects"] = np.mean([own.verdict != "ok" for own in good])
        if good and defective:
            figures["auroc"] = np.float64(auroc(self.scores(True), self.scores(False)))
        by_class = {name: 2 * self.matched[name] / (count + self.found[name]) for name, count in (+self.marked).items()}
        if by_class:
            figures["region_f1"] = np.mean(list(by_class.values()))
        figures |= {f"region_f1/{name}": np.float64(by_class[name]) for name in sorted(by_class)}
        if self.overlaps:
            shared, joint = np.transpose(self.overlaps)
            figures["mask_iou"], figures["mask_iou_pooled"] = np.mean(shared / joint), shared.sum() / joint.sum()
        return {name: float(value) for name, value in figures.items()}

    def curve(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Rising pass limits, and the shares of escapes and of false rejects at each."""
        good, defective = np.sort(self.scores(True)), np.sort(self.scores(False))
        every = np.unique(np.concatenate([good, defective]))
        limits = np.concatenate([[max(0, every[0] - 0.01)], every[every < 1]])  # what scores 1 never passes
        escapes = np.searchsorted(defective, limits, "right") / len(defective)
        return limits, escapes, 1 - np.searchsorted(good, limits, "right") / len(good)

    def wrong(self) -> list[Judged]:
        """Escapes first, then false rejects; the worst of each first."""
        wrong = [own for own in self.judged if own.is_good != (own.verdict == "ok")]
        return sorted(wrong, key=lambda own: (own.is_good, -own.score if own.is_good else own.score))
