"""SheetDefectNet's result, and the rules that turn the network's figures into a verdict."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import cv2
import numpy as np

from indzoo.camera import Box, Frame
from indzoo.results.base import Result

Verdict = Literal["ok", "defect", "review"]
Explainer = Callable[[Frame, list["Region"]], np.ndarray]
_COLOURS = {"defect": (255, 40, 40), "review": (255, 190, 0)}


@dataclass
class Region:
    """What the network makes of one part of a frame."""

    box: Box
    """(x0, y0, x1, y1) in the whole image."""
    label: str
    """The nearest class. It means little when `unfamiliar`."""
    confidence: float
    probabilities: dict[str, float]
    strangeness: float
    """Distance from the training images; above 1 is unfamiliar."""
    verdict: Verdict
    plain: bool
    """Featureless sheet, for a model that was taught no class of good sheet."""
    clutter: bool
    """More like a picture of something else than like any sheet."""

    @property
    def unfamiliar(self) -> bool:
        return self.strangeness > 1


@dataclass(eq=False, repr=False)
class Classified(Result):
    """A frame's class. A large frame is seen in windows, and takes the class of the one that matters most."""

    label: str
    confidence: float
    """The calibrated probability of `label`. It falls towards chance for an unfamiliar image."""
    probabilities: dict[str, float]
    strangeness: float
    """Distance from the training images; above 1 is unfamiliar."""
    verdict: Verdict
    regions: list[Region]
    """Where there is a defect or something to review, defects first."""
    explain: Explainer
    explained: list[Region]

    @property
    def unfamiliar(self) -> bool:
        return self.strangeness > 1

    @cached_property
    def heatmap(self) -> np.ndarray:
        """HxW float32 in [0, 1]: where the evidence for the class lies. Computed on first use."""
        return self.explain(self.frame, self.explained)

    def figures(self) -> dict[str, Any]:
        boxes = (f"{r.label if r.verdict == 'defect' else 'review'} {r.box}" for r in self.regions)
        return {
            "verdict": self.verdict,
            "label": self.label,
            "confidence": self.confidence,
            "unfamiliar": self.unfamiliar,
            "strangeness": self.strangeness,
            "regions": "; ".join(boxes),
            **{f"p_{name}": probability for name, probability in self.probabilities.items()},
        }

    def overlay(self) -> np.ndarray:
        picture = self.frame.display()
        heat = cv2.applyColorMap((self.heatmap * 255).astype(np.uint8), cv2.COLORMAP_AUTUMN)[..., ::-1]
        picture = cv2.blendLinear(picture, heat, 1 - 0.6 * self.heatmap, 0.6 * self.heatmap)
        for region in self.regions:
            first, last = np.reshape(region.box, (2, 2)) - self.frame.origin
            cv2.rectangle(picture, first, last - 1, _COLOURS[region.verdict], 1 + max(self.frame.size) // 800)
        return picture

    def pictures(self) -> dict[str, np.ndarray]:
        return {"evidence": self.overlay()}

    def panels(self) -> dict[str, np.ndarray]:
        finding = "unfamiliar" if self.unfamiliar else f"{self.label}, {self.confidence:.0%}"
        return {"input": self.frame.display(), f"{self.verdict}: {finding}": self.overlay()}


def judge(
    box: Box,
    probabilities: dict[str, float],
    normal: str | None,
    threshold: float,
    strangeness: float,
    plain: bool,
    clutter: bool,
) -> Region:
    """One window's verdict."""
    label = max(probabilities, key=probabilities.__getitem__)
    sure = strangeness <= 1 and probabilities[label] >= threshold
    verdict: Verdict = "review" if not sure else "ok" if label == normal else "defect"
    return Region(box, label, probabilities[label], probabilities, strangeness, verdict, plain, clutter)


def conclude(
    frame: Frame, windows: list[Region], overview: Region, normal: str | None, explain: Explainer
) -> Classified:
    """A defect in any window decides; then anything to review; or else the frame is ok.

    `overview` is the frame seen whole. It is too coarse for small defects, but hints whether this is sheet at all.
    """
    # Among many windows of good sheet, a few lie just past the limit by chance.
    leeway = 1 + 0.015 * math.log(len(windows))
    windows = [w for w in windows if not (w.label == normal and 1 < w.strangeness < leeway)] or windows
    defects = sorted((w for w in windows if w.verdict == "defect"), key=lambda w: w.strangeness)
    doubts = sorted((w for w in windows if w.verdict == "review" and not w.plain), key=lambda w: -w.strangeness)
    # Windows that cut through a defect are often in doubt, and add nothing to it.
    strays = [doubt for doubt in doubts if not any(_overlap(doubt.box, defect.box) for defect in defects)]
    strange, strange_strays = (sum(w.unfamiliar for w in some) / len(windows) for some in (doubts, strays))

    most_strange, most_strays = (0.1, 0.015) if overview.clutter else (0.4, 0.05)
    widespread = len(doubts) > max(9, 0.2 * len(windows))  # one small defect touches at most nine windows

    # Among many windows on something foreign, a few look like a defect by chance.
    if widespread or strange > most_strange or strange_strays > most_strays:
        chief, regions = doubts[0], _merged(doubts) + [replace(r, verdict="review") for r in _merged(defects)]
    else:
        chief = (defects or doubts or [min(windows, key=lambda w: w.confidence)])[0]
        regions = _merged(defects) + _merged(strays)
    figures = chief.label, chief.confidence, chief.probabilities, chief.strangeness, chief.verdict
    return Classified(frame, *figures, regions, explain, explained=defects if chief.verdict == "defect" else [chief])


def _merged(windows: list[Region]) -> list[Region]:
    """Joins overlapping windows into one region each, which keeps the figures of its first window."""
    regions: list[Region] = []
    for window in windows:
        touching = [region for region in regions if _overlap(region.box, window.box)]
        if not touching:
            regions.append(replace(window))
            continue
        x0, y0, x1, y1 = zip(window.box, *(region.box for region in touching), strict=True)
        touching[0].box = (min(x0), min(y0), max(x1), max(y1))
        regions = [region for region in regions if not any(region is other for other in touching[1:])]
    return regions


def _overlap(a: Box, b: Box) -> bool:
    return a[0] < b[2] and b[0] < a[2] and a[1] < b[3] and b[1] < a[3]
