"""A cord layer's measurements along a tyre."""

from dataclasses import dataclass, replace

import numpy as np

FIGURES = ("pitch", "angle", "width", "edge_wander", "centre_wander")


@dataclass(eq=False, repr=False)
class LayerGeometry:
    """The arrays have one value for each place `along` the tyre.

    Places count from the corner of the part that was inspected, as seen with the tyre running down.
    """

    along: np.ndarray
    left: np.ndarray
    right: np.ndarray
    pitches: np.ndarray
    angles: np.ndarray
    cut_off: bool
    """The layer runs out of the picture, so its width and edges are those of the part in view."""

    @property
    def pitch(self) -> float:
        """The distance from one cord to the next, square to the cords."""
        return float(np.median(self.pitches))

    @property
    def angle(self) -> float:
        """The degrees from the running direction: 0 to 90 for either belt, and near 90 for the carcass."""
        return float(np.median(self.angles))

    @property
    def width(self) -> float:
        return _usual(self.right - self.left)

    @property
    def centre(self) -> np.ndarray:
        return (self.left + self.right) / 2

    @property
    def edge_wander(self) -> float:
        """How far either edge moves sideways along the tyre, from one extreme to the other."""
        return max(_wander(self.left), _wander(self.right))

    @property
    def centre_wander(self) -> float:
        return _wander(self.centre)

    def scaled(self, factor: float) -> LayerGeometry:
        """Returns the geometry with each length multiplied by `factor`."""
        lengths = {name: getattr(self, name) * factor for name in ("along", "left", "right", "pitches")}
        return replace(self, **lengths)

    def figures(self) -> dict[str, float]:
        return {name: getattr(self, name) for name in FIGURES}

    def __repr__(self) -> str:
        return f"LayerGeometry({', '.join(f'{name}={value:.4g}' for name, value in self.figures().items())})"


def belt_steps(rising: LayerGeometry, falling: LayerGeometry) -> dict[str, float]:
    """Returns how far one belt reaches past the other, on each side."""
    return {
        "step_left": abs(_usual(rising.left - falling.left)),
        "step_right": abs(_usual(rising.right - falling.right)),
    }


def _usual(values: np.ndarray) -> float:
    return float(np.nanmedian(values)) if np.isfinite(values).any() else np.nan


def _wander(places: np.ndarray) -> float:
    """Returns the places' range after a median of three, so that a single cord's end is no wander."""
    places = places[np.isfinite(places)]
    if len(places) < 3:
        return 0.0 if len(places) else np.nan
    return float(np.ptp(np.median([places[:-2], places[1:-1], places[2:]], axis=0)))
