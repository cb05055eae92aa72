"""SheetDefectNet's result."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import cv2
import numpy as np

from indzoo.camera import Box
from indzoo.results.base import Result

Verdict = Literal["ok", "defect", "review"]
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
    evidence: dict[Box, np.ndarray]
    """The network's coarse maps of the windows that decided, from which `heatmap` is made."""

    @property
    def unfamiliar(self) -> bool:
        return self.strangeness > 1

    @cached_property
    def heatmap(self) -> np.ndarray:
        """HxW float32 in [0, 1]: where the evidence for the class lies. Computed on first use."""
        heat = np.zeros(self.frame.size, np.float32)
        for box, coarse in self.evidence.items():
            window = heat[self.frame.part_of(box)]
            np.maximum(window, cv2.resize(coarse, window.shape[::-1]), out=window)
        return heat / max(float(heat.max()), 1e-12)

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
