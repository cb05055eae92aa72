"""The readings of one video or folder, as curves of bounded length."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from indzoo.results.view import Reading
from indzoo.results.weld import Size

_MOST_POINTS = 2000  # beyond this, neighbours are joined into their lowest and highest value, so no spike is lost


@dataclass
class _Point:
    x: float
    place: float
    """Where to look: seconds into the film, or else the number of the image on the page."""
    low: float | None
    high: float | None

    def take_in(self, other: _Point) -> None:
        values = [value for value in (self.low, self.high, other.low, other.high) if value is not None]
        self.low, self.high = min(values, default=None), max(values, default=None)


class _Curve:
    def __init__(self, first: Reading) -> None:
        self.name, self.unit, self.size = first.name, first.unit, Size(first.limits)
        self.points: list[_Point] = []
        self.count, self.spacing = 0, 1

    def add(self, x: float, place: float, reading: Reading) -> None:
        self.size.add(x, reading.value, reading.cut_off)
        point = _Point(x, place, reading.value, reading.value)
        if self.count % self.spacing:
            self.points[-1].take_in(point)
        else:
            if len(self.points) == _MOST_POINTS:
                for first, second in zip(self.points[::2], self.points[1::2], strict=True):
                    first.take_in(second)
                self.points, self.spacing = self.points[::2], self.spacing * 2
            self.points.append(point)
        self.count += 1

    def data(self) -> dict[str, Any]:
        figures = {name: getattr(self.size, name) for name in ("limits", "mean", "spread", "minimum", "maximum")}
        spans = [asdict(span) for span in self.size.spans]
        points = [[point.x, point.place, point.low, point.high] for point in self.points]
        return {"name": self.name, "unit": self.unit, "points": points, "spans": spans} | figures


class Series:
    def __init__(self, name: str, in_seconds: bool, film: str | None) -> None:
        self.name, self.in_seconds, self.film = name, in_seconds, film
        self.curves: dict[str, _Curve] = {}
        self.count = 0

    def add(self, time: float | None, place: float, readings: Sequence[Reading]) -> None:
        self.count += 1
        for reading in readings:
            if reading.name not in self.curves:
                self.curves[reading.name] = _Curve(reading)
            self.curves[reading.name].add(self.count if time is None else time, place, reading)

    def data(self) -> dict[str, Any]:
        curves = [curve.data() for curve in self.curves.values()]
        return {"name": self.name, "count": self.count, "seconds": self.in_seconds, "film": self.film, "curves": curves}
