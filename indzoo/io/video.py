"""Reading video files, streams and cameras, a frame at a time."""

import time
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from indzoo.errors import InputError
from indzoo.images.pixels import check_shape, upright
from indzoo.images.reading import too_large
from indzoo.io.containers import is_incomplete
from indzoo.io.files import is_url, public_name, user_path
from indzoo.io.video_writer import video_writer

__all__ = ["VideoFrame", "camera_frames", "frame_count", "read_video", "video_frames", "video_writer"]

_STREAM_TIMEOUT_SECONDS = 10
_STREAM_OPTIONS = {"analyzeduration": "1", "fpsprobesize": "0"}  # start without delay
_ENCRYPTED = ("https:", "rtsps:", "rtmps:")
_UNTIMED_STREAMS = ("mpjpeg", "mjpeg", "jpeg_pipe", "h264", "hevc")


class VideoFrame(NamedTuple):
    pixels: np.ndarray
    time: float
    """Seconds from the first frame."""
    rate: float | None
    white: int | None = None
    """The full scale of 16-bit pixels, if the video states it."""


def read_video(path: Path) -> Iterator[tuple[np.ndarray, float]]:
    """Each frame as a player shows it, with its time in seconds. Frames are RGB; deep ones are uint16, and may be grey.

    A cut or damaged video raises after the frames that could be read.
    """
    return ((shot.pixels, shot.time) for shot in video_frames(user_path(path)))


def frame_count(path: Path) -> int:
    """The number of frames that the file's header suggests, or 0."""
    try:
        with _open(user_path(path)) as container:
            stream = container.streams.best("video")
            return stream.frames or round((container.duration or 0) / 1e6 * (stream.average_rate or 0))
    except InputError:
        return 0


def video_frames(source: Path | str, certificate: Path | None = None) -> Iterator[VideoFrame]:
    """The frames of a file, or of a stream's URL. `certificate` is a PEM file that an encrypted stream may show."""
    from av.video.reformatter import VideoReformatter

    from indzoo.io.decoding import Decoder

    name, read = public_name(source), 0
    with _open(source, certificate) as container:
        decoder, reformatter = Decoder(container, is_url(source)), VideoReformatter()
        by_clock = decoder.live and decoder.format in _UNTIMED_STREAMS
        aspect = float(decoder.stream.sample_aspect_ratio or 1)
        try:
            for read, frame in enumerate(decoder.frames(), 1):
                if read == 1:
                    orientation, start = _orientation(frame), time.perf_counter()
                width = max(1, round(frame.width * aspect))
                check_shape((frame.height, width), name)
                pixels, white = _pixels(frame, width, reformatter)
                seconds = time.perf_counter() - start if by_clock and read > 1 else decoder.time
                yield VideoFrame(upright(pixels, orientation), seconds, decoder.rate, white)
        except MemoryError:
            raise too_large(name) from None
    if read == 0:
        raise InputError(f"{name} has no frame that can be decoded. It may be cut off or damaged.")
    if decoder.damaged_at is not None or (isinstance(source, Path) and is_incomplete(source, decoder.format)):
        where = "" if decoder.damaged_at is None else f", from {decoder.damaged_at:.2f} s on"
        remedy = "Check the connection." if decoder.live else "Copy or record it again."
        raise InputError(f"{name} ends early or is damaged{where}; {read} frames could be read. {remedy}")


def camera_frames(index: int) -> Iterator[VideoFrame]:
    """The frames of a camera that is plugged into this computer, timed as they arrive."""
    device = cv2.VideoCapture(index)
    try:
        device.set(cv2.CAP_PROP_BUFFERSIZE, 1)  # a slow model then skips frames, and doesn't fall behind
        rate = device.get(cv2.CAP_PROP_FPS)
        for read in count():
            pixels, now = device.read()[1], time.perf_counter()
            if pixels is None:
                trouble = f"stopped after {read} frames" if read else "won't open"
                raise InputError(f"Camera {index} {trouble}. Check that it is plugged in, and not in use elsewhere.")
            if read == 0:
                start = now
            yield VideoFrame(cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB), now - start, rate if rate > 0 else None)
    finally:
        device.release()


def _open(source: Path | str, certificate: Path | None = None) -> Any:
    import av

    name = public_name(source)
    try:
        if isinstance(source, Path):
            container = av.open(source)
        else:
            options = _stream_options(source, certificate)
            container = av.open(source, container_options=options, timeout=_STREAM_TIMEOUT_SECONDS)
    except (av.FFmpegError, OSError) as error:
        cause = error.strerror  # the whole message would hold the URL
    else:
        stream = container.streams.best("video")
        if stream is not None and stream.codec_context is not None:
            return container
        container.close()
        cause = "it has no picture in a known codec"
    doubts = "Check its address and login." if is_url(source) else "It may be empty, cut off or in an unknown format."
    if str(source).lower().startswith(_ENCRYPTED):
        doubts += " If the camera's certificate is self-signed, it is refused until you give its file: certificate=."
    raise InputError(f"{name} won't open as a video ({cause}). {doubts}")


def _stream_options(url: str, certificate: Path | None) -> dict[str, str]:
    options = dict(_STREAM_OPTIONS)
    if url.lower().startswith("rtsp"):
        options["rtsp_flags"] = "prefer_tcp"
    if certificate:
        options["ca_file"] = str(certificate)
    return options


def _pixels(frame: Any, width: int, reformatter: Any) -> tuple[np.ndarray, int | None]:
    """The frame with square pixels, and its white if the format states it. Deep frames are spread over 16 bits."""
    form = frame.format
    bits = form.bits_per_pixel if form.is_bayer else form.components[0].bits
    deep_form = "gray16le" if len(form.components) < 3 else "rgb48le"
    shown = reformatter.reformat(
        frame, width, frame.height, deep_form if bits > 8 else "rgb24", interpolation="BICUBIC", threads=1
    )
    pixels = shown.to_ndarray()
    if shown is frame:  # the decoder may build the next frame from this buffer
        pixels = pixels.copy()
    return pixels, 65535 if bits > 8 and bits != 16 else None  # 16 stored bits often hold 10 or 12


def _orientation(frame: Any) -> int:
    """The EXIF orientation that does what the video's display matrix asks for."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return 1
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    if abs(b) > abs(a):
        return {(False, False): 5, (True, False): 6, (True, True): 7, (False, True): 8}[c < 0, b < 0]
    return {(False, False): 1, (True, False): 2, (True, True): 3, (False, True): 4}[a < 0, d < 0]
