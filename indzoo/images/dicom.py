"""DICOM, and its industrial form DICONDE, as a viewer shows them."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from indzoo.errors import InputError
from indzoo.images.pixels import Picture, check_shape, narrow, widen

# pydicom has no decoder of its own for these transfer syntaxes, which X-ray software favours. FFmpeg has.
_JPEG_CODECS = {
    "1.2.840.10008.1.2.4.51": "mjpeg",  # of this one, it decodes only the 8-bit form
    "1.2.840.10008.1.2.4.57": "mjpeg",
    "1.2.840.10008.1.2.4.70": "mjpeg",
    "1.2.840.10008.1.2.4.80": "jpegls",
    "1.2.840.10008.1.2.4.81": "jpegls",
}


def read_dicom(path: Path) -> Picture:
    from pydicom import dcmread, pixels, uid

    data = dcmread(path, force=True)
    if "PixelData" not in data:
        raise InputError(f"{path} holds no DICOM picture of whole numbers. It may be a report, an index or cut off.")
    check_shape((data.Rows, data.Columns), str(path))
    if int(data.get("NumberOfFrames") or 1) > 1:
        raise InputError(f"{path} holds several frames. Save each frame as an image of its own.")
    syntax = data.file_meta.setdefault("TransferSyntaxUID", uid.ImplicitVRLittleEndian).value
    is_deep_jpeg = syntax == uid.JPEGExtended12Bit and data.BitsStored > 8
    if pixels.get_decoder(syntax).is_available and not is_deep_jpeg:
        stored = data.pixel_array
    elif (decoded := _decode_jpeg(data, _JPEG_CODECS.get(syntax))) is not None:
        stored = decoded
    else:
        form = f"{data.BitsStored}-bit {syntax.name}"
        raise InputError(f"{path} is compressed as {form}, which indzoo doesn't read. Export it uncompressed.")
    return replace(_as_shown(stored, data, path), aspect=_aspect(data))


def _aspect(data: Any) -> float:
    """Returns a pixel's width over its height. A detector's spacing is measured, so even a small difference counts."""
    for name in ("PixelSpacing", "ImagerPixelSpacing", "PixelAspectRatio"):
        sides = np.ravel(data.get(name) or []).astype(float)
        if len(sides) == 2 and sides.min() > 0:
            height, width = sides.tolist()
            return width / height
    return 1


def _as_shown(stored: np.ndarray, data: Any, path: Path) -> Picture:
    """Applies the file's palette, look-up table or window to its stored values."""
    from pydicom import pixels

    if data.PhotometricInterpretation == "PALETTE COLOR":
        return Picture(pixels.apply_color_lut(stored, data))
    negative = data.PhotometricInterpretation == "MONOCHROME1" or data.get("PresentationLUTShape") == "INVERSE"
    if stored.ndim == 2 and data.get("VOILUTSequence"):
        shown = pixels.apply_voi(pixels.apply_modality_lut(stored, data).round().astype(np.int32), data)
        return widen(shown, 2 ** data.VOILUTSequence[0].LUTDescriptor[2] - 1, negative)
    if stored.ndim == 2 and data.get("WindowWidth") and data.get("WindowCenter") is not None:
        return widen(_apply_window(pixels.apply_modality_lut(stored, data), data), 1, negative)
    negative ^= float(data.get("RescaleSlope") or 1) < 0
    return _whole_range(stored, data.BitsStored, negative, path)


def _decode_jpeg(data: Any, codec: str | None) -> np.ndarray | None:
    import av
    from pydicom.encaps import get_frame

    if codec is None or data.SamplesPerPixel != 1:
        return None
    jpeg = get_frame(data.PixelData, 0, number_of_frames=1)
    if codec == "mjpeg" and _precision(jpeg) == 16:  # FFmpeg fails on some sound files of this depth
        return None
    decoder: Any = av.CodecContext.create(codec, "r")
    decoder.options = {"err_detect": "explode"}
    [frame] = decoder.decode(av.Packet(jpeg))
    stored = frame.to_ndarray()
    stored = stored >> (8 * stored.itemsize - _precision(jpeg))  # FFmpeg puts them in the top bits
    if data.PixelRepresentation == 1:  # two's complement
        half = 2 ** (data.BitsStored - 1)
        return (stored.astype(np.int32) + half) % (2 * half) - half
    return stored


def _precision(jpeg: bytes) -> int:
    """Returns the bits of a sample, from the header of a JPEG or JPEG-LS."""
    place = 2
    while jpeg[place + 1] not in (0xC0, 0xC1, 0xC3, 0xF7):
        place += 2 + int.from_bytes(jpeg[place + 2 : place + 4])
    return jpeg[place + 4]


def _apply_window(values: np.ndarray, data: Any) -> np.ndarray:
    """Maps the file's first window to the range from 0 to 1 (DICOM part 3, C.11.2.1.2)."""
    centre, width = (float(np.ravel(value)[0]) for value in (data.WindowCenter, data.WindowWidth))
    values, function = values.astype(np.float32), data.get("VOILUTFunction")
    if function == "SIGMOID":
        return 0.5 + 0.5 * np.tanh(2 * (values - centre) / width)
    if function != "LINEAR_EXACT" and width > 1:
        centre, width = centre - 0.5, width - 1
    return (values - centre) / width + 0.5


def _whole_range(stored: np.ndarray, bits: int, negative: bool, path: Path) -> Picture:
    """Returns all that the stored bits can hold, as a viewer shows a file with no window."""
    if stored.dtype.kind == "i" and stored.min() < 0 and bits <= 16:
        if int(stored.max()) - int(stored.min()) < 2**bits / 4:
            raise InputError(f"{path} holds signed values and no window to show them in. Export it with a window.")
        return widen(stored.astype(np.int32) + 2 ** (bits - 1), 2**bits - 1, negative)
    if stored.dtype == np.uint8 and bits == 8:
        return Picture(stored, negative=negative)
    if bits < 16:
        return widen(stored, 2**bits - 1, negative)
    return Picture(narrow(stored, str(path)), negative=negative)  # 16 stored bits often hold 12 or 14
