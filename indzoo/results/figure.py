"""Matplotlib figures, made without pyplot so that they need no display and are freed like any object."""

import io
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import rcParams
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import get_font_names

from indzoo.io.files import named_output, replacing

_CHINESE_FONTS = ("Microsoft YaHei", "PingFang SC", "Noto Sans CJK SC", "Noto Sans CJK JP")


def _as_written() -> dict[str, Any]:
    """How to draw a user's text: never as a formula, and with the system's font for what Matplotlib's own lacks."""
    installed = sorted(set(_CHINESE_FONTS) & set(get_font_names()))
    return {"parse_math": False, "fontfamily": [*rcParams["font.family"], *installed]}


class NotebookFigure(Figure):
    """Shows itself in a notebook even when pyplot was never imported."""

    def _repr_png_(self) -> bytes:
        png = io.BytesIO()
        self.savefig(png, format="png")
        return png.getvalue()

    def pixels(self) -> np.ndarray:
        """In 8-bit RGB."""
        canvas = FigureCanvasAgg(self)
        canvas.draw()
        return np.asarray(canvas.buffer_rgba())[..., :3].copy()


def side_by_side(panels: dict[str, np.ndarray]) -> NotebookFigure:
    height, width = next(iter(panels.values())).shape[:2]
    aspect = float(np.clip(height / width, 0.2, 3))
    rows, columns = (len(panels), 1) if aspect < 0.45 else (1, len(panels))
    inches = min(10.0, 14 / columns, 6 / aspect)
    figure = NotebookFigure(figsize=(inches * columns, (inches * aspect + 0.4) * rows), layout="constrained")
    for axes, (title, picture) in zip(figure.subplots(rows, columns, squeeze=False).flat, panels.items(), strict=True):
        axes.imshow(picture)
        axes.set_title(title, **_as_written())
        axes.set_axis_off()
    return figure


def save_figure(figure: Figure, path: Path) -> None:
    with named_output(path) as target, replacing(target) as partial:
        figure.savefig(partial)


def confusion_figure(matrix: np.ndarray, classes: list[str]) -> NotebookFigure:
    """Counts, with truth by rows, shaded by their share of the row."""
    side = 3.5 + 0.5 * len(classes)
    figure = NotebookFigure(figsize=(side, side), layout="constrained")
    axes = figure.subplots()
    shares = matrix / matrix.sum(1, keepdims=True).clip(1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    axes.set_xticks(range(len(classes)), classes, rotation=45, ha="right", **_as_written())
    axes.set_yticks(range(len(classes)), classes, **_as_written())
    axes.set(xlabel="predicted", ylabel="true")
    for (row, column), count in np.ndenumerate(matrix):
        if count:
            colour = "white" if shares[row, column] > 0.5 else "black"
            axes.text(column, row, str(count), ha="center", va="center", color=colour)
    return figure
