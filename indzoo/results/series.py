"""One size over a weld, a tool's life or a folder: its figures, its curve, and when it was outside its limits."""

import math
from dataclasses import dataclass, field

from indzoo.camera.limits import Limits, SizeState, as_tolerance

_MOST_POINTS = 2000  # beyond this, neighbours are joined into their lowest and highest value, so no spike is lost


@dataclass
class Span:
    """A run of frames, from the first to the last: in seconds, or in frame numbers if the frames have no times."""

    start: float
    end: float
    state: SizeState
    frames: int = 1


@dataclass
class Point:
    """One frame of a curve, or several neighbours on a long one."""

    when: float
    place: float
    """Where the report page shows it: seconds into the film, or else the number of the image."""
    low: float | None
    high: float | None

    def merge(self, other: Point) -> None:
        values = [value for value in (self.low, self.high, other.low, other.high) if value is not None]
        self.low, self.high = min(values, default=None), max(values, default=None)


@dataclass
class Series:
    """One size over many frames. Where it has no value, or the picture's edge cuts it off, it is not measured."""

    limits: Limits | None = None
    frames: int = 0
    """How many frames were measured. With none, the figures are None."""
    mean: float | None = None
    minimum: float | None = None
    maximum: float | None = None
    spans: list[Span] = field(default_factory=list)
    """When it was not known to be within its limits."""
    points: list[Point] = field(default_factory=list, repr=False)
    count: int = field(default=0, repr=False)
    """How many frames were added, measured or not."""
    _squares: float = field(default=0.0, repr=False)
    _last_state: SizeState | None = field(default=None, repr=False)
    _frames_a_point: int = field(default=1, repr=False)

    @property
    def spread(self) -> float | None:
        """The standard deviation."""
        return math.sqrt(self._squares / self.frames) if self.frames else None

    def add(self, when: float, value: float | None, cut_off: bool = False, place: float = 0) -> None:
        self._add_to_spans(when, as_tolerance(self.limits).judge(value, cut_off))
        self._add_to_curve(Point(when, place, value, value))
        self.count += 1
        if value is not None and not cut_off:
            self._add_to_figures(value)

    def _add_to_spans(self, when: float, state: SizeState | None) -> None:
        if state and state == self._last_state:
            self.spans[-1].end = when
            self.spans[-1].frames += 1
        elif state:
            self.spans.append(Span(when, when, state))
        self._last_state = state

    def _add_to_curve(self, point: Point) -> None:
        if self.count % self._frames_a_point:
            self.points[-1].merge(point)
            return
        if len(self.points) == _MOST_POINTS:
            for first, second in zip(self.points[::2], self.points[1::2], strict=True):
                first.merge(second)
            self.points = self.points[::2]
            self._frames_a_point *= 2
        self.points.append(point)

    def _add_to_figures(self, value: float) -> None:
        before = value if self.mean is None else self.mean
        self.frames += 1
        self.mean = before + (value - before) / self.frames
        self._squares += (value - before) * (value - self.mean)  # Welford's method
        self.minimum = value if self.minimum is None else min(self.minimum, value)
        self.maximum = value if self.maximum is None else max(self.maximum, value)
