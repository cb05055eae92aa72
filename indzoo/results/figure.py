"""Matplotlib figures, made without pyplot so that they need no display and are freed like any object."""

import io
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, get_font_names

from indzoo.io.files import named_output, replacing
from indzoo.results.series import Series

_CHINESE_FONTS = ("Microsoft YaHei", "PingFang SC", "Noto Sans CJK SC", "Noto Sans CJK JP")
_SHADES = {"too small": "tab:red", "too large": "tab:red", "not measured": "0.6"}


def _literal_text_style() -> dict[str, Any]:
    """Returns the style for a user's text: never a formula, and with the system's Chinese font in reserve."""
    installed = sorted(set(_CHINESE_FONTS) & set(get_font_names()))
    return {"parse_math": False, "fontfamily": [*rcParams["font.family"], *installed]}


def font_for_any_name() -> str:
    """Returns the file of the system's Chinese font, which has Latin letters too, or else of Matplotlib's font."""
    return findfont(FontProperties(family=_literal_text_style()["fontfamily"][-1:]))


class NotebookFigure(Figure):
    """A figure that shows itself in a notebook even when pyplot was never imported."""

    def _repr_png_(self) -> bytes:
        png = io.BytesIO()
        self.savefig(png, format="png")
        return png.getvalue()

    def pixels(self) -> np.ndarray:
        """Renders it in 8-bit RGB."""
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
        axes.set_title(title, **_literal_text_style())
        axes.set_axis_off()
    return figure


def save_figure(figure: Figure, path: Path) -> None:
    with named_output(path) as target, replacing(target) as partial:
        figure.savefig(partial)


def plot_series(axes: Axes, series: Series, **style: Any) -> None:
    """Plots a size with its limits. Spans outside them are red, and those that were not measured grey."""
    times = np.array([point.when for point in series.points], float)
    values = np.array([(point.low, point.high) for point in series.points], float)  # None leaves a hole in the line
    axes.plot(times.repeat(2), values.ravel(), **style)
    for limit in series.limits or ():
        if limit is not None:
            axes.axhline(limit, color="tab:red", linestyle="--", linewidth=1)
    frame_time = np.ptp(times) / (series.count - 1) if series.count > 1 else 0
    for state, shade in _SHADES.items():
        spans = [span for span in series.spans if span.state == state]
        bars = [(span.start - frame_time / 2, span.end - span.start + frame_time) for span in spans]
        axes.broken_barh(bars, (0, 1), color=shade, alpha=0.25, linewidth=0, transform=axes.get_xaxis_transform())
    axes.grid(alpha=0.3)


def confusion_figure(matrix: np.ndarray, classes: list[str]) -> NotebookFigure:
    """Plots the counts, with truth by rows, shaded by their share of the row."""
    side = 3.5 + 0.5 * len(classes)
    figure = NotebookFigure(figsize=(side, side), layout="constrained")
    axes = figure.subplots()
    shares = matrix / matrix.sum(1, keepdims=True).clip(1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    axes.set_xticks(range(len(classes)), classes, rotation=45, ha="right", **_literal_text_style())
    axes.set_yticks(range(len(classes)), classes, **_literal_text_style())
    axes.set(xlabel="predicted", ylabel="true")
    for (row, column), count in np.ndenumerate(matrix):
        if count:
            colour = "white" if shares[row, column] > 0.5 else "black"
            axes.text(column, row, str(count), ha="center", va="center", color=colour)
    return figure


def limits_figure(limits: np.ndarray, escapes: np.ndarray, rejects: np.ndarray, in_use: float | None) -> NotebookFigure:
    """Plots escapes against false rejects, and both against the pass limit, and marks the limit `in_use`."""
    figure = NotebookFigure(figsize=(10, 4), layout="constrained")
    trade, by_limit = figure.subplots(1, 2)
    trade.plot(100 * rejects, 100 * escapes)
    trade.set(xlabel="good parts not passed (%)", ylabel="escapes (%)")
    by_limit.step(limits, 100 * escapes, where="post", label="escapes")
    by_limit.step(limits, 100 * rejects, where="post", label="good parts not passed")
    by_limit.set(xlabel="pass limit", ylabel="%")
    if in_use is not None:
        place = max(0, int(np.searchsorted(limits, in_use, "right")) - 1)
        trade.plot(100 * rejects[place], 100 * escapes[place], "ko")
        by_limit.axvline(in_use, color="black", linestyle=":", label=f"in use: {in_use:.3f}")
    by_limit.legend()
    for axes in (trade, by_limit):
        axes.grid(alpha=0.3)
    return figure
