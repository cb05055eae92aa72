"""PoolHED's result."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import cv2
import numpy as np

from indzoo.geometry import fill, measure
from indzoo.results.base import Result


@dataclass(eq=False, repr=False)
class Pool(Result):
    """A pool's outline and sizes, in `unit`. With no pool in view the sizes are None and the masks are empty."""

    confidence: float
    """How sure the model is that there is a pool."""
    pixel_contour: np.ndarray | None
    edge_map: np.ndarray
    mm_per_pixel: float | None
    direction: float | None
    """The direction that `length` lies along, in degrees: as given, or else the pool's long axis."""

    tracked: ClassVar = {"width": "width ({unit})", "length": "length ({unit})", "area": "area ({unit}²)"}

    def __post_init__(self) -> None:
        self.found = self.pixel_contour is not None
        self.unit = "mm" if self.mm_per_pixel else "px"
        self.contour: np.ndarray | None = None
        """N x 2 sub-pixel (x, y) points of the closed outline; the last joins the first."""
        self.width: float | None = None
        self.length: float | None = None
        self.area: float | None = None
        self.centroid: tuple[float, float] | None = None
        self.cut_off: bool | None = None
        """Whether the pool runs out of the picture, so that the sizes are those of the part in view."""
        if self.pixel_contour is not None:
            self.contour = (self.pixel_contour + np.array(self.frame.origin, np.float32)) * np.float32(
                self.mm_per_pixel or 1
            )
            self.width, self.length, self.area, self.centroid, self.direction = measure(self.contour, self.direction)
            last = np.subtract(self.frame.size[::-1], 1)
            self.cut_off = bool((self.pixel_contour <= 0).any() or (self.pixel_contour >= last).any())

    @cached_property
    def mask(self) -> np.ndarray:
        """HxW bool: the pool."""
        return (
            np.zeros(self.frame.size, bool) if self.pixel_contour is None else fill(self.pixel_contour, self.frame.size)
        )

    @cached_property
    def edges(self) -> np.ndarray:
        """HxW bool: the mask's outermost pixels, a line one pixel wide."""
        core = cv2.erode(self.mask.view(np.uint8), cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3)))
        return self.mask & (core == 0)

    @cached_property
    def probability(self) -> np.ndarray:
        """HxW float32: the network's own thick edge map."""
        return cv2.resize(self.edge_map, self.frame.size[::-1], interpolation=cv2.INTER_LINEAR).clip(0, 1)

    def figures(self) -> dict[str, Any]:
        x, y = self.centroid or (None, None)
        names = ("found", "confidence", "width", "length", "area", "direction", "cut_off", "unit")
        return {name: getattr(self, name) for name in names} | {"centroid_x": x, "centroid_y": y}

    def overlay(self) -> np.ndarray:
        picture = self.frame.display()
        zoom = max(self.frame.size) / 1000
        caption = "no pool"
        if self.pixel_contour is not None:
            points = np.rint(self.pixel_contour * 16).astype(np.int32)
            cv2.polylines(picture, [points], True, (0, 255, 90), max(1, round(2 * zoom)), cv2.LINE_AA, shift=4)
            caption = f"width {self.width:.4g} {self.unit}, length {self.length:.4g} {self.unit}"
        corner = (round(15 * zoom), round(40 * zoom))
        cv2.putText(picture, caption, corner, cv2.FONT_HERSHEY_SIMPLEX, zoom, (0, 255, 90), max(1, round(2 * zoom)))
        return picture

    def pictures(self) -> dict[str, np.ndarray]:
        return {"outline": self.overlay(), "mask": self.mask.astype(np.uint8) * 255}

    def panels(self) -> dict[str, np.ndarray]:
        return {"input": self.frame.display(), f"outline, confidence {self.confidence:.0%}": self.overlay()}
