"""DICOM, and its industrial form DICONDE, as a viewer shows them."""

from pathlib import Path
from typing import Any

import numpy as np

from indzoo.errors import InputError
from indzoo.images.pixels import Picture, check_shape, narrowed, widened


def read_dicom(path: Path) -> Picture:
    from pydicom import dcmread, pixels, uid

    data = dcmread(path, force=True)
    if "PixelData" not in data:
        raise InputError(f"{path} holds no DICOM picture of whole numbers. It may be a report, an index or cut off.")
    check_shape((data.Rows, data.Columns), str(path))
    if int(data.get("NumberOfFrames") or 1) > 1:
        raise InputError(f"{path} holds several frames. Save each frame as an image of its own.")
    syntax = data.file_meta.setdefault("TransferSyntaxUID", uid.ImplicitVRLittleEndian).value
    if not pixels.get_decoder(syntax).is_available:
        raise InputError(f"{path} is compressed as {syntax.name}. Export it uncompressed, or install python-gdcm.")
    stored = data.pixel_array
    if data.PhotometricInterpretation == "PALETTE COLOR":
        return Picture(pixels.apply_color_lut(stored, data))
    negative = data.PhotometricInterpretation == "MONOCHROME1" or data.get("PresentationLUTShape") == "INVERSE"
    if stored.ndim == 2 and data.get("VOILUTSequence"):
        shown = pixels.apply_voi(pixels.apply_modality_lut(stored, data).round().astype(np.int32), data)
        return widened(shown, 2 ** data.VOILUTSequence[0].LUTDescriptor[2] - 1, negative)
    if stored.ndim == 2 and data.get("WindowWidth") and data.get("WindowCenter") is not None:
        return widened(_windowed(pixels.apply_modality_lut(stored, data), data), 1, negative)
    negative ^= float(data.get("RescaleSlope") or 1) < 0
    return _whole_range(stored, data.BitsStored, negative, path)


def _windowed(values: np.ndarray, data: Any) -> np.ndarray:
    """The file's first window, from 0 to 1 (DICOM part 3, C.11.2.1.2)."""
    centre, width = (float(np.ravel(value)[0]) for value in (data.WindowCenter, data.WindowWidth))
    values, function = values.astype(np.float32), data.get("VOILUTFunction")
    if function == "SIGMOID":
        return 0.5 + 0.5 * np.tanh(2 * (values - centre) / width)
    if function != "LINEAR_EXACT" and width > 1:
        centre, width = centre - 0.5, width - 1
    return (values - centre) / width + 0.5


def _whole_range(stored: np.ndarray, bits: int, negative: bool, path: Path) -> Picture:
    """With no window, a viewer shows all that the stored bits can hold."""
    if stored.dtype.kind == "i" and stored.min() < 0 and bits <= 16:
        if int(stored.max()) - int(stored.min()) < 2**bits / 4:
            raise InputError(f"{path} holds signed values and no window to show them in. Export it with a window.")
        return widened(stored.astype(np.int32) + 2 ** (bits - 1), 2**bits - 1, negative)
    if stored.dtype == np.uint8 and bits == 8:
        return Picture(stored, negative=negative)
    if bits < 16:
        return widened(stored, 2**bits - 1, negative)
    return Picture(narrowed(stored, str(path)), negative=negative)  # 16 stored bits often hold 12 or 14
