"""ToolSR's result."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from indzoo.images import swap_red_and_blue, to_display
from indzoo.images.pixels import to_shown
from indzoo.results.base import Result
from indzoo.results.view import View


@dataclass(eq=False, repr=False)
class Sharpened(Result):
    """An enlarged image."""

    image: np.ndarray
    """The image at `scale` times the input's size, with its dtype, range and channels."""
    scale: int
    mm_per_pixel: float | None
    """The pixel size of `image`, when that of the input was given."""

    def figures(self) -> dict[str, Any]:
        height, width = self.image.shape[:2]
        return {"width": width, "height": height, "scale": self.scale, "mm_per_pixel": self.mm_per_pixel}

    def pictures(self) -> dict[str, np.ndarray]:
        return {f"x{self.scale}": self._rgb()}

    def panels(self) -> dict[str, np.ndarray]:
        return {"input": self.frame.display(), f"sharpened x{self.scale}": to_display(self._rgb(), self.frame.white)}

    def view(self) -> View:
        height, width = self.image.shape[:2]
        sharpened = {f"sharpened x{self.scale}": to_shown(self._rgb(), self.frame.white)}
        return View(words=f"{width} x {height} px", facts={"mm per pixel": self.mm_per_pixel}, pictures=sharpened)

    def _rgb(self) -> np.ndarray:
        return swap_red_and_blue(self.image) if self.frame.was_bgr else self.image
