"""Remembering which files we wrote, so that they are not read back as input.

A hidden file in each output folder says what kind of folder it is, and lists our files by name and size. Whatever
else is there, or has been changed since, is the user's.
"""

import csv
import json
import os
import re
from contextlib import suppress
from enum import StrEnum
from pathlib import Path

from indzoo.io.formats import PICTURE_SUFFIXES

MARK = ".indzoo-output"
_TABLE = re.compile(r"results(-earlier(-\d+)?)?\.csv")
_ENDING = re.compile(r"_(outline|mask|evidence|defects|x\d|carcass|belt\w*|overlay|over_time)\.(png|mp4)$")


class Kind(StrEnum):
    LOGS = "logs"  # wholly ours
    RESULTS = "results"  # only the listed files are ours


def mark(folder: Path, kind: Kind = Kind.RESULTS) -> None:
    """Creates and marks a folder, unless it has a mark. One that holds a user's pictures is never wholly ours."""
    folder.mkdir(parents=True, exist_ok=True)
    if (folder / MARK).exists():
        return
    if kind == Kind.LOGS and holds_users_pictures(folder):
        kind = Kind.RESULTS
    with suppress(FileExistsError), (folder / MARK).open("x", encoding="utf-8") as file:
        file.write(f"{kind}\n")


def record(paths: list[Path], finished: bool = True) -> None:
    """Lists files of one marked folder as ours. A file that is still being written is ours at any size."""
    lines = [json.dumps([path.name, path.stat().st_size if finished else None]) for path in paths]
    with (paths[0].parent / MARK).open("a", encoding="utf-8") as file:
        file.write("".join(f"{line}\n" for line in lines))


def kind_of(folder: Path) -> str | None:
    try:
        with (folder / MARK).open(encoding="utf-8", errors="replace") as file:
            return file.readline().strip()
    except OSError:
        return None


def is_log_folder(folder: Path) -> bool:
    if kind_of(folder) == Kind.LOGS:
        return True
    if folder.suffix == ".run":  # version 0.1.0 left no mark
        return any(folder.glob("logs/version_*")) or any(folder.glob("checkpoints-*"))
    return folder.name == "lightning_logs" and any(folder.glob("version_*"))


def holds_users_pictures(folder: Path) -> bool:
    written = Written()
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".") and not is_log_folder(Path(parent, name))]
        ours = written.among(Path(parent), names)
        for name in names:
            if name not in ours and not name.startswith(".") and Path(name).suffix.lower() in PICTURE_SUFFIXES:
                return True
    return False


class Written:
    """Picks out our files during a walk, which must visit a folder before its subfolders."""

    def __init__(self) -> None:
        self.tabled: set[Path] = set()
        """The pictures that tables name, less their endings. This finds the outputs of 0.1.0, which left no marks."""

    def among(self, folder: Path, names: list[str]) -> set[str]:
        sizes = _recorded_sizes(folder) if MARK in names else {}
        ours = {name for name in names if _TABLE.fullmatch(name) and self._read_table(folder / name)}
        for name in names:
            if name in sizes:
                with suppress(OSError):
                    if sizes[name] in (None, (folder / name).stat().st_size):
                        ours.add(name)
            elif self.tabled and _ENDING.search(name) and folder / _ENDING.sub("", name) in self.tabled:
                ours.add(name)
        return ours

    def _read_table(self, table: Path) -> bool:
        """Notes the pictures that a table names, and says whether it is one of ours."""
        with suppress(OSError, csv.Error), table.open(encoding="utf-8-sig", errors="replace", newline="") as file:
            rows = csv.reader(file)
            header = next(rows, [])
            if header[:3] == ["source", "index", "time"] and header[-1] == "picture":
                pictures = {row[-1].removeprefix("'") for row in rows if row}
                self.tabled |= {table.parent / _ENDING.sub("", picture) for picture in pictures}
                return True
        return False


def _recorded_sizes(folder: Path) -> dict[str, int | None]:
    sizes = {}
    with suppress(OSError), (folder / MARK).open(encoding="utf-8", errors="replace") as file:
        for line in file:
            with suppress(ValueError, TypeError):  # the first line, or one that a full disk cut short
                name, size = json.loads(line)
                sizes[name] = size
    return sizes
