"""What `stream` accepts: a file, folder, glob, video, camera, stream's URL, list or any iterator of images."""

import glob
import os
from collections.abc import Callable, Iterable, Iterator, Sized
from numbers import Integral
from pathlib import Path
from typing import Any, Protocol

from PIL import Image

from indzoo.errors import InputError
from indzoo.io.files import Listing, PathLike, in_order, is_url, locked_folder, public_name, readable, user_path, walk
from indzoo.io.formats import PICTURE_SUFFIXES, VIDEO_SUFFIXES, suffix_of
from indzoo.io.video import frame_count

type Source = PathLike | int | Image.Image | Iterable[Any]  # arrays and tensors are iterable
type ErrorHandler = Callable[[InputError], None]

_BATCH_PIXELS = 2**22  # keeps a batch's memory bounded when the images are large


class FrameLike(Protocol):
    @property
    def size(self) -> tuple[int, int]: ...


class FrameReader[FrameT](Protocol):
    """Turns a source's items into frames, as `indzoo.camera.Camera` does."""

    def read_device(self, number: int) -> Iterator[FrameT]: ...
    def read_video(self, source: Path | str) -> Iterator[FrameT]: ...
    def read_still(self, item: Any, place: int) -> FrameT: ...


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES


def is_live(source: Source) -> bool:
    """Says whether the next frame may be slow to come, so that nothing should wait for it."""
    return is_url(source) or not isinstance(source, Sized | os.PathLike)


def list_files(source: PathLike) -> list[Path]:
    """Returns the images and videos that a file name, folder or glob stands for, in number order.

    Locked folders and pictures in formats that we don't read are listed too, so that reading reports them.
    """
    if is_url(source):
        raise InputError(f"{public_name(source)} is an address, not a file or folder. Only inspecting takes one.")
    path = user_path(source)
    if path.is_dir():
        listing = walk(path)
    elif path.exists():
        return [path]
    elif glob.has_magic(str(path)):
        listing = _matches(path)
    else:
        raise InputError(f"{path} does not exist, or lies in a folder that can't be opened.")
    found = [file for file in readable(listing) if suffix_of(file) in PICTURE_SUFFIXES] + listing.locked
    if not found:
        raise InputError(f"No images or videos found in {path}.")
    return in_order(found)


def _matches(pattern: Path) -> Listing:
    # The leading folders that exist are taken literally: their names may hold brackets.
    root = next(filter(os.path.isdir, pattern.parents))
    parts = pattern.relative_to(root).parts

    def matching(levels: int) -> set[Path]:
        return {root / m for m in glob.glob(str(Path(*parts[:levels])), root_dir=root, recursive=True)}  # noqa: PTH207

    listing = walk(root, depth=None if "**" in parts else len(parts) - 1)
    files = matching(len(parts))
    folder_levels = len(parts) if parts[-1] == "**" else len(parts) - 1
    folders = {root}.union(*(matching(level) for level in range(1, folder_levels + 1)))
    return Listing(
        users=[path for path in listing.users if path in files],
        ours=[path for path in listing.ours if path in files],
        locked=[path for path in listing.locked if path in folders],
    )


def list_inputs(source: PathLike, outputs: Path) -> list[Path]:
    """Returns `list_files` for a run that writes to `outputs`, less what earlier runs wrote there."""
    files, outputs = list_files(source), user_path(outputs).resolve()
    named = user_path(source).resolve()
    if named.is_file() or (named.is_dir() and outputs in named.parents):  # a subfolder may be named on purpose
        return files
    folders = {folder: folder.resolve() for folder in {file.parent for file in files}}
    overlaps = any(folder.is_relative_to(outputs) for folder in folders.values())
    earlier = set(walk(outputs).ours) if overlaps else set()
    inputs = [file for file in files if folders[file.parent] / file.name not in earlier]
    if not inputs or named == outputs:
        raise InputError(f"{outputs} holds the input images. Give the results a folder of their own.")
    return inputs


def count_frames(files: list[Path]) -> int:
    """Estimates how many frames the files hold, for a progress bar."""
    return sum(frame_count(file) if is_video(file) else 1 for file in files)


def read_frames[FrameT](
    source: Source, camera: FrameReader[FrameT], on_error: ErrorHandler | None = None
) -> Iterator[FrameT]:
    """Yields frames in order. An image's index is its place in the source, and a video frame's in the video."""
    for place, item in enumerate(_items(source)):
        try:
            is_path = isinstance(item, str | os.PathLike)
            if isinstance(source, Integral):
                yield from camera.read_device(int(source))
            elif is_url(item):
                yield from camera.read_video(item)
            elif is_path and is_video(user_path(item)):
                yield from camera.read_video(user_path(item))
            elif is_path and _is_locked_folder(Path(item)):
                raise locked_folder(Path(item))
            else:
                yield camera.read_still(item, place)
        except InputError as error:
            if on_error is None:
                raise
            on_error(error)


def _items(source: Source) -> Iterable[Any]:
    if isinstance(source, str | os.PathLike):
        return [source] if is_url(source) else list_files(source)
    if isinstance(source, Image.Image) or getattr(source, "ndim", 4) < 4 or not isinstance(source, Iterable):
        return [source]
    return source


def _is_locked_folder(path: Path) -> bool:
    return path.is_dir() and bool(walk(path, depth=0).locked)


def batch_frames[FrameT: FrameLike](frames: Iterable[FrameT], size: int) -> Iterator[list[FrameT]]:
    """Yields groups of up to `size` frames. The frames before a bad file still come out before its error."""
    batch: list[FrameT] = []
    pixels = 0
    try:
        for frame in frames:
            batch.append(frame)
            pixels += frame.size[0] * frame.size[1]
            if len(batch) >= size or pixels >= _BATCH_PIXELS:
                yield batch
                batch, pixels = [], 0
    except InputError:
        if batch:
            yield batch
        raise
    if batch:
        yield batch
