"""Writing the files of cameras and detectors, through other libraries than indzoo."""

from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pydicom

H264 = {"preset": "veryfast", "g": "10"}


def record(name, frames, codec="libx264", rate=25, form="yuv420p", ticks=None, sound=0, set_up=None, **muxing):
    """Writes a video of these frames, with `sound` seconds of silence, and returns its path."""
    with av.open(name, "w", container_options=muxing) as file:
        stream = file.add_stream(codec, Fraction(str(rate)), H264 if codec == "libx264" else {"g": "10", "b": "2M"})
        stream.codec_context.height, stream.codec_context.width = frames[0].shape[:2]
        stream.codec_context.pix_fmt = form
        audio = file.add_stream("aac", 8000, layout="mono") if sound else None
        if set_up:
            set_up(stream)
        for tick, pixels in zip(ticks or range(len(frames)), frames, strict=True):
            frame = av.VideoFrame.from_ndarray(pixels, form if pixels.ndim == 2 else "rgb24")
            frame.pts = tick
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
        if audio:
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 8000 * sound), np.float32), "fltp", "mono")
            silence.sample_rate, silence.pts = 8000, 0
            file.mux(audio.encode(silence) + audio.encode())
    return Path(name)


def dicom(path, pixels, bits, photometric="MONOCHROME2", **tags):
    """Writes an uncompressed DICOM file, and returns its path."""
    data = pydicom.Dataset()
    data.SOPClassUID = "1.2.840.10008.5.1.4.1.1.1.1"
    data.set_pixel_data(pixels, photometric, bits)
    data.update(tags)
    data.save_as(path, enforce_file_format=True)
    return path
