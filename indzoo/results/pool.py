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
from indzoo.results.drawing import GREEN, ORANGE, draw_caption, draw_lines
from indzoo.results.view import Choices, Marking, Reading, View, verdict_of
from indzoo.results.weld import Weld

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
        self.unit = options.unit
        self.width_limits, self.length_limits = options.tolerances.get("width"), options.tolerances.get("length")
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
        pixels = outline + np.array(self.frame.origin, np.float32)
        perspective, along = options.perspective, self.direction
        if perspective is None:
            self.contour = pixels * np.float32(options.mm_per_pixel or 1)
        else:
            self.contour = perspective.on_plate(pixels)
            if along is not None:
                along = perspective.direction_on_plate(along, pixels.mean(0))
        self.width, self.length, self.area, self.centroid, along = measure_outline(self.contour, along)
        if self.direction is None:
            self.direction = along
            if perspective:
                self.direction = (perspective.direction_in_picture(along, pixels.mean(0)) + 90) % 180 - 90
        self.cut_sizes = _find_cut_sizes(self.contour, self._on_borders(outline), along)
        self.cut_off = bool(self.cut_sizes)

    def _on_borders(self, outline: np.ndarray) -> np.ndarray:
        """Returns as N x 4 whether each point lies on the frame's left, top, right and bottom border."""
        return np.hstack([outline <= 0, outline >= np.subtract(self.frame.size[::-1], 1)])

    @cached_property
    def mask(self) -> np.ndarray:
        """The pool, as HxW bool."""
        if self.pixel_contour is None:
            return np.zeros(self.frame.size, bool)
        return fill(self.pixel_contour, self.frame.size)

    @cached_property
    def edges(self) -> np.ndarray:
        """The mask's outermost pixels as HxW bool: a line one pixel wide."""
        core = cv2.erode(self.mask.view(np.uint8), cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3)))
        return self.mask & (core == 0)

    @cached_property
    def probability(self) -> np.ndarray:
        """The network's thick edge map as HxW float32, and 0 away from the pool."""
        whole = np.zeros(self.frame.size, np.float32)
        size = whole[self.window].shape[::-1]
        whole[self.window] = cv2.resize(self.edge_map, size, interpolation=cv2.INTER_LINEAR).clip(0, 1)
        return whole

    def figures(self) -> dict[str, Any]:
        x, y = self.centroid or (None, None)
        names = ("found", "confidence", "width", "length", "area", "direction", "cut_off", "unit")
        return {name: getattr(self, name) for name in names} | {"centroid_x": x, "centroid_y": y, "reason": self.reason}

    def readings(self) -> dict[str, Reading]:
        return {
            "width": Reading("width", self.width, self.unit, self.width_limits, "width" in self.cut_sizes),
            "length": Reading("length", self.length, self.unit, self.length_limits, "length" in self.cut_sizes),
            "area": Reading("area", self.area, f"{self.unit}²", cut_off="area" in self.cut_sizes),
        }

    def view(self) -> View:
        readings = self.readings()
        shown = [readings["width"], readings["length"]]
        outlines = [] if self.pixel_contour is None else [self.pixel_contour]
        return View(
            verdict_of(shown),
            score=1 - self.confidence,
            words=self.caption() if self.found else self.reason,
            facts={f"area ({self.unit}²)": self.area, "confidence": self.confidence},
            markings=[Marking.of_outline("pool", outline, self.frame.origin) for outline in outlines],
            readings=shown,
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
        """Returns the input with the outline in green, and in orange where it is only the picture's edge."""
        picture = self.frame.display()
        zoom = max(self.frame.size) / 1000
        thickness = max(1, round(2 * zoom))
        outline = self.pixel_contour
        if outline is not None:
            draw_lines(picture, [outline], GREEN, thickness)
            cuts = [outline[on_border] for on_border in self._on_borders(outline).T if on_border.any()]
            draw_lines(picture, cuts, ORANGE, 4 * thickness, closed=False)
        draw_caption(picture, self.caption(), GREEN if self.found and not self.cut_off else ORANGE, zoom, thickness)
        return picture

    def pictures(self) -> dict[str, np.ndarray]:
        return {"outline": self.overlay(), "mask": self.mask.astype(np.uint8) * 255}

    def panels(self) -> dict[str, np.ndarray]:
        return {"input": self.frame.display(), f"outline, confidence {self.confidence:.0%}": self.overlay()}


def _find_cut_sizes(contour: np.ndarray, on_borders: np.ndarray, direction: float) -> tuple[str, ...]:
    """Returns the sizes that the picture's borders cut off. The length lies along `direction`, in degrees."""
    lengthwise = np.array([math.cos(math.radians(direction)), -math.sin(math.radians(direction))])
    along, across = contour @ lengthwise, contour @ np.array([-lengthwise[1], lengthwise[0]])
    cut = set()
    for on_border in on_borders.T:
        if not on_border.any():
            continue
        run_along, run_across = np.ptp(along[on_border]), np.ptp(across[on_border])
        least = _CUTS_ACROSS * math.hypot(run_along, run_across)
        if run_across >= least or on_border[along.argmin()] or on_border[along.argmax()]:
            cut |= {"length", "area"}
        if run_along >= least:
            cut |= {"width", "area"}
    return tuple(name for name in ("width", "length", "area") if name in cut)
