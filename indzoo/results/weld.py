"""A whole weld in a few figures: each size's mean and spread, and when it was outside its limits."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from indzoo.camera.limits import Limits, as_tolerance, check_limits
from indzoo.errors import InputError
from indzoo.results.base import Result
from indzoo.results.series import Series

if TYPE_CHECKING:
    from indzoo.results.figure import NotebookFigure


class Weld:
    """The summary of one weld's results, which are read one at a time and not kept.

    Limits are (lowest, highest) in the results' unit; either may be None. By default they are those given to `stream`.
    """

    def __init__(
        self, pools: Iterable[Result] = (), width_limits: Limits | None = None, length_limits: Limits | None = None
    ) -> None:
        self.width = Series(None if width_limits is None else check_limits("width_limits", width_limits))
        self.length = Series(None if length_limits is None else check_limits("length_limits", length_limits))
        self.area = Series()
        self.frames = 0
        self.unit, self.time_unit = "px", "s"
        self._sizes = {"width": self.width, "length": self.length, "area": self.area}
        self._latest_index = 0
        for pool in pools:
            self.add(pool)

    def add(self, pool: Result) -> None:
        """Takes in the next frame's result."""
        readings = pool.readings()
        if not self.frames:
            self.unit, self.time_unit = readings["width"].unit, "frame" if pool.time is None else "s"
            for name, series in self._sizes.items():
                series.limits = series.limits or readings[name].limits
        if readings["width"].unit != self.unit or pool.index < self._latest_index:
            raise InputError(f"{pool.source or 'This frame'} starts another weld. Give each weld a summary of its own.")
        self._latest_index = pool.index
        when = pool.index if pool.time is None else pool.time
        for name, series in self._sizes.items():
            series.add(when, readings[name].value, readings[name].cut_off)
        self.frames += 1

    def table(self) -> list[dict[str, Any]]:
        """Returns for each size a row for the whole weld, and then one for each of its spans."""
        start, end = f"start_{self.time_unit}", f"end_{self.time_unit}"
        rows: list[dict[str, Any]] = []
        for name, series in self._sizes.items():
            low, high = as_tolerance(series.limits)
            figures = {
                "mean": series.mean,
                "spread": series.spread,
                "minimum": series.minimum,
                "maximum": series.maximum,
                "low_limit": low,
                "high_limit": high,
                "unit": self._unit_of(name),
            }
            rows.append({"size": name, "state": "measured", start: None, end: None, "frames": series.frames} | figures)
            for span in series.spans:
                row = {"size": name, "state": span.state, start: span.start, end: span.end, "frames": span.frames}
                rows.append(row | dict.fromkeys(figures))
        return rows

    def plot(self) -> NotebookFigure:
        """Plots each size over time, with its limits. Spans outside them are red, and those not measured grey."""
        from indzoo.results.figure import NotebookFigure, plot_series

        figure = NotebookFigure(figsize=(10, 7), layout="constrained")
        panels = figure.subplots(len(self._sizes), sharex=True)
        for axes, (name, series) in zip(panels, self._sizes.items(), strict=True):
            plot_series(axes, series, linewidth=1)
            axes.set_title(self._describe(name), loc="left", fontsize="medium")
            axes.set_ylabel(f"{name} ({self._unit_of(name)})")
        panels[-1].set_xlabel("time (s)" if self.time_unit == "s" else "frame")
        return figure

    def _unit_of(self, name: str) -> str:
        return f"{self.unit}²" if name == "area" else self.unit

    def _describe(self, name: str) -> str:
        series = self._sizes[name]
        if not series.frames:
            return f"{name}: cut off or not found in all {self.frames} frames"
        text = f"{name}: {series.mean:.5g} ± {series.spread:.3g} {self._unit_of(name)}"
        text += f" in {series.frames} of {self.frames} frames"
        outside = sum(span.frames for span in series.spans if span.state != "not measured")
        return f"{text}, {outside} outside the limits" if series.limits else text

    def __repr__(self) -> str:
        return "\n".join(map(self._describe, self._sizes))
