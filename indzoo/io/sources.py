"""What `stream` accepts: a file, folder, glob, video, list or any iterator of images."""

import glob
import os
from collections.abc import Callable, Iterable, Iterator, Sized
from pathlib import Path

from PIL import Image

from indzoo.camera import Camera, Frame
from indzoo.errors import InputError
from indzoo.images import ImageLike
from indzoo.io.files import IMAGE_SUFFIXES, VIDEO_SUFFIXES, PathLike, find_files, is_clutter, natural_key
from indzoo.io.video import frame_count, read_video

Source = ImageLike | Iterable[ImageLike | Frame]
ErrorHandler = Callable[[InputError], None]

_BATCH_PIXELS = 2**22  # keeps a batch's memory bounded when the images are large


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES


def list_files(source: PathLike) -> list[Path]:
    """The images and videos that a file name, folder or glob stands for, in number order."""
    path = Path(source).expanduser()
    suffixes = IMAGE_SUFFIXES | VIDEO_SUFFIXES
    if path.is_dir():
        found = find_files(path, suffixes)
    elif path.exists():
        found = [path]
    elif glob.has_magic(str(path)):
        # The leading folders that exist are taken literally: their names may hold brackets.
        root = next(parent for parent in path.parents if parent.is_dir())
        matches = glob.glob(str(path.relative_to(root)), root_dir=root, recursive=True)  # noqa: PTH207
        wanted = (m for m in map(Path, matches) if m.suffix.lower() in suffixes and not any(map(is_clutter, m.parts)))
        found = sorted((root / match for match in wanted), key=natural_key)
    else:
        raise InputError(f"{path} does not exist.")
    if not found:
        raise InputError(f"No images or videos found in {path}.")
    return found


def list_inputs(source: PathLike, outputs: Path) -> list[Path]:
    """Like `list_files`, less what an earlier run wrote into an output folder inside the source."""
    files, outputs = list_files(source), outputs.resolve()
    if Path(source).is_file():
        return files
    inputs = [file for file in files if not file.parent.resolve().is_relative_to(outputs)]
    if not inputs and (Path(source).resolve() == outputs or not Path(source).is_dir()):
        raise InputError(f"{outputs} holds the input images. Give the results a folder of their own.")
    return inputs or files  # the source may lie in a subfolder of the output folder


def count_frames(files: list[Path]) -> int:
    return sum(frame_count(file) if is_video(file) else 1 for file in files)


def read_frames(source: Source, camera: Camera, on_error: ErrorHandler | None = None) -> Iterator[Frame]:
    """Frames in order. An image's index is its place in the source; a video frame's is its place in the video."""
    items: Iterable[ImageLike | Frame]
    if isinstance(source, str | os.PathLike):
        items = list_files(source)
    elif isinstance(source, Image.Image) or getattr(source, "ndim", 4) < 4 or not isinstance(source, Iterable):
        items = [source]  # type: ignore[list-item]
    else:
        items = source
    for place, item in enumerate(items):
        try:
            if isinstance(item, Frame):
                yield item
            elif isinstance(item, str | os.PathLike) and is_video(Path(item)):
                yield from _video_frames(Path(item), camera)
            else:
                frame = camera.capture(item)
                frame.index = place
                yield frame
        except InputError as error:
            if on_error is None:
                raise
            on_error(error)


def _video_frames(path: Path, camera: Camera) -> Iterator[Frame]:
    for index, (pixels, time) in enumerate(read_video(path)):
        frame = camera.develop(pixels, str(path))
        frame.source, frame.index, frame.time = path, index, time
        yield frame


def is_live(source: Source) -> bool:
    """Whether the next frame may be slow to come, so that nothing should wait for it."""
    return not isinstance(source, Sized | os.PathLike)


def batched(frames: Iterable[Frame], size: int) -> Iterator[list[Frame]]:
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
