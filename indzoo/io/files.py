"""Finding files in users' folders, and writing files without losing any."""

import os
import re
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

PathLike = str | os.PathLike[str]

IMAGE_SUFFIXES = frozenset({".bmp", ".jpeg", ".jpg", ".jfif", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"})
VIDEO_SUFFIXES = frozenset({".avi", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".webm", ".wmv"})
_SYSTEM_FOLDERS = frozenset({"__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN"})


def user_path(path: PathLike) -> Path:
    """A path as a user gave it, with `~` expanded. Every public function passes its paths through here."""
    return Path(path).expanduser()


def is_clutter(name: str) -> bool:
    """Whether a file or folder was left by an operating system or an editor."""
    return name.startswith(".") or name in _SYSTEM_FOLDERS


def natural_key(path: Path) -> list[list[str | int]]:
    """Sorts frame2 before frame10."""
    return [
        [int(piece) if place % 2 else piece.casefold() for place, piece in enumerate(re.split(r"(\d+)", part))]
        for part in path.parts
    ]


def find_files(folder: Path, suffixes: Collection[str] = IMAGE_SUFFIXES) -> list[Path]:
    """Every file below `folder` with one of the suffixes, in number order."""
    found: list[Path] = []
    for parent, folders, names in os.walk(folder, followlinks=True):
        here = Path(parent).resolve()
        # A link back to a parent would otherwise be walked without end.
        folders[:] = [f for f in folders if not is_clutter(f) and not here.is_relative_to((here / f).resolve())]
        found += [Path(parent, n) for n in sorted(names) if not is_clutter(n) and Path(n).suffix.lower() in suffixes]
    return sorted(found, key=natural_key)


def subfolder(folder: Path, *names: str) -> Path | None:
    """The subfolder with one of these lower-case names, however the user capitalised it."""
    return next((p for p in sorted(folder.iterdir()) if p.name.lower() in names and p.is_dir()), None)


def free_paths(folder: Path, stem: str, endings: Collection[str]) -> list[Path]:
    """A path for each ending, numbered together where needed so that none of them exists yet."""
    stems = (stem if n == 1 else f"{stem}-{n}" for n in count(1))
    candidates = ([folder / f"{s}{ending}" for ending in endings] for s in stems)
    return next(paths for paths in candidates if not any(p.exists() for p in paths))


def set_aside(path: Path) -> None:
    """Renames an earlier output, so that the new one can have its name and nothing is lost."""
    if path.exists():
        path.rename(free_paths(path.parent, f"{path.stem}-earlier", [path.suffix])[0])


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Gives a path beside `target` to write to, and renames it on success: a failure leaves the old file whole."""
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{uuid.uuid4().hex[:12]}{target.suffix}")
    try:
        yield partial
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
