"""Finding files in users' folders, and writing files without losing any."""

import hashlib
import os
import re
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from indzoo.errors import InputError, raise_all
from indzoo.io import marks
from indzoo.io.formats import IMAGE_SUFFIXES, PICTURE_SUFFIXES, UNREAD_SUFFIXES, suffix_of

PathLike = str | os.PathLike[str]

_SYSTEM_FOLDERS = frozenset(
    {"__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found"}
)
_NAME_BYTES = 255  # the longest file name on common file systems
_URL = re.compile(r"([a-z][a-z0-9+]+)://(.*)", re.IGNORECASE | re.DOTALL)


def user_path(path: PathLike) -> Path:
    """Returns a user's path with `~` expanded. Every public function passes its paths through here."""
    return Path(os.path.expanduser(path))  # noqa: PTH111 (Path.expanduser raises on a name such as "~draft.png")


def is_url(source: object) -> bool:
    return isinstance(source, str) and _URL.match(source) is not None


def public_name(source: PathLike) -> str:
    """Returns a name for messages. A URL keeps only its host, as cameras take passwords in every other part."""
    url = _URL.match(str(source))
    if url is None:
        return str(source)
    login, _, place = url[2].rpartition("@")
    host = "..." if re.search("[/?#]", login) else re.split("[/?#;&]", place)[0]
    return f"{url[1]}://{host}"


def fingerprint(path: Path) -> str:
    """Returns a short hash that tells a file from another of the same name."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def is_clutter(name: str) -> bool:
    """Says whether a file or folder was left by an operating system or an editor."""
    return name.startswith(".") or name in _SYSTEM_FOLDERS


def natural_key(path: Path) -> list[list[str | int]]:
    """Returns a key that sorts frame2 before frame10."""
    return [
        [int(piece) if place % 2 else piece.casefold() for place, piece in enumerate(re.split(r"(\d+)", part))]
        for part in path.parts
    ]


@dataclass
class Listing:
    """What lies below a folder, less clutter, and our logs and tables."""

    users: list[Path] = field(default_factory=list)
    ours: list[Path] = field(default_factory=list)
    """Pictures and films that we wrote."""
    locked: list[Path] = field(default_factory=list)
    """Folders that can't be opened."""


def walk(folder: Path, depth: int | None = None) -> Listing:
    """Lists `folder`, down to `depth` levels of subfolders."""
    listing = Listing()

    def note_locked(error: OSError) -> None:
        if not isinstance(error, FileNotFoundError | NotADirectoryError):
            listing.locked.append(Path(error.filename))

    for parent_name, folders, names in os.walk(folder, onerror=note_locked, followlinks=True):
        parent = Path(parent_name)
        deepest = depth is not None and len(parent.relative_to(folder).parts) >= depth
        folders[:] = [] if deepest else [child for child in folders if _is_worth_entering(parent, child)]
        ours = marks.outputs_among(parent, names)
        listing.users += [parent / name for name in sorted(names) if name not in ours and not is_clutter(name)]
        listing.ours += [parent / name for name in sorted(ours) if Path(name).suffix.lower() in PICTURE_SUFFIXES]
    return listing


def _is_worth_entering(parent: Path, name: str) -> bool:
    leads_back = parent.resolve().is_relative_to(os.path.realpath(parent / name))  # it would be walked without end
    return not is_clutter(name) and not leads_back and not marks.is_log_folder(parent / name)


def readable(listing: Listing) -> list[Path]:
    """Returns the user's files, and our own pictures too if the folder that was asked for has no others."""
    has_users_pictures = any(suffix_of(path) in PICTURE_SUFFIXES for path in listing.users)
    return listing.users if has_users_pictures else listing.users + listing.ours


def find_files(folder: Path, suffixes: Collection[str] = IMAGE_SUFFIXES) -> list[Path]:
    """Returns every file below `folder` with one of the suffixes, in number order, less our own outputs.

    A search for images also finds those in formats that we don't read, so that they fail by name and aren't missed.
    """
    folder = user_path(folder)
    listing = walk(folder)
    raise_all("Some folders can't be read:", [str(locked_folder(path)) for path in listing.locked])
    files = readable(listing)
    found = [path for path in files if suffix_of(path) in suffixes]
    if IMAGE_SUFFIXES.issubset(suffixes):
        exported = {path.with_suffix("") for path in found}  # a raw photo beside its JPEG is no loss
        found += [p for p in files if p.suffix.lower() in UNREAD_SUFFIXES and p.with_suffix("") not in exported]
    return in_order(found)


def in_order(paths: list[Path]) -> list[Path]:
    """Sorts found paths in number order. One that starts with `~` is made absolute, so that it is never expanded."""
    ordered = sorted(paths, key=natural_key)
    return [path.absolute() if str(path).startswith("~") else path for path in ordered]


def locked_folder(path: Path) -> InputError:
    return InputError(f"{path} is a folder that can't be opened. Ask for the right to read it, or move it away.")


def subfolder(folder: Path, *names: str) -> Path | None:
    """Returns the subfolder with one of these lower-case names, however the user capitalised it."""
    return next((p for p in sorted(folder.iterdir()) if p.name.lower() in names and p.is_dir()), None)


def mark_as_output(folder: Path) -> None:
    """Creates a folder that is wholly ours, such as a training run's logs. No walk from above will enter it."""
    marks.mark(user_path(folder), marks.Kind.LOGS)


def free_paths(folder: Path, stem: str, endings: Collection[str]) -> list[Path]:
    """Returns a path for each ending, numbered together where needed so that none of them exists yet.

    A stem that is too long for a file name is shortened.
    """
    folder = user_path(folder)
    room = _NAME_BYTES - len("-1000000") - max(len(os.fsencode(ending)) for ending in endings)
    while len(os.fsencode(stem)) > room:
        stem = stem[:-1]
    paths, number = [folder / f"{stem}{ending}" for ending in endings], 1
    while any(map(os.path.lexists, paths)):
        number += 1
        paths = [folder / f"{stem}-{number}{ending}" for ending in endings]
    return paths


def _reserve(folder: Path, stem: str, endings: Collection[str]) -> list[Path]:
    """Returns free paths, created as empty files so that another run can't take them too."""
    while True:
        taken = []
        try:
            for path in free_paths(folder, stem, endings):
                path.touch(exist_ok=False)
                taken.append(path)
            return taken
        except FileExistsError:
            for path in taken:
                path.unlink()


@contextmanager
def new_outputs(folder: Path, stem: str, endings: Collection[str]) -> Iterator[list[Path]]:
    """Gives free paths that are this run's alone, and marks them as ours. Those left unwritten are removed."""
    folder = user_path(folder)
    marks.mark(folder)
    paths = _reserve(folder, stem, endings)
    try:
        marks.record(paths, finished=False)
        yield paths
    finally:
        for path in paths:
            with suppress(OSError):  # a full disk must not hide the error that stopped the work
                if path.stat().st_size:
                    marks.record([path])
                else:
                    path.unlink()


@contextmanager
def named_output(path: Path) -> Iterator[Path]:
    """Marks the file that is written to `path` as ours."""
    path = user_path(path)
    marks.mark(path.parent)
    yield path
    marks.record([path])


def set_aside(path: Path) -> None:
    """Renames an earlier output, so that the new one can have its name and nothing is lost."""
    path = user_path(path)
    if not os.path.lexists(path):
        return
    [aside] = _reserve(path.parent, f"{path.stem}-earlier", [path.suffix])
    try:
        path.replace(aside)
    except OSError as error:
        aside.unlink()
        if isinstance(error, PermissionError):  # Windows refuses to rename a file that a program has open
            raise InputError(
                f"{path} is open in another program, such as Excel, or is protected. "
                "Close it, or write to another folder."
            ) from None
        if not isinstance(error, FileNotFoundError):  # else another run has just moved it
            raise


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Gives a path beside `target` to write to, and renames it on success: a failure leaves the old file whole."""
    target = user_path(target)
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{uuid.uuid4().hex[:12]}{target.suffix}")
    try:
        yield partial
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
