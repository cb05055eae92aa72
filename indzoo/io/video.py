"""Reading video files, streams and cameras, a frame at a time."""

import time
from collections.abc import Generator
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from indzoo.errors import InputError, too_large
from indzoo.io.containers import is_incomplete
from indzoo.io.files import is_url, public_name, user_path
from indzoo.io.formats import check_pixel_count
from indzoo.io.live import keep_up

_STREAM_TIMEOUT_SECONDS = 10
_STREAM_OPTIONS = {"analyzeduration": "1", "fpsprobesize": "0"}  # start without delay
_UNTIMED_STREAMS = ("mpjpeg", "mjpeg", "jpeg_pipe", "h264", "hevc")


class VideoFrame(NamedTuple):
    """A frame as a player shows it. Its pixels are RGB; deep ones are uint16, and may be grey."""

    pixels: np.ndarray
    number: int
    """Its place in the video, which counts the frames of a live source that were skipped."""
    time: float
    """Seconds from the first frame."""
    rate: float | None
    white: int | None = None
    """The full scale of 16-bit pixels, if the video states it."""


def is_encrypted(source: Path | str) -> bool:
    return str(source).lower().startswith(("https:", "rtsps:", "rtmps:"))


def frame_count(path: Path) -> int:
    """Returns the number of frames that the file's header suggests, or 0."""
    try:
        with _open(user_path(path)) as container:
            stream = container.streams.best("video")
            return stream.frames or round((container.duration or 0) / 1e6 * (stream.average_rate or 0))
    except InputError:
        return 0


def video_frames(source: Path | str, certificate: Path | None = None) -> Generator[VideoFrame]:
    """Yields the frames of a file or a URL. A cut or damaged video raises after those that could be read.

    `certificate` is a PEM file that an encrypted stream may show.
    """
    container = _open(source, certificate)
    # A recording waits for its reader. Some cameras give their endless MJPEG a made-up length.
    has_an_end = bool(container.size or container.duration) and container.format.name != "mpjpeg"
    is_recording = not is_url(source) or has_an_end
    frames = _decode(container, source, is_recording)
    yield from frames if is_recording else keep_up(frames, public_name(source))


def camera_frames(index: int, size: tuple[int, int] | None = None) -> Generator[VideoFrame]:
    """Yields the frames of a camera that is plugged into this computer, after asking it for a width and height."""
    return keep_up(_capture(index, size), f"Camera {index}")


def _decode(container: Any, source: Path | str, is_recording: bool) -> Generator[VideoFrame]:
    """Yields the frames of an open container, and closes it."""
    from av.video.reformatter import VideoReformatter

    from indzoo.io.decoding import Decoder

    name, read = public_name(source), 0
    with container:
        decoder, reformatter = Decoder(container, is_url(source)), VideoReformatter()
        by_clock = not is_recording and decoder.format in _UNTIMED_STREAMS
        aspect = float(decoder.stream.sample_aspect_ratio or 1)
        try:
            for read, frame in enumerate(decoder.frames(), 1):
                now = time.perf_counter()
                if read == 1:
                    matrix, start = _display_matrix(frame), now
                width = max(1, round(frame.width * aspect))
                check_pixel_count(frame.height, width, name)
                pixels, white = _pixels(frame, width, reformatter)
                seconds = now - start if by_clock else decoder.time
                yield VideoFrame(_turn(pixels, matrix), read - 1, seconds, decoder.rate, white)
        except MemoryError:
            raise too_large(name) from None
    if read == 0:
        raise InputError(f"{name} has no frame that can be decoded. It may be cut off or damaged.")
    if decoder.damaged_at is not None or (isinstance(source, Path) and is_incomplete(source, decoder.format)):
        where = "" if decoder.damaged_at is None else f", from {decoder.damaged_at:.2f} s on"
        remedy = "Check the connection." if decoder.live else "Copy or record it again."
        raise InputError(f"{name} ends early or is damaged{where}; {read} frames could be read. {remedy}")


def _capture(index: int, size: tuple[int, int] | None) -> Generator[VideoFrame]:
    """Yields a camera's frames, timed as they arrive."""
    device = cv2.VideoCapture(index)
    try:
        if size is not None:  # a driver takes the nearest size that it has, so `Camera` checks the frames
            device.set(cv2.CAP_PROP_FRAME_WIDTH, size[0])
            device.set(cv2.CAP_PROP_FRAME_HEIGHT, size[1])
        rate = device.get(cv2.CAP_PROP_FPS)
        for read in count():
            _, pixels = device.read()
            now = time.perf_counter()
            if pixels is None:
                trouble = f"stopped after {read} frames" if read else "won't open"
                raise InputError(f"Camera {index} {trouble}. Check that it is plugged in, and not in use elsewhere.")
            if read == 0:
                start = now
            yield VideoFrame(cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB), read, now - start, rate if rate > 0 else None)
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
    if is_encrypted(source):
        doubts += " If the camera's certificate is self-signed, it is refused until you give its file as certificate."
    raise InputError(f"{name} won't open as a video ({cause}). {doubts}")


def _stream_options(url: str, certificate: Path | None) -> dict[str, str]:
    options = dict(_STREAM_OPTIONS)
    if url.lower().startswith("rtsp"):
        options["rtsp_flags"] = "prefer_tcp"
    if certificate:
        options["ca_file"] = str(certificate)
    return options


def _pixels(frame: Any, width: int, reformatter: Any) -> tuple[np.ndarray, int | None]:
    """Returns square pixels, and their white if the format states it. Deep frames are spread over 16 bits."""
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


def _display_matrix(frame: Any) -> np.ndarray:
    """Returns the 2x2 matrix by which the video asks to be turned and mirrored."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    return np.eye(2) if matrix is None else np.frombuffer(bytes(matrix), np.int32).reshape(3, 3)[:2, :2]


def _turn(pixels: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Applies a display matrix, to the nearest quarter turn."""
    (across, x_to_y), (y_to_x, down) = matrix.tolist()
    if abs(x_to_y) > abs(across):
        pixels, across, down = pixels.swapaxes(0, 1), y_to_x, x_to_y
    if across < 0:
        pixels = pixels[:, ::-1]
    if down < 0:
        pixels = pixels[::-1]
    return np.ascontiguousarray(pixels)
