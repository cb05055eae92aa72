"""Writing a stream of results into a folder: their pictures and one results.csv, in constant memory."""

import csv
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from indzoo.files import free_paths
from indzoo.results.base import Result


def write_report(results: Iterable[Result], folder: Path, inputs: list[Path]) -> int:
    """Saves each result, mirroring the subfolders of `inputs`, and returns their number.

    The table grows a row at a time, so a run that is stopped keeps what it has done.
    """
    root = os.path.commonpath([path.absolute().parent for path in inputs])
    folder.mkdir(parents=True, exist_ok=True)
    table = folder / "results.csv"
    if table.exists():
        table.rename(free_paths(folder, "results-earlier", [".csv"])[0])
    rows = 0
    # Excel reads UTF-8 only after a byte-order mark.
    with table.open("x", encoding="utf-8-sig", errors="backslashreplace", newline="", buffering=1) as file:
        writer = csv.writer(file)
        for rows, result in enumerate(results, 1):
            inside = result.source.absolute().parent.relative_to(root) if result.source else Path()
            row = result.to_dict() | {"picture": result.save(folder / inside)[0].relative_to(folder).as_posix()}
            if rows == 1:
                writer.writerow(map(_cell, row))
            writer.writerow(map(_cell, row.values()))
    return rows


def _cell(value: Any) -> Any:
    """Keeps a spreadsheet from running a file or class name as a formula."""
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"
    return round(value, 6) if isinstance(value, float) else value
