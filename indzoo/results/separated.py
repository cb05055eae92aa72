"""BeltCycleGAN's result."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from indzoo.defects import LAYERS, Defect
from indzoo.errors import counted
from indzoo.images import to_bytes, to_display
from indzoo.results.base import Result

_COLOURS = dict(zip(LAYERS, [(255, 60, 60), (60, 220, 60), (70, 170, 255)], strict=True))


@dataclass(eq=False, repr=False)
class Separated(Result):
    """A tyre X-ray's cord layers, and the defects in them."""

    layers: dict[str, np.ndarray]
    """HxW float32 in [0, 1], cords dark, for each layer that the model learnt."""
    defects: list[Defect] | None
    """The surest first. None from a model without a detector, which has not looked for any."""

    def figures(self) -> dict[str, Any]:
        if self.defects is None:
            return dict.fromkeys(["defects", "top_score", "boxes"])
        boxes = "; ".join(f"{defect.layer} {defect.box} {defect.score:.2f}" for defect in self.defects)
        return {
            "defects": len(self.defects),
            "top_score": self.defects[0].score if self.defects else None,
            "boxes": boxes,
        }

    def overlay(self) -> np.ndarray:
        picture = self.frame.display()
        for rank, defect in enumerate(self.defects or [], 1):
            first, last = np.reshape(defect.box, (2, 2)) - self.frame.origin
            cv2.rectangle(picture, first - 2, last + 1, _COLOURS[defect.layer], 2)
            corner = (int(first[0]), max(14, int(first[1]) - 7))
            cv2.putText(
                picture, f"{rank} {defect.layer}", corner, cv2.FONT_HERSHEY_SIMPLEX, 0.5, _COLOURS[defect.layer]
            )
        return picture

    def pictures(self) -> dict[str, np.ndarray]:
        return {"defects": self.overlay()} | {name: to_bytes(layer) for name, layer in self.layers.items()}

    def panels(self) -> dict[str, np.ndarray]:
        title = "scan" if self.defects is None else f"scan, {counted(len(self.defects), 'defect')}"
        return {title: self.overlay()} | {name: to_display(layer) for name, layer in self.layers.items()}
