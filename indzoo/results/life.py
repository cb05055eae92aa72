"""Wear over a tool's life, and where it crosses a limit."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from indzoo.camera import JobOptions
from indzoo.errors import InputError

if TYPE_CHECKING:
    from indzoo.results.figure import NotebookFigure
    from indzoo.results.wear import Wear


class Reading(NamedTuple):
    number: int
    """The picture's place in the series, from 0."""
    source: Path | None
    vb_max: float | None
    vb_mean: float | None


class ToolLife:
    """One tool's results in order. They are read one at a time, and their pictures are not kept.

    `limit` is on `vb_max`, in the results' unit. By default it is the `wear_limit` that they were measured with.
    """

    def __init__(self, results: Iterable[Wear] = (), limit: float | None = None) -> None:
        self.limit = JobOptions(wear_limit=limit).wear_limit
        self.readings: list[Reading] = []
        self.unit = "px"
        for result in results:
            self.add(result)

    def add(self, result: Wear) -> None:
        if not self.readings:
            self.unit, self.limit = result.unit, self.limit or result.limit
        if result.unit != self.unit:
            raise InputError(f"{result.source or 'This picture'} is in {result.unit}, and those before in {self.unit}.")
        self.readings.append(Reading(len(self.readings), result.source, result.vb_max, result.vb_mean))

    @property
    def first_over(self) -> Reading | None:
        """The first picture whose `vb_max` reaches the limit."""
        return next((own for own in self.readings if self.limit and (own.vb_max or 0) >= self.limit), None)

    @property
    def crossing(self) -> float | None:
        """Where the curve meets the limit: 11.5 is halfway from picture 11 to picture 12. None if it never does."""
        over = self.first_over
        if over is None:
            return None
        before = [own for own in self.readings[: over.number] if own.vb_max is not None]
        if not before:
            return float(over.number)
        widths = np.array([before[-1].vb_max, over.vb_max], float)
        return float(np.interp(self.limit or 0, widths, [before[-1].number, over.number]))

    def table(self) -> list[dict[str, Any]]:
        """One row. The curve itself is in the results' own table."""
        measured = [own.vb_max for own in self.readings if own.vb_max is not None]
        over = self.first_over
        row = {"pictures": len(self.readings), "measured": len(measured), "unit": self.unit}
        row |= {"last_vb_max": measured[-1] if measured else None, "highest_vb_max": max(measured, default=None)}
        first = str(over.source) if over and over.source else None
        return [row | {"limit": self.limit, "crossing": self.crossing, "first_over_limit": first}]

    def plot(self) -> NotebookFigure:
        """`vb_max` and `vb_mean` by picture. Pictures with no figure are grey."""
        from indzoo.results.figure import NotebookFigure

        figure = NotebookFigure(figsize=(9, 4.5), layout="constrained")
        axes = figure.subplots()
        for name in ("vb_max", "vb_mean"):
            widths = np.array([getattr(own, name) for own in self.readings], float)  # None leaves a hole in the line
            axes.plot(widths, marker=".", label=name.replace("vb_", "VB "))
        gaps = [(own.number - 0.5, 1.0) for own in self.readings if own.vb_max is None]
        axes.broken_barh(gaps, (0, 1), color="0.6", alpha=0.25, linewidth=0, transform=axes.get_xaxis_transform())
        if self.limit:
            axes.axhline(self.limit, color="tab:red", linestyle="--", linewidth=1, label="limit")
        if self.crossing is not None:
            axes.axvline(self.crossing, color="tab:red", linestyle=":", linewidth=1)
        axes.set(xlabel="picture", ylabel=f"flank wear ({self.unit})", ylim=(0, None))
        axes.set_title(repr(self), loc="left", fontsize="medium")
        axes.grid(alpha=0.3)
        axes.legend()
        return figure

    def __repr__(self) -> str:
        [row] = self.table()
        text = f"Measured in {row['measured']} of {row['pictures']} pictures"
        if not row["measured"]:
            return text
        if self.crossing is not None:
            return f"{text}. VB max reaches {self.limit:g} {self.unit} at picture {self.crossing:.1f}"
        text += f". VB max is at most {row['highest_vb_max']:.4g} {self.unit}"
        return f"{text}, under the limit of {self.limit:g}" if self.limit else text
