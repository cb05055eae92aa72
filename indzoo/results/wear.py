"""ToolWear's result."""

from dataclasses import InitVar, dataclass
from functools import cached_property
from typing import Any

import cv2
import numpy as np

from indzoo.camera import JobOptions
from indzoo.errors import InputError
from indzoo.geometry import fill
from indzoo.results.base import Result
from indzoo.results.drawing import GREEN, ORANGE, draw_caption, draw_lines
from indzoo.results.life import ToolLife
from indzoo.results.view import Choices, Marking, Reading, View, verdict_of

_MAGENTA = (255, 60, 255)
_AT_BORDER = 1.0  # pixels


@dataclass(eq=False, repr=False)
class Wear(Result):
    """A wear land and its sizes, in `unit`. A new tool's are 0. With a `reason` they are None and the mask is empty."""

    outlines: list[np.ndarray]
    """The outline of each piece of the land: N x 2 sub-pixel (x, y) points of `mask`, which covers the roi."""
    reason: str | None
    """Why no figure is given."""
    confidence: float
    """How much of what might be wear is surely so, from 0 to 1. For a new tool, how little might be."""
    options: InitVar[JobOptions]
    most: InitVar[float] = 0.0
    mean: InitVar[float] = 0.0
    worn_length: InitVar[float] = 0.0
    gauge: np.ndarray | None = None
    """The two ends (x, y) of the line along which `vb_max` was measured, the first on the cutting edge."""

    def __post_init__(self, options: JobOptions, most: float, mean: float, worn_length: float) -> None:
        if options.perspective:
            raise InputError("ToolWear measures a flank that is seen square on. Give mm_per_pixel, not a rectangle.")
        self.mm_per_pixel, self.unit, self.tolerances = options.mm_per_pixel, options.unit, options.tolerances
        self.vb_max: float | None = None
        """The land's greatest width, square to the cutting edge."""
        self.vb_mean: float | None = None
        """The land's mean width along the worn parts of the edge."""
        self.length: float | None = None
        """The length of those parts."""
        self.area: float | None = None
        if self.reason is None:
            scale = options.mm_per_pixel or 1.0
            self.vb_max, self.vb_mean, self.length = most * scale, mean * scale, worn_length * scale
            self.area = sum(map(cv2.contourArea, self.outlines)) * scale**2

    @property
    def limit(self) -> float | None:
        """The limit on `vb_max`."""
        return self.tolerances["vb_max"].high if "vb_max" in self.tolerances else None

    @property
    def over_limit(self) -> bool | None:
        """Whether `vb_max` has reached the `wear_limit`. None without either."""
        return None if self.limit is None or self.vb_max is None else self.tolerances["vb_max"].is_over(self.vb_max)

    @property
    def cut_off(self) -> bool:
        """Whether the land runs out of the picture. The sizes are then those of the part in view."""
        return any(self._at_border(outline).any() for outline in self.outlines)

    def _at_border(self, points: np.ndarray) -> np.ndarray:
        last = np.subtract(self.frame.size[::-1], 1)
        return np.minimum(points, last - points).min(1) < _AT_BORDER

    @cached_property
    def mask(self) -> np.ndarray:
        """The wear land, as HxW bool."""
        mask = np.zeros(self.frame.size, bool)
        for outline in self.outlines:
            corner = np.floor(outline.min(0)).clip(0).astype(int)
            left, top = corner
            right, bottom = np.ceil(outline.max(0)).astype(int) + 1
            window = mask[top:bottom, left:right]
            window |= fill(outline - corner, window.shape)
        return mask

    def figures(self) -> dict[str, Any]:
        names = ("vb_max", "vb_mean", "length", "area", "unit", "over_limit", "cut_off", "confidence", "reason")
        return {name: getattr(self, name) for name in names} | {"pieces": len(self.outlines)}

    def readings(self) -> dict[str, Reading]:
        # Under a microscope nearly every land leaves the picture lengthwise. That takes nothing from its width.
        width_is_cut = self.gauge is not None and int(self._at_border(self.gauge).sum()) == 1
        return {
            "vb_max": Reading("VB max", self.vb_max, self.unit, self.tolerances.get("vb_max"), width_is_cut),
            "vb_mean": Reading("VB mean", self.vb_mean, self.unit, self.tolerances.get("vb_mean"), width_is_cut),
        }

    def view(self) -> View:
        readings = list(self.readings().values())
        return View(
            verdict_of(readings),
            score=1 - self.confidence,
            words=self.reason or self.caption(),
            facts={f"area ({self.unit}²)": self.area, "confidence": self.confidence},
            markings=[Marking.of_outline("wear", outline, self.frame.origin) for outline in self.outlines],
            readings=readings,
            choices=Choices(("wear",), "polygon", nothing="No wear"),
        )

    def new_summary(self) -> ToolLife:
        return ToolLife()

    def caption(self) -> str:
        if self.reason:
            return self.reason.split(", ")[0]
        if not self.outlines:
            return "no wear"
        return f"VB max {self.vb_max:.3g} {self.unit}, mean {self.vb_mean:.3g} {self.unit}"

    def overlay(self) -> np.ndarray:
        """Returns the input with the land outlined in green, and the line of its greatest width in magenta."""
        picture = self.frame.display()
        zoom = max(self.frame.size) / 1000
        thickness = max(1, round(zoom))
        draw_lines(picture, self.outlines, GREEN, thickness)
        if self.gauge is not None:
            draw_lines(picture, [self.gauge], _MAGENTA, thickness)
        colour = ORANGE if self.reason or self.over_limit else GREEN
        draw_caption(picture, self.caption(), colour, max(zoom, 0.5), thickness)
        return picture

    def pictures(self) -> dict[str, np.ndarray]:
        return {"wear": self.overlay(), "mask": self.mask.astype(np.uint8) * 255}

    def panels(self) -> dict[str, np.ndarray]:
        return {"input": self.frame.display(), self.caption(): self.overlay()}
