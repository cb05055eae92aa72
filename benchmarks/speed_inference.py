"""Inference through every interface."""

import contextlib
import io
import os
import tempfile
from functools import partial
from pathlib import Path
from unittest.mock import patch

import cv2
import numpy as np
from timing import DEVICE, flops, megabytes, seconds

import indzoo
from indzoo import cli
from indzoo.images import to_grey, write_image
from indzoo.io.files import find_files
from indzoo.networks.precision import has_fast_bf16

type Size = tuple[int, int]  # height and width

# Small, usual and large. Only the usual size was looked at while tuning.
SIZES = {
    "tool-sr": [(157, 211), (400, 533), (1453, 1931)],
    "sheet-defect-net": [(83, 97), (128, 128), (1024, 2048)],
    "pool-hed": [(240, 320), (768, 768), (2048, 2448)],
    "belt-cyclegan": [(200, 300), (1080, 1920), (13600, 2469)],
}
FOLDERS = {
    "tool-sr": "tools/val",
    "sheet-defect-net": "x-sdd/val",
    "pool-hed": "pool/labelled",
    "belt-cyclegan": "tyre",
}
our_seconds = partial(seconds, budget=1, long=2)  # a cold run can only count against us


def family(name: str) -> str:
    return name.removesuffix("-paper")


def picture(data: Path, name: str, size: Size) -> np.ndarray:
    """Returns a real 8-bit RGB image. A tool or weld is resized; sheet and tyres keep their scale, and repeat."""
    pixels = cv2.imread(str(find_files(data / FOLDERS[family(name)])[0]), cv2.IMREAD_COLOR_RGB)
    if family(name) in ("tool-sr", "pool-hed"):
        return cv2.resize(pixels, size[::-1], interpolation=cv2.INTER_AREA)
    missing = [(0, max(0, wanted - side)) for wanted, side in zip((*size, 3), pixels.shape, strict=True)]
    return np.pad(pixels, missing, mode="wrap")[: size[0], : size[1]].copy()


def files_in(folder: str, image: np.ndarray, count: int) -> None:
    write_image(Path(folder, "0.png"), image)
    for number in range(1, count):
        os.link(Path(folder, "0.png"), Path(folder, f"{number}.png"))


def predict_figures(data: Path, name: str, size: Size, formats: bool) -> dict[str, float]:
    """Measures the seconds for an image in memory and for a file of a folder, the arithmetic, and the peak memory."""
    colour = picture(data, name, size)
    grey, before = to_grey(colour), megabytes("VmRSS")
    model = indzoo.load(name).to(DEVICE)
    figures = {"predict": our_seconds(lambda: model.predict(grey)), "MB": megabytes() - before}
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as out:
        count = int(np.clip(0.4 / figures["predict"], 1, 256))
        files_in(folder, grey, count)
        figures["stream"] = our_seconds(lambda: sum(1 for _ in model.stream(folder))) / count
        if formats:
            # Loading belongs to the start-up, which is timed by itself.
            with contextlib.redirect_stdout(io.StringIO()), patch("indzoo.load", lambda _: model):
                figures["CLI"] = our_seconds(lambda: cli.run(["predict", name, folder, "--out", out]))
            figures["CLI"] /= count
    if formats:
        for kind, image in {"colour": colour, "16-bit": grey * np.uint16(257), "both": colour * np.uint16(257)}.items():
            image.flat[0] = np.iinfo(image.dtype).max  # or a dark image would be refused as 12-bit data
            figures[kind] = our_seconds(lambda image=image: model.predict(image))
        piece = grey[:2048]
        figures["FLOP"] = flops(lambda: model.predict(piece)) * len(grey) / len(piece)
        figures["bf16"] = model.mixed_precision and has_fast_bf16(model.device)
    return figures


def export(name: str, path: Path) -> None:
    indzoo.load(name).export_onnx(path)


def onnx_seconds(data: Path, name: str, size: Size, path: Path) -> float:
    """Times the exported file's `predict`, on the CPU."""
    model, grey = indzoo.load(path), to_grey(picture(data, name, size))
    return our_seconds(lambda: model.predict(grey))
