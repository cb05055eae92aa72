"""Holding one result against what its image is known to show."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from indzoo.defects import boxes_overlap
from indzoo.results.view import Marking, View

NO_CLASS = "(review)"
ESCAPE, FALSE_REJECT, WRONG_CLASS, WRONG_OUTLINE = "escape", "false reject", "wrong class", "wrong outline"
FAULTS = (ESCAPE, FALSE_REJECT, WRONG_CLASS, WRONG_OUTLINE)  # the gravest first

_RIGHT_IOU = 0.7  # an outline that overlaps the true one less is wrong


@dataclass(frozen=True)
class Expected:
    """What a DataModule knows of an image. It gives those that its job has."""

    label: str | None = None
    is_good: bool | None = None
    """Whether it should pass, if the model passes parts."""
    markings: Sequence[Marking] = ()
    """True defects; with the verdict "ok", known false alarms."""
    mask: np.ndarray | None = None
    """What the result's `mask` should be."""
    picture: np.ndarray | None = None
    """What the view's last picture should be, in 8-bit grey."""

    @property
    def is_known(self) -> bool:
        return bool(self.markings) or any(
            own is not None for own in (self.label, self.is_good, self.mask, self.picture)
        )


@dataclass(frozen=True)
class Check:
    fault: str | None = None
    """One of FAULTS, if the result is wrong."""
    said: str | None = None
    """Its column in the confusion matrix."""
    merit: tuple[str, float] | None = None
    """A figure by its name; higher is better."""


def class_said(label: str | None, passes: bool, classes: Sequence[str], good: str | None) -> str:
    """A good part counts as recognised only if it passes."""
    return NO_CLASS if label is None or label not in classes or (label == good and not passes) else label


def check(result: Any, view: View, expected: Expected) -> Check:
    if expected.label is not None:
        return _of_class(view, expected)
    if expected.mask is not None:
        either = np.count_nonzero(result.mask | expected.mask)
        iou = np.count_nonzero(result.mask & expected.mask) / either if either else 1.0
        return Check(WRONG_OUTLINE if iou < _RIGHT_IOU else None, merit=("IoU", iou))
    if expected.picture is not None:
        made = np.atleast_3d([*view.pictures.values()][-1])[..., 0]
        return Check(merit=("PSNR", cv2.PSNR(np.ascontiguousarray(made), expected.picture)))
    return _of_places(view, expected)


def _of_class(view: View, expected: Expected) -> Check:
    assert view.choices
    good, passes = view.choices.good, view.verdict == "ok"
    classes = [*view.choices.names, str(good)]
    said = class_said(view.label, passes, classes, good)
    if any(marking.label == said for marking in expected.markings):  # of several defects, any is the right name
        said = str(expected.label)
    if expected.is_good is not None and expected.is_good != passes:
        return Check(ESCAPE if passes else FALSE_REJECT, said)
    # To stop a defect that it was never shown is all that a line can do.
    can_name = expected.label in classes or expected.is_good is None
    return Check(WRONG_CLASS if can_name and said != expected.label else None, said)


def _of_places(view: View, expected: Expected) -> Check:
    def is_found(true: Marking) -> bool:
        return any(boxes_overlap(true.box, marking.box) for marking in view.markings)

    if not all(is_found(true) for true in expected.markings if true.verdict != "ok"):
        return Check(ESCAPE)
    repeated = any(is_found(true) for true in expected.markings if true.verdict == "ok")
    return Check(FALSE_REJECT if repeated or (expected.is_good and view.markings) else None)
