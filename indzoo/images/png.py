"""Writing PNG quickly. With OpenCV's encoder, a result's pictures take longer than the network does."""

import struct
from typing import BinaryIO

import numpy as np
from isal import isal_zlib as zlib  # five times as fast as zlib, with the same interface

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_COLOUR_TYPES = {1: 0, 2: 4, 3: 2, 4: 6}  # PNG's numbers for grey, grey with alpha, RGB and RGBA
_UP = 2  # the filter that stores each row's difference from the one above
_STRIP_BYTES = 2**18  # stays in the processor's cache


def write_png(file: BinaryIO, pixels: np.ndarray) -> None:
    """Writes uint8 or uint16, HxW or HxWxC with up to four channels in RGB order."""
    height, width, channels = np.atleast_3d(pixels).shape
    file.write(_SIGNATURE)
    _write_chunk(file, b"IHDR", struct.pack(">IIBB3x", width, height, 8 * pixels.itemsize, _COLOUR_TYPES[channels]))
    above = np.zeros(width * channels * pixels.itemsize, np.uint8)
    compressor, step = zlib.compressobj(1), max(1, _STRIP_BYTES // len(above))
    for top in range(0, height, step):
        strip = np.ascontiguousarray(pixels[top : top + step], pixels.dtype.newbyteorder(">"))
        rows = strip.view(np.uint8).reshape(len(strip), -1)
        filtered = np.empty((len(rows), 1 + len(above)), np.uint8)
        filtered[:, 0] = _UP
        np.subtract(rows[0], above, out=filtered[0, 1:])
        np.subtract(rows[1:], rows[:-1], out=filtered[1:, 1:])
        above = rows[-1]
        if data := compressor.compress(filtered):
            _write_chunk(file, b"IDAT", data)
    _write_chunk(file, b"IDAT", compressor.flush())
    _write_chunk(file, b"IEND", b"")


def _write_chunk(file: BinaryIO, kind: bytes, data: bytes) -> None:
    file.writelines([struct.pack(">I", len(data)), kind, data, struct.pack(">I", zlib.crc32(data, zlib.crc32(kind)))])
