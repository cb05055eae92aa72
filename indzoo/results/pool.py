"""PoolHED's result."""

import math
from dataclasses import InitVar, dataclass
from functools import cached_property
from typing import Any

import cv2
import numpy as np

from indzoo.camera import JobOptions, Slices
from indzoo.geometry import fill, measure_outline
from indzoo.results.base import Result
from indzoo.results.caption import draw_caption
from indzoo.results.view import Choices, Marking, Reading, View, verdict_of
from indzoo.results.weld import Weld

_OUTLINE, _CUT = (0, 255, 90), (255, 150, 0)
_CUTS_ACROSS = 0.5  # a border cuts a size off if at least this share of its own run lies across that size


@dataclass(eq=False, repr=False)
class Pool(Result):
    """A pool's outline and sizes, in `unit`. With no outline the sizes are None and the masks are empty."""

    confidence: float
    """How sure the model is of the outline, from 0 to 1."""
    pixel_contour: np.ndarray | None
    reason: str | None
    """Why no outline is given."""
    edge_map: np.ndarray
    window: Slices
    """The part of the frame that the network looked at last, and that `edge_map` is of."""
    options: InitVar[JobOptions]

    def __post_init__(self, options: JobOptions) -> None:
        self.found = self.pixel_contour is not None
        self.mm_per_pixel = options.mm_per_pixel
        self.unit = "mm" if options.mm_per_pixel or options.perspective else "px"
        self.width_limits, self.length_limits = options.width_limits, options.length_limits
        self.direction = options.direction
        """The direction in the picture that `length` lies along, in degrees: as given, or else the pool's long axis."""
        self.contour: np.ndarray | None = None
        """N x 2 sub-pixel (x, y) points of the closed outline; the last joins the first."""
        self.width: float | None = None
        self.length: float | None = None
        self.area: float | None = None
        self.centroid: tuple[float, float] | None = None
        self.cut_off: bool | None = None
        """Whether the pool runs out of the picture."""
        self.cut_sizes: tuple[str, ...] = ()
        """Which of "width", "length" and "area" are then only those of the part in view."""
        if self.pixel_contour is not None:
            self._measure(self.pixel_contour, options)

    def _measure(self, outline: np.ndarray, options: JobOptions) -> None:
        pixels, slant, along = outline + np.array(self.frame.origin, np.float32), options.perspective, self.direction
        self.contour = slant.on_plate(pixels) if slant else pixels * np.float32(options.mm_per_pixel or 1)
        if slant and along is not None:
            along = slant.direction_on_plate(along, pixels.mean(0))
        self.width, self.length, self.area, self.centroid, along = measure_outline(self.contour, along)
        if self.direction is None:
            self.direction = (slant.direction_in_picture(along, pixels.mean(0)) + 90) % 180 - 90 if slant else along

        lengthwise = np.array([math.cos(math.radians(along)), -math.sin(math.radians(along))])
        crosswise = np.array([-lengthwise[1], lengthwise[0]])
        cut = set()
        for on_border in self._on_borders(outline).T:
            if on_border.any():
                run = self.contour[on_border]
                across, lengthways = np.ptp(run @ crosswise), np.ptp(run @ lengthwise)
                least = _CUTS_ACROSS * math.hypot(across, lengthways)
                places = self.contour @ lengthwise
                if across >= least or on_border[places.argmin()] or on_border[places.argmax()]:
                    cut.add("length")
                if lengthways >= least:
                    cut.add("width")
        self.cut_off = bool(cut)
        self.cut_sizes = (*sorted(cut, reverse=True), "area") if cut else ()

    def _on_borders(self, outline: np.ndarray) -> np.ndarray:
        """N x 4: whether each point lies on the frame's left, top, right and bottom border."""
        return np.hstack([outline <= 0, outline >= np.subtract(self.frame.size[::-1], 1)])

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
        """HxW float32: the network's own thick edge map, and 0 away from the pool."""
        whole = np.zeros(self.frame.size, np.float32)
        size = whole[self.window].shape[::-1]
        whole[self.window] = cv2.resize(self.edge_map, size, interpolation=cv2.INTER_LINEAR).clip(0, 1)
        return whole

    def figures(self) -> dict[str, Any]:
        x, y = self.centroid or (None, None)
        names = ("found", "confidence", "width", "length", "area", "direction", "cut_off", "unit")
        return {name: getattr(self, name) for name in names} | {"centroid_x": x, "centroid_y": y, "reason": self.reason}

    def view(self) -> View:
        readings = [
            Reading("width", self.width, self.unit, self.width_limits, "width" in self.cut_sizes),
            Reading("length", self.length, self.unit, self.length_limits, "length" in self.cut_sizes),
        ]
        outlines = [] if self.pixel_contour is None else [self.pixel_contour]
        return View(
            verdict_of(readings),
            score=1 - self.confidence,
            words=self.caption() if self.found else self.reason,
            facts={f"area ({self.unit}²)": self.area, "confidence": self.confidence},
            markings=[Marking.of_outline("pool", outline, self.frame.origin) for outline in outlines],
            readings=readings,
            choices=Choices(("pool",), "polygon", nothing="No pool"),
        )

    def new_summary(self) -> Weld | None:
        return Weld() if self.time is not None or self.width_limits or self.length_limits else None

    def caption(self) -> str:
        if not self.found:
            return str(self.reason).split(".")[0]
        sizes = []
        for name in ("width", "length"):
            size = f"{getattr(self, name):.4g} {self.unit}"
            sizes.append(f"{name} > {size} (cut off)" if name in self.cut_sizes else f"{name} {size}")
        return ", ".join(sizes)

    def overlay(self) -> np.ndarray:
        """The outline is green, and orange where it is only the picture's edge."""
        picture = self.frame.display()
        zoom = max(self.frame.size) / 1000
        thickness = max(1, round(2 * zoom))
        if self.pixel_contour is not None:
            points = np.rint(self.pixel_contour * 16).astype(np.int32)
            cv2.polylines(picture, [points], True, _OUTLINE, thickness, cv2.LINE_AA, shift=4)
            for on_border in self._on_borders(self.pixel_contour).T:
                if on_border.any():
                    cv2.polylines(picture, [points[on_border]], False, _CUT, 4 * thickness, cv2.LINE_AA, shift=4)
        draw_caption(picture, self.caption(), _OUTLINE if self.found and not self.cut_off else _CUT, zoom, thickness)
        return picture

    def pictures(self) -> dict[str, np.ndarray]:
        return {"outline": self.overlay(), "mask": self.mask.astype(np.uint8) * 255}

    def panels(self) -> dict[str, np.ndarray]:
        return {"input": self.frame.display(), f"outline, confidence {self.confidence:.0%}": self.overlay()}
