"""Wear over a tool's life, and where it crosses a limit."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from indzoo.camera.limits import as_tolerance, check_wear_limit
from indzoo.errors import InputError
from indzoo.results.base import Result
from indzoo.results.series import Series

if TYPE_CHECKING:
    from indzoo.results.figure import NotebookFigure


class WearPoint(NamedTuple):
    """One picture of a tool's life."""

    number: int
    """Its place in the series, from 0."""
    source: Path | None
    vb_max: float
    vb_mean: float | None


class ToolLife:
    """One tool's results in order. They are read one at a time, and not kept.

    `limit` is on `vb_max`, in the results' unit. By default it is the limit that they were measured with.
    """

    def __init__(self, results: Iterable[Result] = (), limit: float | None = None) -> None:
        self.vb_max = Series(None if limit is None else check_wear_limit(limit))
        self.vb_mean = Series()
        self.unit = "px"
        self.first_over: WearPoint | None = None
        """The first picture whose `vb_max` reaches the limit."""
        self.crossing: float | None = None
        """Where the curve meets the limit: 11.5 is halfway from picture 11 to picture 12. None if it never does."""
        self._last_measured: WearPoint | None = None
        for result in results:
            self.add(result)

    @property
    def limit(self) -> float | None:
        return as_tolerance(self.vb_max.limits).high

    def add(self, result: Result) -> None:
        """Takes in the next picture's result."""
        readings, number = result.readings(), self.vb_max.count
        most, mean = readings["vb_max"], readings["vb_mean"]
        if number == 0:
            self.unit = most.unit
            self.vb_max.limits, self.vb_mean.limits = self.vb_max.limits or most.limits, mean.limits
        if most.unit != self.unit:
            raise InputError(f"{result.source or 'This picture'} is in {most.unit}, and those before in {self.unit}.")
        self.vb_max.add(number, most.value)
        self.vb_mean.add(number, mean.value)
        if most.value is None:
            return
        before, point = self._last_measured, WearPoint(number, result.source, most.value, mean.value)
        if self.first_over is None and as_tolerance(self.vb_max.limits).is_over(most.value):
            self.first_over, self.crossing = point, float(number)
            if before:
                self.crossing = float(np.interp(self.limit or 0, [before.vb_max, most.value], [before.number, number]))
        self._last_measured = point

    def table(self) -> list[dict[str, Any]]:
        """Returns one row. The curve itself is in the results' table."""
        last, over = self._last_measured, self.first_over
        row = {
            "pictures": self.vb_max.count,
            "measured": self.vb_max.frames,
            "unit": self.unit,
            "last_vb_max": last.vb_max if last else None,
            "highest_vb_max": self.vb_max.maximum,
            "limit": self.limit,
            "crossing": self.crossing,
            "first_over_limit": str(over.source) if over and over.source else None,
        }
        return [row]

    def plot(self) -> NotebookFigure:
        """Plots `vb_max` and `vb_mean` by picture. Pictures over the limit are red, and those with no figure grey."""
        from indzoo.results.figure import NotebookFigure, plot_series

        figure = NotebookFigure(figsize=(9, 4.5), layout="constrained")
        axes = figure.subplots()
        plot_series(axes, self.vb_max, marker=".", label="VB max")
        plot_series(axes, self.vb_mean, marker=".", label="VB mean")
        if self.crossing is not None:
            axes.axvline(self.crossing, color="tab:red", linestyle=":", linewidth=1)
        axes.set(xlabel="picture", ylabel=f"flank wear ({self.unit})", ylim=(0, None))
        axes.set_title(repr(self), loc="left", fontsize="medium")
        axes.legend()
        return figure

    def __repr__(self) -> str:
        text = f"Measured in {self.vb_max.frames} of {self.vb_max.count} pictures"
        if not self.vb_max.frames:
            return text
        if self.crossing is not None:
            return f"{text}. VB max reaches {self.limit:g} {self.unit} at picture {self.crossing:.1f}"
        text += f". VB max is at most {self.vb_max.maximum:.4g} {self.unit}"
        return f"{text}, under the limit of {self.limit:g}" if self.limit else text
