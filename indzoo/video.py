"""Reading and writing video, a frame at a time."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from indzoo.errors import InputError


def _open(path: Path) -> cv2.VideoCapture:
    # An absolute path keeps FFmpeg from reading a name such as "concat:a.mp4" as a protocol.
    return cv2.VideoCapture(str(path.absolute()), cv2.CAP_FFMPEG)


def frame_count(path: Path) -> int:
    """The number of frames that the file's header promises, or 0."""
    return max(0, int(_open(path).get(cv2.CAP_PROP_FRAME_COUNT)))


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
