"""A whole weld in a few figures: each size's mean and spread, and when it was outside its limits."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from indzoo.camera import Limits, check_limits
from indzoo.errors import InputError

if TYPE_CHECKING:
    from indzoo.results.figure import NotebookFigure
    from indzoo.results.pool import Pool

_SIZES = ("width", "length", "area")
_PLOTTED_FRAMES = 4000  # of a longer weld, evenly spaced frames are plotted
_SHADES = {"too small": "tab:red", "too large": "tab:red", "not measured": "0.6"}


@dataclass
class Span:
    """From the first to the last of a run of frames: in seconds, or in frame numbers if the frames have no times."""

    start: float
    end: float
    state: str
    """"too small", "too large" or "not measured"."""
    frames: int = 1


@dataclass
class Size:
    """One size over a weld. A frame with no outline, or where the picture's edge cuts this size, is not measured."""

    limits: Limits | None = None
    frames: int = 0
    """How many frames the figures are of. With none, they are None."""
    mean: float | None = None
    minimum: float | None = None
    maximum: float | None = None
    spans: list[Span] = field(default_factory=list)
    """When it was not known to be within its limits."""
    _squares: float = field(default=0.0, repr=False)
    _last_state: str | None = field(default=None, repr=False)

    @property
    def spread(self) -> float | None:
        """The standard deviation."""
        return math.sqrt(self._squares / self.frames) if self.frames else None

    def add(self, when: float, value: float | None, cut_off: bool) -> None:
        state = self.state(value, cut_off)
        if state and state == self._last_state:
            self.spans[-1].end = when
            self.spans[-1].frames += 1
        elif state:
            self.spans.append(Span(when, when, state))
        self._last_state = state
        if value is None or cut_off:
            return
        before = value if self.mean is None else self.mean
        self.frames += 1
        self.mean = before + (value - before) / self.frames
        self._squares += (value - before) * (value - self.mean)  # Welford's method
        self.minimum = value if self.minimum is None else min(self.minimum, value)
        self.maximum = value if self.maximum is None else max(self.maximum, value)

    def state(self, value: float | None, cut_off: bool) -> str | None:
        low, high = self.limits or (None, None)
        if value is not None and high is not None and value > high:  # the part in view is enough to tell
            return "too large"
        if value is None or cut_off:
            return "not measured"
        return "too small" if low is not None and value < low else None


class Weld:
    """The summary of one weld's results, which are read one at a time and not kept.

    Limits are (lowest, highest) in the results' unit; either may be None. By default they are those given to `stream`.
    """

    def __init__(
        self, pools: Iterable[Pool] = (), width_limits: Limits | None = None, length_limits: Limits | None = None
    ) -> None:
        self.width = Size(check_limits("width_limits", width_limits))
        self.length = Size(check_limits("length_limits", length_limits))
        self.area = Size()
        self.frames = 0
        self.unit, self.time_unit = "px", "s"
        self._latest = 0
        self._plotted: list[tuple[float | None, ...]] = []
        self._spacing = 1
        for pool in pools:
            self.add(pool)

    def add(self, pool: Pool) -> None:
        """Takes in the next frame's result."""
        when = pool.index if pool.time is None else pool.time
        if not self.frames:
            self.unit, self.time_unit = pool.unit, "frame" if pool.time is None else "s"
            self.width.limits = self.width.limits or pool.width_limits
            self.length.limits = self.length.limits or pool.length_limits
        if pool.unit != self.unit or pool.index < self._latest:
            raise InputError(f"{pool.source or 'This frame'} starts another weld. Give each weld a summary of its own.")
        self._latest = pool.index
        for name in _SIZES:
            getattr(self, name).add(when, getattr(pool, name), name in pool.cut_sizes)
        if self.frames % self._spacing == 0:
            self._plotted.append((when, pool.width, pool.length, pool.area))
        if len(self._plotted) > _PLOTTED_FRAMES:
            self._plotted, self._spacing = self._plotted[::2], self._spacing * 2
        self.frames += 1

    def table(self) -> list[dict[str, Any]]:
        """For each size, a row for the whole weld and then one for each of its spans."""
        rows = []
        for name in _SIZES:
            size: Size = getattr(self, name)
            low, high = size.limits or (None, None)
            figures = {figure: getattr(size, figure) for figure in ("mean", "spread", "minimum", "maximum")}
            figures |= {"low_limit": low, "high_limit": high, "unit": self._unit_of(name)}
            start, end = f"start_{self.time_unit}", f"end_{self.time_unit}"
            rows.append({"size": name, "state": "measured", start: None, end: None, "frames": size.frames} | figures)
            for span in size.spans:
                row = {"size": name, "state": span.state, start: span.start, end: span.end, "frames": span.frames}
                rows.append(row | dict.fromkeys(figures))
        return rows

    def plot(self) -> NotebookFigure:
        """Each size over time, with its limits. Spans outside them are red, and those not measured grey."""
        from indzoo.results.figure import NotebookFigure

        figure = NotebookFigure(figsize=(10, 7), layout="constrained")
        times, *series = np.array(self._plotted, float).reshape(-1, 4).T  # None leaves a hole in the line
        half_frame = np.ptp(times) / self.frames / 2 if self.frames else 0
        panels = figure.subplots(len(_SIZES), sharex=True)
        for axes, name, values in zip(panels, _SIZES, series, strict=True):
            size: Size = getattr(self, name)
            axes.plot(times, values, linewidth=1)
            for limit in size.limits or ():
                if limit is not None:
                    axes.axhline(limit, color="tab:red", linestyle="--", linewidth=1)
            for state, shade in _SHADES.items():
                bars = [
                    (s.start - half_frame, s.end - s.start + 2 * half_frame) for s in size.spans if s.state == state
                ]
                axes.broken_barh(
                    bars, (0, 1), color=shade, alpha=0.25, linewidth=0, transform=axes.get_xaxis_transform()
                )
            axes.set_title(self._sentence(name), loc="left", fontsize="medium")
            axes.set_ylabel(f"{name} ({self._unit_of(name)})")
            axes.grid(alpha=0.3)
        panels[-1].set_xlabel("time (s)" if self.time_unit == "s" else "frame")
        return figure

    def _unit_of(self, name: str) -> str:
        return self.unit + "²" * (name == "area")

    def _sentence(self, name: str) -> str:
        size: Size = getattr(self, name)
        if not size.frames:
            return f"{name}: cut off or not found in all {self.frames} frames"
        text = f"{name}: {size.mean:.5g} ± {size.spread:.3g} {self._unit_of(name)}"
        text += f" in {size.frames} of {self.frames} frames"
        outside = sum(span.frames for span in size.spans if span.state != "not measured")
        return f"{text}, {outside} outside the limits" if size.limits else text

    def __repr__(self) -> str:
        return "\n".join(map(self._sentence, _SIZES))
