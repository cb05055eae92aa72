"""What a result says of itself for the report page, which knows no model. Places are in the whole image's pixels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import cv2
import numpy as np

from indzoo.camera import Box
from indzoo.camera.limits import Limits, SizeState, as_tolerance

Verdict = Literal["ok", "defect", "review"]

# Pixels. An outline keeps only the corners that it needs to stay this close, which keeps a long page small.
_OUTLINE_TOLERANCE, _MASK_TOLERANCE = 0.3, 1.0
_FEW_CORNERS = 12


@dataclass(frozen=True)
class Marking:
    """One thing that is drawn over the picture."""

    label: str
    box: Box
    verdict: Verdict | None = None
    words: str = ""
    """A few words on it, such as its size."""
    outlines: Sequence[np.ndarray] = ()
    """Closed lines of N x 2 points (x, y), counted from a pixel's corner as labels are."""
    kind: str | None = None
    """What it is, where the `label` says only where it lies: a gap, in the carcass."""

    @classmethod
    def of_outline(cls, label: str, outline: np.ndarray, origin: tuple[int, int]) -> Marking:
        """Marks an outline whose points count from a pixel's centre, in a picture that starts at `origin`."""
        points = _simplify(outline, _OUTLINE_TOLERANCE) + origin + 0.5
        (x0, y0), (x1, y1) = np.floor(points.min(0)), np.ceil(points.max(0))
        return cls(label, (int(x0), int(y0), int(x1), int(y1)), outlines=[points])

    @classmethod
    def of_mask(
        cls, label: str, mask: np.ndarray, origin: Sequence[int], verdict: Verdict | None = None, words: str = ""
    ) -> Marking:
        """Marks an HxW bool mask, whose first pixel lies at `origin`."""
        marked = np.ascontiguousarray(mask).view(np.uint8)
        x, y, width, height = cv2.boundingRect(marked)
        left, top = x + origin[0], y + origin[1]
        # A contour runs through its pixels' centres. Of their corners it runs round them, and so has an inside.
        corners = cv2.dilate(np.pad(marked, (0, 1)), np.ones((2, 2), np.uint8))
        contours, _ = cv2.findContours(corners, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        outlines = [_simplify(contour[:, 0], _MASK_TOLERANCE) + np.array(origin[:2]) for contour in contours]
        return cls(label, (left, top, left + width, top + height), verdict, words, outlines)


def _simplify(outline: np.ndarray, tolerance: float) -> np.ndarray:
    if len(outline) <= _FEW_CORNERS:
        return outline
    corners = cv2.approxPolyDP(outline.astype(np.float32), tolerance, True)[:, 0].astype(outline.dtype)
    return corners if len(corners) >= 3 else outline  # a sliver must keep its inside


@dataclass(frozen=True)
class Reading:
    """A size that is followed over a video or a folder, as a curve."""

    name: str
    value: float | None
    unit: str
    limits: Limits | None = None
    cut_off: bool = False
    """The true value is larger, as the thing runs out of the picture."""

    @property
    def state(self) -> SizeState | None:
        """Why it is not known to be within its limits: "too small", "too large" or "not measured"."""
        return as_tolerance(self.limits).judge(self.value, self.cut_off)

    @property
    def broken_limit(self) -> float | None:
        low, high = as_tolerance(self.limits)
        return {"too small": low, "too large": high}.get(str(self.state))

    @property
    def excess(self) -> float:
        """How far outside its limits it is, from 0 to 1."""
        limit = self.broken_limit
        return 0 if limit is None or self.value is None else abs(self.value - limit) / (abs(self.value) + abs(limit))

    def in_words(self) -> str | None:
        if self.value is None:
            return None
        words = f"{self.value:.4g} {self.unit}"
        if self.cut_off:
            words = f"over {words}"
        return words if self.broken_limit is None else f"{words}: {self.state} (limit {self.broken_limit:g})"


def verdict_of(readings: Sequence[Reading]) -> Verdict | None:
    """Judges sizes by their limits. Without any, a size that could be measured is neither ok nor a defect."""
    limited = [reading for reading in readings if reading.limits]
    states = {reading.state for reading in limited or readings}
    if states & {"too small", "too large"}:
        return "defect"
    if "not measured" in states:
        return "review"
    return "ok" if limited else None


@dataclass(frozen=True)
class Choices:
    """What an inspector may say of an image, in the names that its model learns from."""

    names: tuple[str, ...]
    """The classes of what can be found."""
    shape: Literal["box", "polygon"] | None
    """What is drawn round it, if the model learns from places."""
    good: str | None = None
    """The class of an image with nothing wrong, if whole images have classes."""
    false_alarm: str | None = None
    """The name that a wrong finding is saved under. Without one, it is left out."""
    nothing: str = "Good"
    """The words on the button that says that there is nothing to find."""


@dataclass(frozen=True)
class View:
    """All that the page shows of one result."""

    verdict: Verdict | None = None
    label: str | None = None
    score: float | None = None
    """A score from 0 to 1. Among images of one verdict, the highest comes first."""
    words: str | None = None
    """The result in a line."""
    facts: Mapping[str, str | float | None] = field(default_factory=dict)
    markings: Sequence[Marking] = ()
    pictures: Mapping[str, np.ndarray] = field(default_factory=dict)
    """Pictures in 8-bit grey or RGB, by title. Each covers the input, at any scale, and is shown in step with it."""
    readings: Sequence[Reading] = ()
    choices: Choices | None = None
    """What an inspector may say of it; None if there is nothing to correct."""
