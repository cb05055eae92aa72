"""Matplotlib figures, made without pyplot so that they need no display and are freed like any object."""

import io
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import rcParams
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, get_font_names

from indzoo.io.files import named_output, replacing

_CHINESE_FONTS = ("Microsoft YaHei", "PingFang SC", "Noto Sans CJK SC", "Noto Sans CJK JP")


def _as_written() -> dict[str, Any]:
    """How to draw a user's text: never as a formula, and with the system's font for what Matplotlib's own lacks."""
    installed = sorted(set(_CHINESE_FONTS) & set(get_font_names()))
    return {"parse_math": False, "fontfamily": [*rcParams["font.family"], *installed]}


def font_for_any_name() -> str:
    """The file of the system's font for Chinese, which has Latin letters too; or else of Matplotlib's own."""
    return findfont(FontProperties(family=_as_written()["fontfamily"][-1:]))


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


def limits_figure(limits: np.ndarray, escapes: np.ndarray, rejects: np.ndarray, own: float | None) -> NotebookFigure:
    """Escapes against false rejects, and both against the pass limit. `own` is the limit in use."""
    figure = NotebookFigure(figsize=(10, 4), layout="constrained")
    trade, by_limit = figure.subplots(1, 2)
    trade.plot(100 * rejects, 100 * escapes)
    trade.set(xlabel="good parts not passed (%)", ylabel="escapes (%)")
    by_limit.step(limits, 100 * escapes, where="post", label="escapes")
    by_limit.step(limits, 100 * rejects, where="post", label="good parts not passed")
    by_limit.set(xlabel="pass limit", ylabel="%")
    if own is not None:
        place = max(0, int(np.searchsorted(limits, own, "right")) - 1)
        trade.plot(100 * rejects[place], 100 * escapes[place], "ko")
        by_limit.axvline(own, color="black", linestyle=":", label=f"in use: {own:.3f}")
    by_limit.legend()
    for axes in (trade, by_limit):
        axes.grid(alpha=0.3)
    return figure
