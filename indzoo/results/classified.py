"""SheetDefectNet's result."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import cv2
import numpy as np

from indzoo.camera import Box, Frame
from indzoo.good_class import GOOD_NAMES
from indzoo.results.base import Result
from indzoo.results.drawing import Colour, draw_legend
from indzoo.results.view import Choices, Marking, Verdict, View

UNFAMILIAR = "unfamiliar"
STRANGE = 2.0  # the strangeness of what is unfamiliar beyond any measure

_OK, _REVIEW = (40, 200, 80), (255, 190, 0)
_CLASS_COLOURS = [(255, 40, 40), (0, 170, 255), (255, 60, 255), (0, 255, 230), (150, 100, 255), (255, 150, 170)]
_MARKED_HEAT = 0.5  # a classifier's mask is where its heat map is above this


@dataclass
class Region:
    """One defect. From a model that learnt cropped defects, it is the windows that hold one, and has no sizes."""

    box: Box
    """(x0, y0, x1, y1) in the whole image."""
    label: str
    """Its class, or "unfamiliar". A window always has the nearest class, which means little when `unfamiliar`."""
    confidence: float
    probabilities: dict[str, float]
    strangeness: float
    """How unlike the known classes it is; above 1 is unfamiliar."""
    verdict: Verdict
    plain: bool = False
    """Featureless sheet, for a model that was taught no class of good sheet."""
    clutter: bool = False
    """More like a picture of something else than like any sheet."""
    score: float = 1.0
    """From 0 to 1; higher is more suspect."""
    area: float | None = None
    length: float | None = None
    """The longer side of the smallest rectangle round it, at any angle."""
    width: float | None = None
    """The diameter of the largest circle inside it."""
    mask: np.ndarray | None = field(default=None, repr=False, compare=False)
    """Bool, of the size of `box`."""

    @property
    def unfamiliar(self) -> bool:
        return self.strangeness > 1


@dataclass(eq=False, repr=False)
class Classified(Result):
    """A frame's verdict and its defects. It takes the class of the one that matters most."""

    label: str
    confidence: float
    """The probability of `label`. It falls towards chance for an unfamiliar image."""
    probabilities: dict[str, float]
    strangeness: float
    """How unlike the training images it is; above 1 is unfamiliar."""
    verdict: Verdict
    regions: list[Region]
    """Where there is a defect or something to review, defects first."""
    evidence: dict[Box, np.ndarray]
    """The network's coarse maps of the parts that decided, from which `heatmap` is made."""
    score: float = 1.0
    """From 0 to 1; higher is more suspect. A line's pass limit is set on it."""
    reason: str | None = None
    """Why it is not ok."""
    unit: str = "px"
    """Of the regions' sizes: "mm" given `mm_per_pixel`."""
    normal_class: str | None = None
    """The model's class of good parts."""
    outlines_defects: bool = False
    """Whether the model learnt a line, and not cropped defects."""

    @property
    def unfamiliar(self) -> bool:
        return self.strangeness > 1

    @cached_property
    def heatmap(self) -> np.ndarray:
        """HxW float32 in [0, 1]: where the evidence for a defect lies. Computed on first use."""
        heat = np.zeros(self.frame.size, np.float32)
        for box, coarse in self.evidence.items():
            window = heat[self.frame.part_of(box)]
            np.maximum(window, cv2.resize(coarse, window.shape[::-1]), out=window)
        return heat / max(float(heat.max()), 1e-12)

    @cached_property
    def mask(self) -> np.ndarray:
        """HxW bool: the pixels of all regions."""
        mask = np.zeros(self.frame.size, bool)
        for region in self.regions:
            part = self.frame.part_of(region.box)
            mask[part] |= self.heatmap[part] > _MARKED_HEAT if region.mask is None else region.mask
        return mask

    def figures(self) -> dict[str, Any]:
        return {
            "verdict": self.verdict,
            "label": self.label,
            "confidence": self.confidence,
            "unfamiliar": self.unfamiliar,
            "strangeness": self.strangeness,
            "regions": "; ".join(map(self._in_words, self.regions)),
            **{f"p_{name}": probability for name, probability in self.probabilities.items()},
            "score": self.score,
            "reason": self.reason,
        }

    def findings(self) -> list[dict[str, Any]]:
        return [
            {"number": number, "verdict": region.verdict, "label": region.label, "score": region.score}
            | dict(zip(("x0", "y0", "x1", "y1"), region.box, strict=True))
            | {"area": region.area, "length": region.length, "width": region.width, "unit": self.unit}
            for number, region in enumerate(self.regions, 1)
        ]

    def view(self) -> View:
        defects = tuple(name for name in self.probabilities if name != self.normal_class)
        facts = {"score": self.score, "confidence": self.confidence, "strangeness": self.strangeness}
        return View(
            self.verdict,
            self.label,
            self.score,
            self.reason,
            facts,
            markings=[self._marking(region) for region in self.regions],
            pictures={"evidence": self._heated} if self.regions and not self.outlines_defects else {},
            choices=Choices(defects, "box" if self.outlines_defects else None, self.normal_class or GOOD_NAMES[0]),
        )

    def _marking(self, region: Region) -> Marking:
        if region.mask is None:
            return Marking(region.label, region.box, region.verdict, f"confidence {region.confidence:.0%}")
        words = f"{region.length:.4g} x {region.width:.3g} {self.unit}, score {region.score:.2f}"
        return Marking.of_mask(region.label, region.mask, region.box, region.verdict, words)

    def _in_words(self, region: Region) -> str:
        words = f"{region.label if region.verdict == 'defect' else 'review'} {region.box}"
        if region.area is None:
            return words
        return f"{words} {region.length:.4g} x {region.width:.4g} {self.unit}, {region.area:.6g} {self.unit}2"

    def _key(self, region: Region) -> tuple[str, Colour]:
        """Returns the region's entry in the legend."""
        if region.verdict != "defect":
            return UNFAMILIAR if region.unfamiliar else "to review", _REVIEW
        return region.label, _CLASS_COLOURS[list(self.probabilities).index(region.label) % len(_CLASS_COLOURS)]

    @cached_property
    def _heated(self) -> np.ndarray:
        green = cv2.convertScaleAbs(self.heatmap, alpha=255)
        heat = cv2.merge([np.full_like(green, 255), green, np.zeros_like(green)])  # from red to yellow
        return cv2.blendLinear(self.frame.display(), heat, 1 - 0.6 * self.heatmap, 0.6 * self.heatmap)

    def overlay(self) -> np.ndarray:
        is_heated = any(region.mask is None for region in self.regions)
        picture = self._heated.copy() if is_heated else self.frame.display()
        pen = 1 + max(self.frame.size) // 800
        for region in self.regions:
            first, last = np.reshape(region.box, (2, 2)) - self.frame.origin
            colour = self._key(region)[1]
            if region.mask is not None:
                window = picture[self.frame.part_of(region.box)]
                window[region.mask] = 0.6 * window[region.mask] + 0.4 * np.array(colour)
                first, last = first - 2 * pen, last + 2 * pen  # clear of a small defect, which it would hide
            cv2.rectangle(picture, first, last - 1, colour, pen)
        entries = dict(map(self._key, self.regions))
        if not entries:
            entries = {"ok": _OK} if self.verdict == "ok" else {str(self.reason): _REVIEW}
        draw_legend(picture, entries, self.mask)
        return picture

    def pictures(self) -> dict[str, np.ndarray]:
        return {"evidence": self.overlay()}

    def panels(self) -> dict[str, np.ndarray]:
        finding = UNFAMILIAR if self.unfamiliar else f"{self.label}, {self.confidence:.0%}"
        return {"input": self.frame.display(), f"{self.verdict}: {finding}": self.overlay()}


def not_inspected(frame: Frame, reason: str, classes: Sequence[str], normal_class: str | None) -> Classified:
    """Returns the result for a frame of which nothing can be said, and which so never passes."""
    chance = 1 / len(classes)
    return Classified(
        frame=frame,
        label=UNFAMILIAR,
        confidence=chance,
        probabilities=dict.fromkeys(classes, chance),
        strangeness=STRANGE,
        verdict="review",
        regions=[],
        evidence={},
        reason=reason,
        normal_class=normal_class,
    )
