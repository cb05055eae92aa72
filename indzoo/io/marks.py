"""Remembering which files we wrote, so that they are not read back as input.

A hidden file in each output folder says what kind of folder it is, and lists our files by name and size. Whatever
else is there, or has been changed since, is the user's.
"""

import json
import re
from contextlib import suppress
from enum import StrEnum
from pathlib import Path

from indzoo.io.formats import PICTURE_SUFFIXES

MARK = ".indzoo-output"
_TABLE = re.compile(r"results(-earlier(-\d+)?)?\.csv")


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
    return folder.name == "lightning_logs" and any(folder.glob("version_*"))


def holds_users_pictures(folder: Path) -> bool:
    for parent, folders, names in folder.walk():
        folders[:] = [name for name in folders if not name.startswith(".") and not is_log_folder(parent / name)]
        for name in set(names) - outputs_among(parent, names):
            if not name.startswith(".") and Path(name).suffix.lower() in PICTURE_SUFFIXES:
                return True
    return False


def outputs_among(folder: Path, names: list[str]) -> set[str]:
    """Returns those of a folder's file names that we wrote: our tables, and the listed files that are unchanged."""
    if MARK not in names:
        return set()
    ours = {name for name in names if _TABLE.fullmatch(name) and _is_our_table(folder / name)}
    sizes = _recorded_sizes(folder)
    for name in sizes.keys() & names:
        with suppress(OSError):
            if sizes[name] in (None, (folder / name).stat().st_size):
                ours.add(name)
    return ours


def _is_our_table(table: Path) -> bool:
    """Says whether a table starts as ours do. It is renamed and saved again by Excel, so its size can't tell."""
    with suppress(OSError), table.open(encoding="utf-8-sig", errors="replace") as file:
        return file.readline().startswith("source,index,time,")
    return False


def _recorded_sizes(folder: Path) -> dict[str, int | None]:
    sizes = {}
    with suppress(OSError), (folder / MARK).open(encoding="utf-8", errors="replace") as file:
        for line in file:
            with suppress(ValueError, TypeError):  # the first line, or one that a full disk cut short
                name, size = json.loads(line)
                sizes[name] = size
    return sizes
