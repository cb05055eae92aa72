"""Writing a stream of results into a folder: their pictures and one results.csv, in constant memory."""

import csv
import os
from collections.abc import Iterable, Iterator
from itertools import chain, groupby
from pathlib import Path
from typing import Any

from indzoo.io.files import free_paths, set_aside
from indzoo.io.video import frame_rate, video_writer
from indzoo.results.base import Result

_PLOTTED_FRAMES = 4000  # of a longer video, evenly spaced frames are plotted


def write_report(results: Iterable[Result], folder: Path, inputs: list[Path]) -> int:
    """Saves each result, mirroring the subfolders of `inputs`, and returns their number.

    The table grows a row at a time, so a run that is stopped keeps what it has done.
    """
    root = os.path.commonpath([os.path.abspath(path.parent) for path in inputs])  # noqa: PTH100
    folder.mkdir(parents=True, exist_ok=True)
    table = folder / "results.csv"
    set_aside(table)
    rows = 0
    # Excel reads UTF-8 only after a byte-order mark.
    with table.open("x", encoding="utf-8-sig", errors="backslashreplace", newline="", buffering=1) as file:
        writer = csv.writer(file)
        for source, own in groupby(results, lambda result: Path(result.source or root)):
            for result, picture in _saved(own, source, folder / os.path.relpath(source.parent, root)):
                row = result.to_dict() | {"picture": picture.relative_to(folder).as_posix()}
                if (rows := rows + 1) == 1:
                    writer.writerow(map(_cell, row))
                writer.writerow(map(_cell, row.values()))
    return rows


def _saved(results: Iterator[Result], source: Path, folder: Path) -> Iterator[tuple[Result, Path]]:
    """One file's results, each with its picture. Figures that are tracked in a video get a film and a plot."""
    first = next(results)
    if first.time is None or not first.tracked:
        yield from ((result, result.save(folder)[0]) for result in chain([first], results))
        return
    from indzoo.results.figure import save_figure, series_figure

    film, plot = free_paths(folder, source.stem, ["_overlay.mp4", "_over_time.png"])
    plotted: list[dict[str, Any]] = []
    spacing = 1
    with video_writer(film, frame_rate(source), first.frame.size) as add_frame:
        for result in chain([first], results):
            add_frame(result.overlay())
            if result.index % spacing == 0:
                plotted.append(result.to_dict())
            if len(plotted) > _PLOTTED_FRAMES:
                plotted, spacing = plotted[::2], spacing * 2
            yield result, film
    save_figure(series_figure(plotted, first.tracked), plot)


def _cell(value: Any) -> Any:
    """Keeps a spreadsheet from running a file or class name as a formula."""
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"
    return round(value, 6) if isinstance(value, float) else value
