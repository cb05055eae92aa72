"""How far a copy of a model, such as one in 8 bits, strays from the original on the same images."""

from dataclasses import dataclass, field

import cv2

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
    """Each change that would matter, in words."""
    largest: dict[str, float] = field(default_factory=dict)
    """Each kind of change, with the largest of it."""

    def add(self, original: Result, copy: Result) -> None:
        """Compares two results of one image. Their sizes must be in pixels."""
        self.images += 1
        before, after = original.view(), copy.view()
        changes = _verdict_changes(before, after) + _defect_changes(before, after)
        changes += self._size_changes(original.sizes(), copy.sizes()) + self._picture_changes(before, after)
        if before.score is not None and after.score is not None:
            self._note("a score", abs(after.score - before.score))
        name = str(original.source or "an image") + ("" if original.time is None else f" at {original.time:.2f} s")
        if changes:
            self.moved.append(f"{name}: {changes[0]}")

    def _size_changes(self, before: dict[str, float | None], after: dict[str, float | None]) -> list[str]:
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

    def _picture_changes(self, before: View, after: View) -> list[str]:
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
        lines += [f"The largest change of {kind}: {change:.3f}" for kind, change in self.largest.items()]
        return "\n".join(lines)


def _verdict_changes(before: View, after: View) -> list[str]:
    if before.verdict != after.verdict:
        return [f"the verdict goes from {before.verdict or 'measured'} to {after.verdict or 'measured'}"]
    if before.verdict != "review" and before.label != after.label:
        return [f"the class goes from {before.label} to {after.label}"]
    return []


def _defect_changes(before: View, after: View) -> list[str]:
    """Lists the defects that are lost, new or resized. One may become a place to review, as that is looked at too."""
    changes = []
    for view, other, what in ((before, after, "lost"), (after, before, "new")):
        for defect in view.markings:
            if defect.verdict == "defect" and not any(_is_same(defect, marking) for marking in other.markings):
                changes.append(f"the {defect.label} at {defect.box} is {what}, or has another size")
    return changes


def _is_same(defect: Marking, other: Marking) -> bool:
    if not boxes_overlap(defect.box, other.box):
        return False
    if other.verdict != "defect":
        return True
    shorter, longer = sorted(max(x1 - x0, y1 - y0) for x0, y0, x1, y1 in (defect.box, other.box))
    return defect.label == other.label and longer <= _BOX_FACTOR * shorter
