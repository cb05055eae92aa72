"""The readings of one video or folder, as the curves that the page's script draws."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from indzoo.results.series import Series
from indzoo.results.view import Reading


class Curves:
    def __init__(self, name: str, in_seconds: bool, film: str | None) -> None:
        self.name, self.in_seconds, self.film = name, in_seconds, film
        self.series: dict[tuple[str, str], Series] = {}
        """By the reading's name and unit."""
        self.count = 0

    def add(self, time: float | None, place: float, readings: Sequence[Reading]) -> None:
        self.count += 1
        for reading in readings:
            series = self.series.setdefault((reading.name, reading.unit), Series(reading.limits))
            series.add(self.count if time is None else time, reading.value, reading.cut_off, place)

    def data(self) -> dict[str, Any]:
        curves = [
            {
                "name": name,
                "unit": unit,
                "points": [[point.when, point.place, point.low, point.high] for point in series.points],
                "spans": [asdict(span) for span in series.spans],
                "limits": series.limits,
                "mean": series.mean,
                "spread": series.spread,
                "minimum": series.minimum,
                "maximum": series.maximum,
            }
            for (name, unit), series in self.series.items()
        ]
        return {"name": self.name, "count": self.count, "seconds": self.in_seconds, "film": self.film, "curves": curves}
