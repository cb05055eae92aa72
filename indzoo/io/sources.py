"""What `stream` accepts: a file, folder, glob, video, camera, stream's URL, list or any iterator of images."""

import glob
import math
import os
from collections.abc import Callable, Iterable, Iterator, Sized
from dataclasses import replace
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from PIL import Image

from indzoo.camera import Camera, Frame, uses_16_bits
from indzoo.errors import InputError
from indzoo.images import ImageLike
from indzoo.io.files import Listing, PathLike, in_order, is_url, locked_folder, public_name, readable, user_path, walk
from indzoo.io.formats import PICTURE_SUFFIXES, VIDEO_SUFFIXES, suffix_of
from indzoo.io.video import VideoFrame, camera_frames, frame_count, video_frames

Source = ImageLike | int | Iterable[ImageLike | Frame | tuple[ImageLike, float]]
ErrorHandler = Callable[[InputError], None]

_BATCH_PIXELS = 2**22  # keeps a batch's memory bounded when the images are large


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES


def is_live(source: Source) -> bool:
    """Whether the next frame may be slow to come, so that nothing should wait for it."""
    return is_url(source) or not isinstance(source, Sized | os.PathLike)


def list_files(source: PathLike) -> list[Path]:
    """The images and videos that a file name, folder or glob stands for, in number order.

    Locked folders and pictures in formats that we don't read are listed too, so that reading reports them.
    """
    if is_url(source):
        raise InputError(f"{public_name(source)} is an address, not a file or folder. Give it to `stream` in Python.")
    path = user_path(source)
    if os.path.isdir(path):  # noqa: PTH112 (Path's own tests raise below a locked folder)
        listing = walk(path)
    elif os.path.exists(path):  # noqa: PTH110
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
    folders = {root}.union(*map(matching, range(1, len(parts) + (parts[-1] == "**"))))
    users, ours = ([path for path in paths if path in files] for paths in (listing.users, listing.ours))
    return Listing(users, ours, [path for path in listing.locked if path in folders])


def list_inputs(source: PathLike, outputs: Path) -> list[Path]:
    """Like `list_files`, for a run that writes to `outputs`. It never reads what earlier runs wrote there."""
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
    """About how many frames the files hold, for a progress bar."""
    return sum(frame_count(file) if is_video(file) else 1 for file in files)


def read_frames(source: Source, camera: Camera, on_error: ErrorHandler | None = None) -> Iterator[Frame]:
    """Frames in order. An image's index is its place in the source; a video frame's is its place in the video."""
    frames: Iterable[Frame]
    for place, item in enumerate(_items(source)):
        try:
            if isinstance(item, Frame):
                frames = [item]
            elif isinstance(source, Integral):
                frames = _developed(camera_frames(int(item)), camera, f"camera {item}")
            elif is_url(item):
                frames = _developed(video_frames(item, camera.certificate), camera, public_name(item))
            elif isinstance(item, str | os.PathLike) and is_video(path := user_path(item)):
                frames = _developed(video_frames(path), camera, str(path), path)
            else:
                frames = [_still(item, place, camera)]
            yield from frames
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


def _still(item: Any, place: int, camera: Camera) -> Frame:
    """The frame of an image, or of a pair of image and time."""
    time = place / camera.fps if camera.fps else None
    if isinstance(item, tuple | list) and len(item) == 2:
        item, seconds = item
        if not isinstance(seconds, Real) or not math.isfinite(seconds):
            raise InputError(f"Item {place} must be a pair of an image and its time in seconds, in that order.")
        time = float(seconds)
    if isinstance(item, str | os.PathLike) and os.path.isdir(item) and _is_locked(Path(item)):  # noqa: PTH112
        raise locked_folder(Path(item))
    return replace(camera.capture(item), index=place, time=time, rate=camera.fps)


def _is_locked(folder: Path) -> bool:
    return bool(walk(folder, depth=0).locked)


def _developed(shots: Iterator[VideoFrame], camera: Camera, name: str, source: Path | None = None) -> Iterator[Frame]:
    for index, shot in enumerate(shots):
        frame = camera.to_frame(shot.pixels, name, shot.white)
        if camera.bit_depth is None and uses_16_bits(frame.pixels):
            camera = replace(camera, bit_depth=16)  # one video has one depth, so its later frames may be dark
        frame.source, frame.index, frame.rate = source, index, camera.fps or shot.rate
        frame.time = index / camera.fps if camera.fps else shot.time
        yield frame


def batch_frames(frames: Iterable[Frame], size: int) -> Iterator[list[Frame]]:
    """Groups of up to `size` frames. The frames before a bad file still come out before its error."""
    batch: list[Frame] = []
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
