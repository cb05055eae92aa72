"""Reading and writing video, a frame at a time."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np

from indzoo.errors import InputError
from indzoo.io.files import replacing


def _open(path: Path) -> cv2.VideoCapture:
    # An absolute path keeps FFmpeg from reading a name such as "concat:a.mp4" as a protocol.
    return cv2.VideoCapture(str(path.absolute()), cv2.CAP_FFMPEG)


def frame_count(path: Path) -> int:
    """The number of frames that the file's header promises, or 0."""
    return max(0, int(_open(path).get(cv2.CAP_PROP_FRAME_COUNT)))


def frame_rate(path: Path) -> float:
    return _open(path).get(cv2.CAP_PROP_FPS) or 25.0


def read_video(path: Path) -> Iterator[tuple[np.ndarray, float]]:
    """Each RGB frame with its time in seconds. A video that ends early raises after its last good frame."""
    video = _open(path)
    try:
        promised, rate = int(video.get(cv2.CAP_PROP_FRAME_COUNT)), video.get(cv2.CAP_PROP_FPS)
        read, time = 0, 0.0
        while (pixels := video.read()[1]) is not None:
            read, time = read + 1, video.get(cv2.CAP_PROP_POS_MSEC) / 1000
            yield cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB, dst=pixels), time
    finally:
        video.release()
    if read == 0:
        raise InputError(f"{path} won't open as a video. It may be missing, empty, cut off or in an unknown format.")
    # Some containers only estimate the count from duration and rate, so the time has to fall short as well.
    if max(read, time * rate + 1) < promised - 1.5:
        raise InputError(f"{path} ends early, after {read} of its {promised} frames. It may be cut off.")


@contextmanager
def video_writer(path: Path, rate: float, size: tuple[int, int]) -> Iterator[Callable[[np.ndarray], None]]:
    """Gives a function that adds an 8-bit RGB frame of `size` (height, width) to an MP4."""
    below, beside = size[0] % 2, size[1] % 2  # the codec takes even sides only
    with replacing(path) as partial:
        codec, even = cv2.VideoWriter.fourcc(*"mp4v"), (size[1] + beside, size[0] + below)
        video = cv2.VideoWriter(str(partial.absolute()), cv2.CAP_FFMPEG, codec, rate, even)

        def add_frame(pixels: np.ndarray) -> None:
            padded = cv2.copyMakeBorder(pixels, 0, below, 0, beside, cv2.BORDER_REPLICATE)
            if not video.isOpened() or video.write(cv2.cvtColor(padded, cv2.COLOR_RGB2BGR, dst=padded)) is False:
                raise OSError(f"Can't write {path}.")

        try:
            yield add_frame
        finally:
            video.release()
