"""Draws the manual's pictures into docs/pictures, from the simulators. The report's needs Chromium.

python examples/manual_pictures.py [NAME ...]
"""

import logging
import shutil
import sys
import tempfile
from contextlib import chdir
from functools import cache
from pathlib import Path

import numpy as np
from lightning import seed_everything
from matplotlib.figure import Figure
from playwright.sync_api import sync_playwright

import indzoo
from indzoo.cli.demo import simulated_job
from indzoo.images import write_image
from indzoo.io.sources import list_files
from indzoo.results.report import write_report
from indzoo.simulate.belt import draw_tyres
from indzoo.simulate.pool import draw_pools
from indzoo.simulate.sheet import DEFECTS, draw_sheet
from indzoo.simulate.tool import draw_tool
from indzoo.weights.catalogue import MODEL_CLASSES

FOLDER = Path(__file__).parents[1].absolute() / "docs/pictures"
QUALITY = 80


def save(name: str, panels: list[tuple[str, np.ndarray]]) -> None:
    """Saves the panels side by side, 1000 pixels wide at most."""
    inches = min(3.3, 10 / len(panels))
    figure = Figure(figsize=(inches * len(panels), inches + 0.3), layout="constrained")
    for axes, (title, picture) in zip(figure.subplots(1, len(panels)), panels, strict=True):
        axes.imshow(picture, cmap="gray", vmin=0, vmax=1)
        axes.set_title(title, fontsize=10)
        axes.set_axis_off()
    figure.savefig(FOLDER / f"{name}.jpg", dpi=100, pil_kwargs={"quality": QUALITY, "subsampling": 0})


@cache
def tool_sr() -> list[tuple[str, np.ndarray]]:
    true = draw_tool(np.random.default_rng(3), 288) / 255
    sharp = indzoo.load("tool-sr").predict(true.reshape(96, 3, 96, 3).mean((1, 3)))
    return [("the camera's picture", sharp.frame.display()), ("sharpened x3", sharp.image), ("the truth", true)]


@cache
def tool_wear() -> list[tuple[str, np.ndarray]]:
    model, data = simulated_job(MODEL_CLASSES["ToolWear"])
    frames = [frame for batch in data.predict_dataloader() for frame in batch]
    wears = [wear for wear in model.stream(frames, mm_per_pixel=0.02) if wear.vb_max is not None]
    wears.sort(key=lambda wear: wear.vb_max)
    return [(f"VB max {wear.vb_max:.2f} mm", wear.overlay()) for wear in (wears[0], wears[len(wears) // 2], wears[-1])]


@cache
def _line() -> indzoo.FastSheetDefectNet:
    model, data = indzoo.load("sheet-defect-net"), indzoo.SheetDataModule.simulated(good=True, epoch_samples=1600)
    with tempfile.TemporaryDirectory() as scratch:
        indzoo.fit(model, data, Path(scratch, "line.safetensors"), enable_progress_bar=False)
    return model


@cache
def line() -> list[tuple[str, np.ndarray]]:
    rng = np.random.default_rng(5)
    sheets = [draw_sheet(rng, kind) for kind in ("scratch", "dent", None)]
    parts = _line().stream([*sheets, sheets[1] // 10])
    return [(f"{part.verdict}: {part.reason}" if part.reason else "ok", part.overlay()) for part in parts]


@cache
def pool() -> list[tuple[str, np.ndarray]]:
    model = indzoo.load("pool-hed")
    frames = [draw_pools(seed, 1, 512, empty=0)[0][0] for seed in (9, 4, 12)]
    pools = [model.predict(frame, mm_per_pixel=0.04) for frame in frames]
    return [
        (f"{pool.width:.1f} mm wide" if pool.found else "missed, so no sizes are given", pool.overlay())
        for pool in pools
    ]


@cache
def tyre() -> list[tuple[str, np.ndarray]]:
    scan = indzoo.load("belt-cyclegan").predict(draw_tyres(11, 1, 256, flawed=0.5, belt_only=True).scans[0])
    return [(f"the scan: {scan.verdict}", scan.overlay()), *scan.layers.items()]


def overview() -> list[tuple[str, np.ndarray]]:
    jobs = {
        "pass or fail a part": line()[0],
        "measure a weld pool": pool()[0],
        "inspect a tyre": tyre()[0],
        "measure tool wear": tool_wear()[-1],
        "sharpen a tool image": tool_sr()[1],
    }
    return [(job, picture) for job, (_, picture) in jobs.items()]


def report() -> None:
    rng = np.random.default_rng(7)
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch), sync_playwright() as playwright:
        for number, kind in enumerate(rng.permutation([None] * 30 + [*DEFECTS] * 2), 101):
            write_image(Path(f"today/{number}.png"), draw_sheet(rng, kind))
        files = list_files("today")
        write_report(_line().stream(files, mm_per_pixel=0.1), Path("out"), files, title="line3.safetensors on today")
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        tab = browser.new_page(viewport={"width": 1140, "height": 740})
        tab.goto(Path("out/report.html").absolute().as_uri())
        tab.wait_for_load_state("networkidle")
        tab.screenshot(path=FOLDER / "report.jpg", quality=QUALITY)
        tab.set_viewport_size({"width": 1000, "height": 600})
        tab.locator("#gallery .card").first.click()
        tab.screenshot(path=FOLDER / "correcting.jpg", quality=QUALITY)


if __name__ == "__main__":
    logging.getLogger("lightning.pytorch").setLevel(logging.ERROR)
    FOLDER.mkdir(exist_ok=True)
    for draw in (tool_sr, tool_wear, line, pool, tyre, overview, report):
        if draw.__name__ in sys.argv[1:] or not sys.argv[1:]:
            seed_everything(0, verbose=False)
            panels = draw()
            if panels:
                save(draw.__name__.replace("_", "-"), panels)
