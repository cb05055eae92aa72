"""Holding one result against what its image is known to show."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from indzoo.defects import boxes_overlap
from indzoo.geometry import mask_iou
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
        truths = (self.label, self.is_good, self.mask, self.picture)
        return bool(self.markings) or any(truth is not None for truth in truths)


@dataclass(frozen=True)
class Check:
    """How one result compares with the truth."""

    fault: str | None = None
    """One of FAULTS, if the result is wrong."""
    said: str | None = None
    """The result's column in the confusion matrix."""
    merit: tuple[str, float] | None = None
    """A figure by its name; higher is better."""


def class_said(
    label: str | None,
    passes: bool,
    classes: Sequence[str],
    good: str | None,
    true_label: str | None = None,
    marked: Collection[str] = (),
) -> str:
    """Returns a result's column in the confusion matrix.

    A good part counts as recognised only if it passes. To name any of the `marked` defects is to give the `true_label`.
    """
    if label is None or label not in classes or (label == good and not passes):
        return NO_CLASS
    return true_label if true_label and label in marked else label


def verdict_fault(is_good: bool | None, passes: bool) -> str | None:
    """Returns ESCAPE or FALSE_REJECT if the verdict on a part is known to be wrong."""
    if is_good is None or is_good == passes:
        return None
    return ESCAPE if passes else FALSE_REJECT


def check(result: Any, view: View, expected: Expected) -> Check:
    """Compares a result with the kind of truth that its job has: a class, a mask, a picture or marked places."""
    if expected.label is not None:
        return _check_class(view, expected)
    if expected.mask is not None:
        iou = mask_iou(result.mask, expected.mask)
        return Check(WRONG_OUTLINE if iou < _RIGHT_IOU else None, merit=("IoU", iou))
    if expected.picture is not None:
        *_, made = view.pictures.values()
        grey = np.ascontiguousarray(np.atleast_3d(made)[..., 0])
        return Check(merit=("PSNR", cv2.PSNR(grey, expected.picture)))
    return _check_places(view, expected)


def _check_class(view: View, expected: Expected) -> Check:
    assert view.choices
    good, passes = view.choices.good, view.verdict == "ok"
    classes = [*view.choices.names, str(good)]
    marked = [marking.label for marking in expected.markings]
    said = class_said(view.label, passes, classes, good, expected.label, marked)
    if fault := verdict_fault(expected.is_good, passes):
        return Check(fault, said)
    # To stop a defect that it was never shown is all that a line can do.
    can_name = expected.label in classes or expected.is_good is None
    return Check(WRONG_CLASS if can_name and said != expected.label else None, said)


def _check_places(view: View, expected: Expected) -> Check:
    def is_found(true: Marking) -> bool:
        return any(boxes_overlap(true.box, marking.box) for marking in view.markings)

    if not all(is_found(true) for true in expected.markings if true.verdict != "ok"):
        return Check(ESCAPE)
    repeated = any(is_found(true) for true in expected.markings if true.verdict == "ok")
    return Check(FALSE_REJECT if repeated or (expected.is_good and view.markings) else None)
