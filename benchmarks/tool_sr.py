"""ToolSR's figures.

python benchmarks/tool_sr.py DATA
"""

from pathlib import Path

import cv2
import numpy as np
import torch
from common import run, table
from torch.nn import functional as F

import indzoo
from indzoo.io.files import find_files
from indzoo.metrics import LPIPS, PSNR, SSIM
from indzoo.networks.pixels import shrink

NAMES = ("tool-sr", "tool-sr-paper")


def tensor(pixels: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(np.atleast_3d(pixels) / np.float32(255)).permute(2, 0, 1)[None]


def methods() -> dict:
    models = {name: indzoo.load(name) for name in NAMES}
    bicubic = {"bicubic": lambda low: cv2.resize(low, None, fx=3, fy=3, interpolation=cv2.INTER_CUBIC)}
    return bicubic | {name: lambda low, model=model: model.predict(low).image for name, model in models.items()}


def pairs(folder: Path, noise: float) -> list[tuple[np.ndarray, np.ndarray]]:
    """8-bit grey, a centre crop of at most 900x900, antialiased bicubic, Gaussian noise, and rounding."""
    rng, found = np.random.default_rng(0), []
    for path in find_files(folder):
        sharp = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)
        rows, columns = (min(side, 900) // 3 * 3 for side in sharp.shape)
        top, left = (sharp.shape[0] - rows) // 2, (sharp.shape[1] - columns) // 2
        sharp = sharp[top : top + rows, left : left + columns]
        low = shrink(tensor(sharp), 3)[0, 0].numpy() * 255
        found.append((np.rint(low + rng.normal(0, noise, low.shape)).clip(0, 255).astype(np.uint8), sharp))
    return found


def quality(data: Path) -> dict:
    rows, gains, enlargers = {}, {}, methods()
    for kind, noise in (("clean", 0), ("noisy", 4)):
        images = pairs(data / "tools/test", noise)
        psnr = {}
        for name, enlarge in enlargers.items():
            outputs = [(tensor(enlarge(low)), tensor(sharp)) for low, sharp in images]
            psnr[name] = np.array([float(PSNR(3)(*pair)) for pair in outputs])
            row = rows.setdefault(name, {})
            row[f"{kind} dB"] = round(float(psnr[name].mean()), 3)
            for metric in (SSIM(3), LPIPS()):
                row[f"{kind} {type(metric).__name__}"] = round(float(np.mean([metric(*pair) for pair in outputs])), 4)
        for name in NAMES:
            gains[f"{name}, {kind}"] = dict(zip(map(str, range(1, 99)), psnr[name] - psnr["bicubic"], strict=False))
    table(rows)
    print("Gain over bicubic in dB, image by image:\n")
    table(gains, 2)
    return {name: {"tools/test (real, 6 images of 3 unseen tools)": rows[name]} for name in NAMES}


def set5_pairs(folder: Path) -> list[tuple[torch.Tensor, torch.Tensor]]:
    """The literature's protocol: studio-range Y rounded to 8 bits, and an unrounded low-resolution image."""
    lumas = (16 + indzoo.read_image(path) @ np.array([65.481, 128.553, 24.966]) / 255 for path in find_files(folder))
    sharps = (tensor(np.rint(y[: len(y) // 3 * 3, : y.shape[1] // 3 * 3]).astype(np.uint8)) for y in lumas)
    return [(shrink(sharp, 3), sharp) for sharp in sharps]


def set5(data: Path) -> None:
    """The weights saw no photographs, so this shows how they fare on other subjects."""
    rows, models = {}, {name: indzoo.load(name) for name in NAMES}
    enlargers = {"bicubic": lambda low: F.interpolate(low, scale_factor=3, mode="bicubic", antialias=True)} | models
    for name, enlarge in enlargers.items():
        metrics = {"dB": PSNR(3), "SSIM": SSIM(3)}
        for low, sharp in set5_pairs(data / "set5"):
            for metric in metrics.values():
                metric.update(enlarge(low).detach(), sharp)
        rows[name] = {key: float(metric.compute()) for key, metric in metrics.items()}
    table(rows, 4)


if __name__ == "__main__":
    run(__doc__, quality=quality, set5=set5)
