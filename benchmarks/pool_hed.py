"""PoolHED's figures.

python benchmarks/pool_hed.py DATA
"""

import shutil
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
import torch
from common import run, table

import indzoo
from indzoo.data.labels import pool_regions, read_labelled
from indzoo.geometry import measure_outline, trace_region
from indzoo.images import to_bytes, to_grey
from indzoo.io.files import find_files
from indzoo.metrics import EdgeScores, IoU
from indzoo.networks.pixels import outline
from indzoo.simulate.pool import draw_pools

NAMES = ("pool-hed", "pool-hed-paper")
WELDS = ("weld_a", "weld_b")
WRONG = 0.7  # an outline with a lower IoU should have been withheld
WIDEST_POOL = 160  # pixels. A frame with a wider one is shrunk before it is set in a larger one
type Frames = list[tuple[Path, np.ndarray]]


def read_masks(folder: Path) -> Frames:
    records = read_labelled(folder)
    return [(record.path, mask) for record, mask in zip(records, pool_regions(records), strict=True)]


def camera_frames(data: Path) -> dict[str, Frames]:
    return {folder.parent.name: read_masks(folder) for folder in sorted(data.glob("cameras/*/labelled"))}


def score(model, frames: Frames) -> dict:
    """Scores the outlines. One that is withheld, or in an empty frame, has an IoU of 0; a right "none" is left out."""
    pools = [(model.predict(path), mask) for path, mask in frames]
    ious = np.array([(pool.mask & mask).sum() / (pool.mask | mask).sum() for pool, mask in pools if pool.found])
    missed = sum(mask.any() and not pool.found for pool, mask in pools)
    mean = float(ious.sum() / (len(ious) + missed))
    return {"IoU": round(mean, 3), "given": len(ious), "withheld": int(missed), "wrong": int((ious < WRONG).sum())}


def cameras(data: Path) -> dict:
    cards = {}
    for name in NAMES:
        model = indzoo.load(name)
        rows = {camera: score(model, frames) for camera, frames in camera_frames(data).items()}
        counts = {key: sum(row[key] for row in rows.values()) for key in ("given", "withheld", "wrong")}
        rows[f"{name}, all"] = {"IoU": round(float(np.mean([row["IoU"] for row in rows.values()])), 3)} | counts
        table(rows)
        cards[name] = {"five cameras, model-labelled (real, development)": rows[f"{name}, all"]}
    return cards


def other_things(data: Path) -> dict:
    """Counts the pools found in pictures of other things. The paper's variant is slower, and sees every tenth."""
    folders = [data / "set5", data / "t91", *sorted(data.glob("lines/*/"))]
    pictures = {folder.name: [p for p in find_files(folder) if "ground_truth" not in p.parts] for folder in folders}
    rows = {}
    for name, step in zip(NAMES, (1, 10), strict=True):
        model = indzoo.load(name)
        found = {folder: [model.predict(path).found for path in paths[::step]] for folder, paths in pictures.items()}
        found["all"] = [one for flags in found.values() for one in flags]
        rows[name] = {folder: f"{sum(flags)} of {len(flags)}" for folder, flags in found.items()}
    table(rows)
    return {name: {"pools in pictures of other things (real, development)": rows[name]["all"]} for name in NAMES}


def one_frame(data: Path) -> None:
    """Fits on each camera's first frame that shows a pool, with its unlabelled frames, and scores the others."""
    rows = {}
    for camera, frames in camera_frames(data).items():
        learnt = next(path for path, mask in frames if mask.any())
        unlabelled = data / "cameras" / camera / "unlabelled"
        with tempfile.TemporaryDirectory() as scratch:
            Path(scratch, "data").mkdir()
            for path in (learnt, learnt.with_suffix(".json")):
                shutil.copy(path, Path(scratch, "data"))
            model, start = indzoo.load("pool-hed"), time.process_time()
            options = {"unlabelled": unlabelled if unlabelled.exists() else None, "enable_progress_bar": False}
            indzoo.fit(model, Path(scratch, "data"), Path(scratch, "fitted.safetensors"), **options)
            took = round(time.process_time() - start)
        rows[camera] = score(model, [frame for frame in frames if frame[0] != learnt]) | {"core-seconds": took}
    table(rows | {"mean": {"IoU": float(np.mean([row["IoU"] for row in rows.values()]))}})


def set_in_larger(image: np.ndarray, width: int, rng: np.random.Generator) -> np.ndarray:
    """Sets the frame on a plain ground of its median grey, with a little noise."""
    height = round(width * image.shape[0] / image.shape[1])
    larger = (np.median(image) + 2 * rng.standard_normal((height, width), np.float32)).clip(0, 255).astype(np.uint8)
    top, left = (rng.integers(room + 1) for room in np.subtract(larger.shape, image.shape))
    larger[top : top + image.shape[0], left : left + image.shape[1]] = image
    return larger


def small_pools(data: Path) -> None:
    """Prints the change in width and length against the frame alone. Of six frames a camera, whole pools count."""
    model, rng, rows = indzoo.load("pool-hed"), np.random.default_rng(0), {}
    for camera, frames in (camera_frames(data) | {"weld_a, weld_b": read_masks(data / "pool/labelled")}).items():
        errors: dict[float, list[float]] = {0.15: [], 0.05: []}
        for path, mask in frames[:6]:
            image, span = to_grey(indzoo.read_image(path)), mask.any(0).sum()
            factor = min(1.0, WIDEST_POOL / max(1, span))
            image = cv2.resize(image, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA)
            alone = model.predict(image)
            if not alone.found or alone.cut_off or not mask.any() or mask[:, [0, -1]].any():
                continue
            for share, percents in errors.items():
                width = max(image.shape[1], round(span * factor / share))
                pool = model.predict(set_in_larger(image, width, rng), direction=alone.direction)
                changes = (pool.width / alone.width - 1, pool.length / alone.length - 1) if pool.found else [np.inf]
                percents.append(100 * np.abs(changes).max())
        for share, percents in errors.items():
            if percents:
                rows[f"{camera}, spanning {share:.0%}"] = {
                    "frames": len(percents),
                    "within 3%": int(np.less(percents, 3).sum()),
                    "lost": int(np.isinf(percents).sum()),
                    "median change %": float(np.median(percents)),
                }
    table(rows, 1)


def clips(data: Path) -> dict:
    labelled, rows = read_masks(data / "pool/labelled"), {}
    for name in NAMES:
        model = indzoo.load(name)
        widths = [
            (model.predict(path).width or 0, measure_outline(trace_region(mask - 0.5)).width) for path, mask in labelled
        ]
        error = round(float(100 * np.mean([abs(found / true - 1) for found, true in widths])), 1)
        rows[name] = {"IoU": score(model, labelled)["IoU"], "width error %": error}
    table(rows)
    model, speeds = indzoo.load("pool-hed"), {}
    for weld in WELDS:
        for name, variant in (("", model), (", refiner=False", indzoo.load("pool-hed", refiner=False))):
            start, used = time.perf_counter(), time.process_time()
            widths = np.array([pool.width or np.nan for pool in variant.stream(data / f"pool/{weld}.mp4")])
            speeds[weld + name] = {
                "outlined %": 100 * np.isfinite(widths).mean(),
                "median width change %": 100 * np.nanmedian(np.abs(np.diff(widths)) / widths[:-1]),
                "frames a second": len(widths) / (time.perf_counter() - start),
                "frames a core-second": len(widths) / (time.process_time() - used),
            }
    table(speeds, 2)
    return {name: {"weld_a and weld_b, 6 model-labelled frames (real, development)": rows[name]} for name in NAMES}


def draw_frames(count: int, empty: float) -> list[tuple[np.ndarray, torch.Tensor]]:
    """Draws frames with their masks. Seeds this small never come up in training."""
    frames = (draw_pools(seed + 1000 * int(empty), 1, 768, empty) for seed in range(count))
    return [(to_bytes(image[0, 0].numpy()), distance > 0) for image, distance in frames]


def simulated(data: Path) -> dict:
    frames, empties, rows = draw_frames(100, 0), draw_frames(200, 1), {}
    for name in ("Canny", *NAMES):
        exact, near, paper, iou = EdgeScores(), EdgeScores(2), EdgeScores(), IoU()
        model = indzoo.load(name) if name in NAMES else None
        step = 3 if name.endswith("paper") else 1  # it is slow
        for image, mask in frames[::step]:
            if model:
                pool = model.predict(image)
                edges, strength = pool.edges, pool.probability
                iou.update(torch.from_numpy(pool.mask)[None, None], mask)
            else:  # graded by the highest threshold that an edge survives, so that the best one is chosen
                smooth = cv2.GaussianBlur(image, (0, 0), 2)
                edges = strength = np.mean([cv2.Canny(smooth, high / 2, high) > 0 for high in range(10, 160, 10)], 0)
            for metric, output in ((exact, edges), (near, edges), (paper, strength)):
                metric.update(torch.from_numpy(output)[None, None], outline(mask))
        row = {"F1 within 2 px": near.compute()["f1"], "exact F1": exact.compute()["f1"]}
        row |= {f"map {key}": paper.compute()[key] for key in ("accuracy", "precision", "recall", "f1")}
        if model:
            row |= {
                "IoU": iou.compute(),
                "empty frames right": np.mean([not model.predict(i).found for i, _ in empties[::step]]),
            }
        rows[name] = {key: round(float(value), 3) for key, value in row.items()}
    table(rows)
    return {name: {"unseen close-ups and empty frames, 768x768 (simulated)": rows[name]} for name in NAMES}


if __name__ == "__main__":
    parts = (cameras, other_things, one_frame, small_pools, clips, simulated)
    run(__doc__, **{part.__name__: part for part in parts})
