"""Writing films that play in a browser, even when the writing is stopped."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from itertools import count
from pathlib import Path

import cv2
import numpy as np

from indzoo.io.containers import mp4_boxes
from indzoo.io.files import replacing, user_path

# What browsers' H.264 decoders take.
_LONGEST_SIDE, _SHORTEST_SIDE, _MOST_PIXELS = 4096, 16, 3840 * 2160
_FRAGMENT_FRAMES = 30  # the most that a killed process loses
_ENCODER = {"preset": "ultrafast", "tune": "zerolatency", "crf": "23", "g": str(_FRAGMENT_FRAMES)}
_BT601 = 6  # FFmpeg's number for the colour matrix that OpenCV uses


@contextmanager
def video_writer(path: Path, rate: float, size: tuple[int, int]) -> Iterator[Callable[[np.ndarray], None]]:
    """Gives a function that adds an 8-bit RGB frame of `size` (height, width) to an H.264 MP4. Beyond 4K it is shrunk.

    The file is written in place, in fragments that each play, so whatever stops the work, the film so far is kept.
    """
    import av

    path = user_path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    shrink = min(1, _LONGEST_SIDE / max(size), math.sqrt(_MOST_PIXELS / math.prod(size)))
    height, width = (max(1, round(side * shrink)) for side in size)
    below, beside = (max(side % 2, _SHORTEST_SIDE - side) for side in (height, width))  # the codec takes even sides
    options = {"movflags": "frag_keyframe+empty_moov+default_base_moof", "flush_packets": "1"}
    container = av.open(str(path.absolute()), "w", "mp4", container_options=options)
    stream = container.add_stream("libx264", Fraction(rate).limit_denominator(1001), _ENCODER)
    codec = stream.codec_context
    codec.height, codec.width, codec.pix_fmt = height + below, width + beside, "yuv420p"
    codec.colorspace = _BT601
    numbers = count()
    failed = False

    def add_frame(pixels: np.ndarray) -> None:
        nonlocal failed
        if pixels.shape[:2] != (height, width):
            pixels = cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA)
        if below or beside:
            pixels = cv2.copyMakeBorder(pixels, 0, below, 0, beside, cv2.BORDER_REPLICATE)
        frame = av.VideoFrame.from_numpy_buffer(cv2.cvtColor(pixels, cv2.COLOR_RGB2YUV_I420), "yuv420p")
        frame.pts = next(numbers)
        try:
            container.mux(stream.encode(frame))
        except (av.FFmpegError, OSError) as error:
            failed = True
            raise OSError(error.errno, error.strerror, str(path)) from None

    try:
        yield add_frame
    finally:
        with suppress(av.FFmpegError, OSError):  # it reports only some failures, so the file itself is checked
            container.close()
        complete = _keep_whole_fragments(path)
        with suppress(av.FFmpegError, OSError):  # with no room for a copy, the fragments will do
            _join_fragments(path)
    if not complete and not failed and next(numbers):
        raise OSError(f"{path} lacks its end. The disk may be full")


def _keep_whole_fragments(path: Path) -> bool:
    """Drops what a full disk left half written, and says whether the film was written to its end."""
    if not path.exists():
        return False
    size = path.stat().st_size
    with path.open("r+b") as file:
        ends = {kind: end for kind, end in mp4_boxes(file) if end <= size}
        file.truncate(ends.get(b"mdat", 0))
    if b"mdat" not in ends:
        path.unlink()
    return b"mfra" in ends  # the index that follows the last fragment


def _join_fragments(path: Path) -> None:
    """Rewrites the film with one index at its start, so that every player knows its length and can seek."""
    import av

    with replacing(path) as partial:
        with (
            av.open(str(path.absolute())) as fragments,
            av.open(str(partial.absolute()), "w", "mp4", container_options={"movflags": "faststart"}) as film,
        ):
            stream = film.add_stream_from_template(fragments.streams.video[0])
            for packet in fragments.demux():
                if packet.size:
                    packet.stream = stream
                    film.mux(packet)
        with partial.open("rb") as file:
            ends = dict(mp4_boxes(file))
        if b"moov" not in ends or ends.get(b"mdat") != partial.stat().st_size:  # closing may fail without a word
            raise OSError("the copy is incomplete")
