"""BeltCycleGAN's result."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from indzoo.defects import LAYERS, Defect
from indzoo.images import to_bytes, to_display
from indzoo.results.base import Result
from indzoo.results.drawing import draw_labelled_box
from indzoo.results.layer_geometry import FIGURES, LayerGeometry, belt_steps
from indzoo.results.view import Choices, Marking, Verdict, View

if TYPE_CHECKING:
    from indzoo.results.figure import NotebookFigure

MEASURES = (*(f"{layer}_{figure}" for layer in LAYERS for figure in FIGURES), "step_left", "step_right")

_COLOURS = dict(zip(LAYERS, [(255, 60, 60), (255, 80, 255), (70, 170, 255)], strict=True))
_DOUBT_COLOUR = (255, 190, 0)
_CROP_MARGIN = 48
_MOST_CROPS = 50
_LONG_ENOUGH_TO_PLOT = 1024


def measures_of(geometry: dict[str, LayerGeometry]) -> dict[str, float | None]:
    """Returns each of MEASURES, or None if its layer was not found, or it needs an edge that is out of the picture."""
    known: dict[str, float] = {}
    for layer, cords in geometry.items():
        figures = {"pitch": cords.pitch, "angle": cords.angle} if cords.cut_off else cords.figures()
        known |= {f"{layer}_{name}": value for name, value in figures.items()}
    belts = [geometry[layer] for layer in LAYERS[1:] if layer in geometry and not geometry[layer].cut_off]
    if len(belts) == 2:
        known |= belt_steps(*belts)
    return {name: None if math.isnan(known.get(name, math.nan)) else known[name] for name in MEASURES}


@dataclass(eq=False, repr=False)
class Separated(Result):
    """A tyre X-ray's verdict, defects, cord layers and their geometry. Sizes are in `unit`, and boxes in pixels."""

    layers: dict[str, np.ndarray]
    """Each layer that the model learnt, as HxW float32 in [0, 1] with dark cords. A refused scan has none."""
    defects: list[Defect] | None
    """The defects, the surest first. None if none were looked for, as by a model without a detector."""
    doubts: list[Defect]
    """Places to review: findings just under the limit, and cords that differ from the rest of their columns."""
    geometry: dict[str, LayerGeometry]
    """The measurements of each layer that was found."""
    verdict: Verdict
    reason: str | None
    """Why it is not ok."""
    unit: str

    def figures(self) -> dict[str, Any]:
        defects = self.defects or []
        return {
            "defects": None if self.defects is None else len(defects),
            "top_score": defects[0].score if defects else None,
            "boxes": "; ".join(f"{defect.layer} {defect.box} {defect.score:.2f}" for defect in defects),
            "verdict": self.verdict,
            "reason": self.reason,
            "unit": self.unit,
            **measures_of(self.geometry),
        }

    def sizes(self) -> dict[str, float | None]:
        """Returns each layer's usual sizes. The others are extremes along the tyre, which one stretch can tip."""
        measures = measures_of(self.geometry)
        return {name: value for name, value in measures.items() if name.endswith(("pitch", "angle", "width"))}

    def _numbered(self) -> list[tuple[int, Verdict, Defect]]:
        """Returns the defects and then the doubts, each with its number from 1 and its verdict."""
        defects = self.defects or []
        return [
            (number, "defect" if number <= len(defects) else "review", finding)
            for number, finding in enumerate(defects + self.doubts, 1)
        ]

    def findings(self) -> list[dict[str, Any]]:
        return [
            {"number": number, "verdict": verdict, "layer": finding.layer, "kind": finding.kind, "score": finding.score}
            | dict(zip(("x0", "y0", "x1", "y1"), finding.box, strict=True))
            | {"length": finding.length, "width": finding.width, "unit": self.unit}
            for number, verdict, finding in self._numbered()
        ]

    def view(self) -> View:
        markings = []
        for _, verdict, finding in self._numbered():
            size = f"{finding.length:.4g} x {finding.width:.3g} {self.unit}, score {finding.score:.2f}"
            markings.append(Marking(finding.layer, finding.box, verdict, size, kind=finding.kind))
        chief = next(iter((self.defects or []) + self.doubts), None)
        return View(
            self.verdict,
            label=chief.kind if chief else None,
            score=chief.score if chief else None,
            words=self.reason,
            facts={"unit": self.unit, **measures_of(self.geometry)},
            markings=markings,
            pictures={name: to_bytes(layer) for name, layer in self.layers.items()},
            choices=Choices(LAYERS, "box", false_alarm="false_alarm") if len(self.layers) > 1 else None,
        )

    def crop(self, defect: Defect) -> np.ndarray:
        """Returns the scan around a defect, and its layer below or beside it, in 8-bit RGB."""
        rows, columns = self.frame.part_of(defect.box)
        part = tuple(slice(max(0, span.start - _CROP_MARGIN), span.stop + _CROP_MARGIN) for span in (rows, columns))
        scan, layer = to_display(self.frame.pixels[part], self.frame.white), to_display(self.layers[defect.layer][part])
        return np.concatenate([scan, layer], axis=0 if scan.shape[1] > scan.shape[0] else 1)

    def overlay(self) -> np.ndarray:
        picture = self.frame.display()
        for number, verdict, finding in self._numbered():
            named = f"{finding.kind} in {finding.layer}" if finding.kind else finding.layer
            colour, label = (_COLOURS[finding.layer], named) if verdict == "defect" else (_DOUBT_COLOUR, "review")
            box = np.reshape(finding.box, (2, 2)) - self.frame.origin
            draw_labelled_box(picture, box.ravel(), f"{number} {label}", colour)
        return picture

    def pictures(self) -> dict[str, np.ndarray]:
        pictures = {"defects": self.overlay()} | {name: to_bytes(layer) for name, layer in self.layers.items()}
        if self.geometry and max(self.frame.size) >= _LONG_ENOUGH_TO_PLOT:
            pictures["geometry"] = self.plot_geometry().pixels()
        return pictures | {
            f"finding{number}": self.crop(finding) for number, _, finding in self._numbered()[:_MOST_CROPS]
        }

    def panels(self) -> dict[str, np.ndarray]:
        layers = {name: to_display(layer) for name, layer in self.layers.items()}
        return {f"scan: {self.verdict}": self.overlay()} | layers

    def plot_geometry(self) -> NotebookFigure:
        """Plots each layer's pitch, angle, width and centre along the tyre, as departures from their usual values."""
        from indzoo.results.figure import NotebookFigure

        figure = NotebookFigure(figsize=(10, 8))
        # Each tyre gets this plot, and Matplotlib is slow to find margins, lay out legends and make ticks.
        margins = {"left": 0.09, "right": 0.8, "top": 0.98, "bottom": 0.07, "hspace": 0.1}
        panels = figure.subplots(4, sharex=True, gridspec_kw=margins)
        for place, (layer, cords) in enumerate(self.geometry.items()):
            series = {
                "pitch": cords.pitches,
                "angle": cords.angles,
                "width": cords.right - cords.left,
                "centre": cords.centre,
            }
            for axes, (name, values) in zip(panels, series.items(), strict=True):
                usual, unit = np.nanmedian(values), "degrees" if name == "angle" else self.unit
                colour = np.divide(_COLOURS[layer], 300)  # a little darker, to be read on white
                axes.plot(cords.along, values - usual, color=colour, linewidth=1)
                axes.text(1.02, 0.85 - 0.18 * place, f"{layer}: {usual:.4g}", color=colour, transform=axes.transAxes)
                axes.set_ylabel(f"{name} - usual ({unit})")
        for axes in panels:
            axes.locator_params(nbins=4)
            axes.yaxis.set_label_coords(-0.085, 0.5)
            axes.xaxis.set_visible(axes is panels[-1])
            axes.set_title("", y=1)  # or it looks for room for one
        panels[-1].set_xlabel(f"along the tyre ({self.unit})")
        return figure
