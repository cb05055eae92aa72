"""Writing a stream of results into a folder: their pictures and one results.csv, in constant memory."""

import csv
import errno
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from itertools import chain, groupby
from pathlib import Path
from typing import Any, TextIO

import cv2

from indzoo.errors import InputError, raise_all
from indzoo.images.reading import is_out_of_memory
from indzoo.io.files import new_outputs, set_aside, user_path
from indzoo.io.film import video_writer
from indzoo.io.marks import mark
from indzoo.io.sources import ErrorHandler, is_video
from indzoo.results.base import Result

_PLOTTED_FRAMES = 4000  # of a longer video, evenly spaced frames are plotted
_FASTEST_FILM = 120  # frames a second. Faster video is shown in slow motion, so that every frame can be seen
_USUAL_RATE = 30
_WRITING_ERRORS = (OSError, MemoryError, ValueError, cv2.error)

AddRow = Callable[[Result, Path | None], None]


def write_report(
    results: Iterable[Result], folder: Path, inputs: list[Path], on_error: ErrorHandler | None = None
) -> int:
    """Saves each result, mirroring the subfolders of `inputs`, and returns their number.

    The table grows a row at a time, so a run that is stopped keeps what it has done. A picture or film that can't
    be written leaves its rows without one, and goes to `on_error`; without that, it raises once the rest is done.
    """
    folder = user_path(folder)
    parents = [os.path.abspath(user_path(path).parent) for path in inputs]  # noqa: PTH100
    root = Path(os.path.commonpath(parents)) if parents else None
    failures: list[InputError] = []
    on_error = on_error or failures.append
    with closing(_Table(folder)) as table:
        for source, own in groupby(results, lambda result: result.source):
            first, place = next(own), _mirrored(source, root, folder)
            every = chain([first], own)  # noqa: B031
            if first.tracked and first.time is not None and (source is None or is_video(source)):
                _write_film(first, every, place, table.add, on_error)
            else:
                _write_pictures(every, place, table.add, on_error)
    raise_all("The table is complete, but some pictures are missing:", [str(failure) for failure in failures])
    return table.rows


def _mirrored(source: Path | None, root: Path | None, folder: Path) -> Path:
    if source is None or root is None:
        return folder
    parent = Path(os.path.abspath(source.parent))  # noqa: PTH100
    return folder / parent.relative_to(root) if parent.is_relative_to(root) else folder


class _Table:
    def __init__(self, folder: Path) -> None:
        mark(folder)
        self.folder, self.rows = folder, 0
        self.file = self._create(folder / "results.csv")
        self.writer = csv.writer(self.file)
        set_aside(folder / "findings.csv")  # or it would pass for this run's
        self.findings: TextIO | None = None

    @staticmethod
    def _create(path: Path) -> TextIO:
        while True:
            set_aside(path)
            try:
                # Excel reads UTF-8 only after a byte-order mark.
                return path.open("x", encoding="utf-8-sig", errors="backslashreplace", newline="", buffering=1)
            except FileExistsError:  # another run was quicker
                continue

    def add(self, result: Result, picture: Path | None) -> None:
        row = result.to_dict() | {"picture": picture.relative_to(self.folder).as_posix() if picture else None}
        if self.rows == 0:
            self.writer.writerow(map(_cell, row))
        self.writer.writerow(map(_cell, row.values()))
        self.rows += 1
        for finding in result.findings():
            own = {"source": row["source"], "index": result.index} | finding
            if self.findings is None:
                self.findings = self._create(self.folder / "findings.csv")
                csv.writer(self.findings).writerow(own)
            csv.writer(self.findings).writerow(map(_cell, own.values()))

    def close(self) -> None:
        self.file.close()
        if self.findings:
            self.findings.close()


def _write_pictures(results: Iterable[Result], folder: Path, add_row: AddRow, on_error: ErrorHandler) -> None:
    for result in results:
        picture = None
        try:
            picture = result.save_into(folder)[0]
        except _WRITING_ERRORS as error:
            if getattr(error, "errno", None) == errno.ENOSPC:  # the rest would fail too
                raise
            on_error(_unwritten(f"The pictures of {result.source or f'image {result.index}'}", error))
        add_row(result, picture)


def _write_film(
    first: Result, results: Iterable[Result], folder: Path, add_row: AddRow, on_error: ErrorHandler
) -> None:
    with closing(_Film(first, on_error)) as film:
        film.start(folder)
        for result in results:
            add_row(result, film.add(result))


class _Film:
    """One video's overlay film, and the plot of its tracked figures. If either fails, the work goes on without it."""

    def __init__(self, first: Result, on_error: ErrorHandler) -> None:
        self.first, self.on_error = first, on_error
        self.names, self.writing = ExitStack(), ExitStack()
        self.film: Path | None = None
        self.plot: Path | None = None
        self.plotted: list[dict[str, Any]] = []
        self.frames, self.spacing = 0, 1

    def start(self, folder: Path) -> None:
        frame = self.first.frame
        rate = frame.rate if frame.rate and frame.rate <= _FASTEST_FILM else _USUAL_RATE
        stem = frame.source.stem if frame.source else "stream"
        with self._reporting("film"):
            film, self.plot = self.names.enter_context(new_outputs(folder, stem, ["_overlay.mp4", "_over_time.png"]))
            self.add_frame = self.writing.enter_context(video_writer(film, rate, frame.size))
            self.film = film

    def add(self, result: Result) -> Path | None:
        """Returns the film, if the result is in it."""
        if self.frames % self.spacing == 0:
            self.plotted.append(result.to_dict())
        if len(self.plotted) > _PLOTTED_FRAMES:
            self.plotted, self.spacing = self.plotted[::2], self.spacing * 2
        self.frames += 1
        if self.film:
            with self._reporting("film"):
                self.add_frame(result.overlay())
                return self.film
        self.film = None
        return None

    def close(self) -> None:
        with self.names:
            with self._reporting("film"):
                self.writing.close()
            if self.plot and self.plotted:
                from indzoo.results.figure import save_figure, series_figure

                with self._reporting("plot"):
                    save_figure(series_figure(self.plotted, self.first.tracked), self.plot)

    @contextmanager
    def _reporting(self, what: str) -> Iterator[None]:
        try:
            yield
        except _WRITING_ERRORS as error:
            self.on_error(_unwritten(f"The {what} of {self.first.source or 'the stream'}", error))


def _unwritten(what: str, error: Exception) -> InputError:
    cause = "there is too little free memory" if is_out_of_memory(error) else error
    return InputError(f"{what} could not be written in full: {cause}.")


def _cell(value: Any) -> Any:
    """Keeps a spreadsheet from running a file or class name as a formula."""
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"
    return round(value, 6) if isinstance(value, float) else value
