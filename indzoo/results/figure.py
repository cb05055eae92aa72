"""Matplotlib figures, made without pyplot so that they need no display and are freed like any object."""

import io
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from indzoo.files import replacing


class NotebookFigure(Figure):
    """Shows itself in a notebook even when pyplot was never imported."""

    def _repr_png_(self) -> bytes:
        png = io.BytesIO()
        self.savefig(png, format="png")
        return png.getvalue()


def side_by_side(panels: dict[str, np.ndarray]) -> NotebookFigure:
    height, width = next(iter(panels.values())).shape[:2]
    aspect = float(np.clip(height / width, 0.2, 3))
    rows, columns = (len(panels), 1) if aspect < 0.45 else (1, len(panels))
    inches = min(10.0, 14 / columns, 6 / aspect)
    figure = NotebookFigure(figsize=(inches * columns, (inches * aspect + 0.4) * rows), layout="constrained")
    for axes, (title, picture) in zip(figure.subplots(rows, columns, squeeze=False).flat, panels.items(), strict=True):
        axes.imshow(picture)
        axes.set_title(title, parse_math=False)
        axes.set_axis_off()
    return figure


def save_figure(figure: Figure, path: Path) -> None:
    with replacing(path) as partial:
        figure.savefig(partial)
