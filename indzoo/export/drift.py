"""How far a copy of a model, such as one in 8 bits, strays from the original on the same images."""

from dataclasses import dataclass, field

import cv2
import numpy as np

from indzoo.defects import boxes_overlap
from indzoo.errors import counted
from indzoo.results.base import Result
from indzoo.results.view import Marking, View

# A size has moved if it is off by more than this share, and by more than this many pixels or degrees.
_SIZE_SHARE, _SIZE_STEP = 0.02, 1.0
_BOX_FACTOR = 2  # the same for the length of a defect's box, whose faint ends come and go
_GREY_LEVELS = 1.5  # the root-mean-square change, of 255, of a picture that is itself the result
_MOST_LISTED = 10


@dataclass
class Drift:
    images: int = 0
    moved: list[str] = field(default_factory=list)
    """In words, each change that would matter."""
    largest: dict[str, float] = field(default_factory=dict)
    """Each kind of change, with the largest of it."""

    def add(self, original: Result, copy: Result) -> None:
        """Sizes must be in pixels."""
        self.images += 1
        before, after = original.view(), copy.view()
        changes = _verdicts(before, after) + _defects(before, after)
        changes += self._sizes(original.sizes(), copy.sizes()) + self._pictures(before, after)
        if before.score is not None and after.score is not None:
            self._note("a score", abs(after.score - before.score))
        name = str(original.source or "an image") + ("" if original.time is None else f" at {original.time:.2f} s")
        self.moved += [f"{name}: {change}" for change in changes[:1]]

    def _sizes(self, before: dict[str, float | None], after: dict[str, float | None]) -> list[str]:
        changes = []
        for name, old in before.items():
            new = after[name]
            if old is not None and new is not None:
                self._note("a size, in pixels or degrees", abs(new - old))
                if abs(new - old) > max(_SIZE_STEP, _SIZE_SHARE * abs(old)):
                    changes.append(f"{name} goes from {old:.1f} to {new:.1f}")
            elif old != new:
                changes.append(f"{name} is measured by only one of them")
        return changes

    def _pictures(self, before: View, after: View) -> list[str]:
        if before.verdict is not None:  # they then only explain it
            return []
        changes = []
        for name, old in before.pictures.items():
            levels = cv2.norm(old, after.pictures[name]) / old.size**0.5
            self._note("a picture, in grey levels of 255", levels)
            if levels > _GREY_LEVELS:
                changes.append(f"the picture {name} changes by {levels:.1f} grey levels")
        return changes

    def _note(self, kind: str, change: float) -> None:
        self.largest[kind] = max(change, self.largest.get(kind, 0.0))

    def __str__(self) -> str:
        lines = [f"Results move too far on {len(self.moved) or 'none'} of {counted(self.images, 'image')}."]
        lines += [f"  {change}" for change in self.moved[:_MOST_LISTED]]
        return "\n".join(lines + [f"The largest change of {kind}: {own:.3f}" for kind, own in self.largest.items()])


def _verdicts(before: View, after: View) -> list[str]:
    if before.verdict != after.verdict:
        return [f"the verdict goes from {before.verdict or 'measured'} to {after.verdict or 'measured'}"]
    if before.verdict != "review" and before.label != after.label:
        return [f"the class goes from {before.label} to {after.label}"]
    return []


def _defects(before: View, after: View) -> list[str]:
    """A defect may pass for a place to review, as that is looked at too. It may not be lost, made up or resized."""
    return [
        f"the {own.label} at {own.box} is {what}, or has another size"
        for one, other, what in ((before, after, "lost"), (after, before, "new"))
        for own in one.markings
        if own.verdict == "defect" and not any(_is_same(own, theirs) for theirs in other.markings)
    ]


def _is_same(defect: Marking, other: Marking) -> bool:
    if other.verdict != "defect":
        return boxes_overlap(defect.box, other.box)
    shorter, longer = sorted(max(np.subtract(own.box[2:], own.box[:2])) for own in (defect, other))
    return (
        defect.label == other.label and boxes_overlap(defect.box, other.box) and bool(longer <= _BOX_FACTOR * shorter)
    )
