"""Writing a stream of results into a folder: their pictures, results.csv and report.html, in constant memory."""

import csv
import errno
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from itertools import chain, groupby
from pathlib import Path
from typing import Any, TextIO

import cv2

from indzoo.errors import InputError, raise_all
from indzoo.images.reading import is_out_of_memory
from indzoo.io.files import new_outputs, replacing, set_aside, user_path
from indzoo.io.marks import mark
from indzoo.io.sources import ErrorHandler, is_video
from indzoo.io.video_writer import video_writer
from indzoo.results.base import Result, Summary
from indzoo.results.page import Filmed, Page, Section

_FASTEST_FILM = 120  # frames a second. Faster video is shown in slow motion, so that every frame can be seen
_USUAL_RATE = 30
_WRITING_ERRORS = (OSError, MemoryError, ValueError, cv2.error)

AddRow = Callable[[Result, Path | None, Filmed | None], None]


def write_report(
    results: Iterable[Result],
    folder: Path,
    inputs: list[Path],
    on_error: ErrorHandler | None = None,
    title: str = "Results",
    listed: Sequence[InputError] | None = None,
) -> int:
    """Saves each result, mirroring the subfolders of `inputs`, and returns their number.

    The table grows a row at a time, so a run that is stopped keeps what it has done. A picture or film that can't
    be written leaves its rows without one, and goes to `on_error`; without that, it raises once the rest is done.
    The page has the `title`, and shows the failures that are `listed` by the end.
    """
    folder = user_path(folder)
    parents = [os.path.abspath(user_path(path).parent) for path in inputs]  # noqa: PTH100
    root = Path(os.path.commonpath(parents)) if parents else None
    failures: list[InputError] = []
    on_error = on_error or failures.append
    shown_failures = failures if listed is None else listed
    page = Page(folder, title, shown_failures, lambda error: on_error(_write_error("The page", error)))
    with closing(_Table(folder)) as table, page, closing(_Summaries(on_error)) as summaries:
        add_row = partial(_add_row, table, page.section(), on_error)
        for source, of_source in groupby(results, lambda result: result.source):
            first, place = next(of_source), _mirror_folder(source, root, folder)
            every = summaries.add_each(chain([first], of_source), place)  # noqa: B031
            if first.time is not None and (source is None or is_video(source)) and first.new_summary():
                _write_film(first, every, place, add_row, on_error)
            else:
                _write_pictures(every, place, add_row, on_error)
    raise_all("The table is complete, but some pictures are missing:", [str(failure) for failure in failures])
    return table.rows


def _mirror_folder(source: Path | None, root: Path | None, folder: Path) -> Path:
    """Returns the folder that lies in `folder` as the source's lies in `root`."""
    if source is None or root is None:
        return folder
    parent = Path(os.path.abspath(source.parent))  # noqa: PTH100
    return folder / parent.relative_to(root) if parent.is_relative_to(root) else folder


class _Table:
    """results.csv, and findings.csv once there is a finding."""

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
            self.writer.writerow(map(_to_cell, row))
        self.writer.writerow(map(_to_cell, row.values()))
        self.rows += 1
        for finding in result.findings():
            cells = {"source": row["source"], "index": result.index} | finding
            if self.findings is None:
                self.findings = self._create(self.folder / "findings.csv")
                csv.writer(self.findings).writerow(cells)
            csv.writer(self.findings).writerow(map(_to_cell, cells.values()))

    def close(self) -> None:
        self.file.close()
        if self.findings:
            self.findings.close()


def _add_row(
    table: _Table, section: Section, on_error: ErrorHandler, result: Result, picture: Path | None, filmed: Filmed | None
) -> None:
    table.add(result, picture)
    try:
        section.add(result, filmed)
    except _WRITING_ERRORS as error:
        on_error(_write_error(f"The page's pictures of {result.source or f'image {result.index}'}", error))


def _write_pictures(results: Iterable[Result], folder: Path, add_row: AddRow, on_error: ErrorHandler) -> None:
    for result in results:
        picture = None
        try:
            picture = result.save_into(folder)[0]
        except _WRITING_ERRORS as error:
            if getattr(error, "errno", None) == errno.ENOSPC:  # the rest would fail too
                raise
            on_error(_write_error(f"The pictures of {result.source or f'image {result.index}'}", error))
        add_row(result, picture, None)


def _write_film(
    first: Result, results: Iterable[Result], folder: Path, add_row: AddRow, on_error: ErrorHandler
) -> None:
    with closing(_Film(first, on_error)) as film:
        film.start(folder)
        name = film.film or folder / f"{first.source.stem if first.source else 'stream'}_overlay.mp4"
        for number, result in enumerate(results):
            add_row(result, film.add(result), Filmed(name, (number + 0.5) / film.rate))


class _Film:
    """One video's overlay film. If it fails, the work goes on without it."""

    def __init__(self, first: Result, on_error: ErrorHandler) -> None:
        self.first, self.on_error = first, on_error
        self.names, self.writing = ExitStack(), ExitStack()
        self.film: Path | None = None
        rate = first.frame.rate
        self.rate = rate if rate and rate <= _FASTEST_FILM else _USUAL_RATE

    def start(self, folder: Path) -> None:
        frame = self.first.frame
        stem = frame.source.stem if frame.source else "stream"
        with self._reporting_errors():
            [film] = self.names.enter_context(new_outputs(folder, stem, ["_overlay.mp4"]))
            self.add_frame = self.writing.enter_context(video_writer(film, self.rate, frame.size))
            self.film = film

    def add(self, result: Result) -> Path | None:
        """Adds the result's overlay, and returns the film's path if that worked."""
        if self.film:
            with self._reporting_errors():
                self.add_frame(result.overlay())
                return self.film
        self.film = None
        return None

    def close(self) -> None:
        with self.names, self._reporting_errors():
            self.writing.close()

    @contextmanager
    def _reporting_errors(self) -> Iterator[None]:
        try:
            yield
        except _WRITING_ERRORS as error:
            self.on_error(_write_error(f"The film of {self.first.source or 'the stream'}", error))


class _Summaries:
    """A table and a plot for each series that has a summary: a video, or the images of one folder."""

    def __init__(self, on_error: ErrorHandler) -> None:
        self.on_error = on_error
        self.series: dict[tuple[Path, Path | None], Summary | None] = {}
        self.last_index = -1

    def add_each(self, results: Iterable[Result], folder: Path) -> Iterator[Result]:
        """Yields the results, each after adding it to the summary of its series."""
        for result in results:
            if result.index < self.last_index:  # another video starts, or the same one again
                self.close()
            self.last_index, source = result.index, result.source
            key = folder, source if source is None or is_video(source) else source.resolve().parent
            if key not in self.series:
                self.series[key] = result.new_summary()
            if summary := self.series[key]:
                summary.add(result)
            yield result

    def close(self) -> None:
        for (folder, source), summary in self.series.items():
            try:
                if summary:
                    _write_summary(summary, folder, source.stem if source else "stream")
            except _WRITING_ERRORS as error:
                self.on_error(_write_error(f"The summary of {source or 'the stream'}", error))
        self.series = {}


def _write_summary(summary: Summary, folder: Path, stem: str) -> None:
    from indzoo.results.figure import save_figure

    rows = summary.table()
    with new_outputs(folder, stem, ["_summary.csv", "_over_time.png"]) as [table, plot]:
        with replacing(table) as draft, draft.open("w", encoding="utf-8-sig", newline="") as file:
            csv.writer(file).writerows([rows[0], *(map(_to_cell, row.values()) for row in rows)])
        save_figure(summary.plot(), plot)


def _write_error(what: str, error: Exception) -> InputError:
    cause = "there is too little free memory" if is_out_of_memory(error) else error
    return InputError(f"{what} could not be written in full: {cause}.")


def _to_cell(value: Any) -> Any:
    """Keeps a spreadsheet from running a file or class name as a formula."""
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"
    return round(value, 6) if isinstance(value, float) else value
