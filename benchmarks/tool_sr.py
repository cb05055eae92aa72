"""ToolSR's figures.

python benchmarks/tool_sr.py DATA
"""

import tempfile
import time
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from common import run, table
from lightning import seed_everything
from torch.nn import functional as F

import indzoo
from indzoo.images import write_image
from indzoo.io.files import find_files
from indzoo.metrics import LPIPS, PSNR, SSIM
from indzoo.networks.pixels import shrink
from indzoo.pipelines.tiling import center_crop

NAMES = ("tool-sr", "tool-sr-paper")


def tensor(pixels: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(np.atleast_3d(pixels) / np.float32(255)).permute(2, 0, 1)[None]


def methods() -> dict:
    models = {name: indzoo.load(name) for name in NAMES}
    bicubic = {"bicubic": lambda low: cv2.resize(low, None, fx=3, fy=3, interpolation=cv2.INTER_CUBIC)}
    return bicubic | {name: lambda low, model=model: model.predict(low).image for name, model in models.items()}


def pairs(paths: list[Path], noise: float, scale: int = 3) -> list[tuple[np.ndarray, np.ndarray]]:
    """Makes 8-bit grey pairs: a centre crop of at most 900x900, antialiased bicubic, Gaussian noise, and rounding."""
    rng, found = np.random.default_rng(0), []
    for path in paths:
        sharp = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)
        rows, columns = (min(side, 900) // scale * scale for side in sharp.shape)
        sharp = sharp[center_crop((rows, columns), sharp.shape)]
        low = shrink(tensor(sharp), scale)[0, 0].numpy() * 255
        found.append((np.rint(low + rng.normal(0, noise, low.shape)).clip(0, 255).astype(np.uint8), sharp))
    return found


def quality(data: Path) -> dict:
    rows, gains, enlargers = {}, {}, methods()
    for kind, noise in (("clean", 0), ("noisy", 4)):
        images = pairs(find_files(data / "tools/test"), noise)
        psnr = {}
        for name, enlarge in enlargers.items():
            outputs = [(tensor(enlarge(low)), tensor(sharp)) for low, sharp in images]
            psnr[name] = np.array([float(PSNR(3)(*pair)) for pair in outputs])
            row = rows.setdefault(name, {})
            row[f"{kind} dB"] = round(float(psnr[name].mean()), 3)
            row[f"{kind} SSIM"] = round(float(np.mean([SSIM(3)(*pair) for pair in outputs])), 4)
        for name in NAMES:
            gains[f"{name}, {kind}"] = {
                str(number): gain for number, gain in enumerate(psnr[name] - psnr["bicubic"], 1)
            }
    table(rows)
    print("Gain over bicubic in dB, image by image:\n")
    table(gains, 2)
    return {name: {"tools/test (real, 6 images of 3 unseen tools)": rows[name]} for name in NAMES}


def lpips(data: Path) -> None:
    """Prints LPIPS, for which it downloads VGG16."""
    rows, metric = {}, LPIPS()
    for kind, noise in (("clean", 0), ("noisy", 4)):
        images = pairs(find_files(data / "tools/test"), noise)
        for name, enlarge in methods().items():
            scores = [metric(tensor(enlarge(low)), tensor(sharp)) for low, sharp in images]
            rows.setdefault(name, {})[kind] = float(np.mean(scores))
    table(rows)


def decibels(images: list[tuple[np.ndarray, np.ndarray]], model: Any, border: int) -> float:
    """Returns the mean PSNR of (low, sharp) pairs; with no model, bicubic's."""
    scores = []
    for low, sharp in images:
        made = model.predict(low).image if model else cv2.resize(low, sharp.shape[::-1], interpolation=cv2.INTER_CUBIC)
        scores.append(float(PSNR(border)(tensor(made), tensor(sharp))))
    return round(float(np.mean(scores)), 3)


def scales(data: Path) -> dict:
    rows = {}
    for name, scale in {"tool-sr-x2": 2, "tool-sr-x4": 4}.items():
        for kind, noise in (("clean", 0), ("noisy", 4)):
            images = pairs(find_files(data / "tools/test"), noise, scale)
            for row, model in ((f"bicubic x{scale}", None), (name, indzoo.load(name))):
                rows.setdefault(row, {})[f"{kind} dB"] = decibels(images, model, scale)
    table(rows)
    return {name: {"tools/test (real, 6 images of 3 unseen tools)": rows[name]} for name in rows if "tool" in name}


def lens_pairs(folder: Path) -> list[tuple[np.ndarray, ...]]:
    names = [path.name for path in find_files(folder / "low")]
    return [
        tuple(cv2.imread(str(folder / side / name), cv2.IMREAD_GRAYSCALE) for side in ("low", "high")) for name in names
    ]


def other_rigs(data: Path) -> dict:
    """Scores the shipped weights on every ninth picture of the flute made small, and through a real lens."""
    flute = sorted(data.glob("wear/flute/*/images/*.jpg"), key=lambda path: path.name)[::9]
    sets = {"wear/flute, clean": (pairs(flute, 0), 3), "optics/test": (lens_pairs(data / "optics/test"), 8)}
    models = {"bicubic": None} | {name: indzoo.load(name) for name in NAMES}
    rows = {
        name: {title: decibels(images, model, border) for title, (images, border) in sets.items()}
        for name, model in models.items()
    }
    table(rows)
    return {"tool-sr": {"other rigs, dB (real, development)": rows["tool-sr"]}}


def as_people_shoot(sharp: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Shifts the picture by up to 25 px, turns it by a degree and scales it by 5%."""
    centre = np.array(sharp.shape[::-1]) / 2
    matrix = cv2.getRotationMatrix2D(centre, rng.choice([-1.0, 1.0]), rng.choice([0.95, 1.05]))
    matrix[:, 2] += rng.uniform(-25, 25, 2)
    return cv2.warpAffine(sharp, matrix, sharp.shape[::-1], flags=cv2.INTER_LANCZOS4, borderMode=cv2.BORDER_REFLECT)


def lens(data: Path) -> None:
    """Fits on the lens's training pairs, by `fit`'s defaults. The test pairs stay as they are."""
    rows, rng = {}, np.random.default_rng(0)
    kinds = {"aligned": lambda sharp, _: sharp, "as people shoot them": as_people_shoot}
    for name, spoil in kinds.items():
        with tempfile.TemporaryDirectory() as folder:
            for number, (low, sharp) in enumerate(lens_pairs(data / "optics/train")):
                write_image(Path(folder, f"pairs/train/low/{number}.png"), low)
                write_image(Path(folder, f"pairs/train/high/{number}.png"), spoil(sharp, rng))
            seed_everything(0, verbose=False)
            model, started = indzoo.load("tool-sr"), time.process_time()
            indzoo.fit(model, Path(folder, "pairs"), Path(folder, "a.safetensors"), enable_progress_bar=False)
        seconds = round(time.process_time() - started)
        rows[name] = {"dB": decibels(lens_pairs(data / "optics/test"), model, 8), "fit, s": seconds}
    table(rows)


def set5_pairs(folder: Path) -> list[tuple[torch.Tensor, torch.Tensor]]:
    """Makes pairs as the literature does: studio-range Y rounded to 8 bits, and an unrounded low-resolution image."""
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
    parts = {"quality": quality, "lpips": lpips, "scales": scales, "other_rigs": other_rigs, "set5": set5}
    run(__doc__, **parts, lens=lens)
