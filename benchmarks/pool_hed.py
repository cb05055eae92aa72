"""PoolHED's figures.

python benchmarks/pool_hed.py DATA
"""

import shutil
import tempfile
import time
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
import torch
from common import QUIET, run, table
from lightning import Trainer

import indzoo
from indzoo.data.simulate.pool import draw_pools
from indzoo.images import to_bytes
from indzoo.io.video import read_video
from indzoo.metrics import EdgeScores, IoU
from indzoo.networks.pixels import outline

NAMES = ("pool-hed", "pool-hed-paper")
WELDS = ("weld_a", "weld_b")


def score(model: indzoo.PoolHED, folder: Path) -> dict:
    scores = Trainer(**QUIET).test(model, indzoo.PoolDataModule(folder), verbose=False)[0]
    return {"IoU": round(scores["test_iou"], 3), "width error %": round(100 * scores["test_width_error"], 1)}


def labelled(data: Path) -> dict:
    rows = {name: score(indzoo.load(name), data / "pool/labelled") for name in NAMES}
    table(rows)
    return {name: {"6 model-labelled frames (real, development)": rows[name]} for name in NAMES}


def fine_tuning(data: Path) -> None:
    rows = {}
    with tempfile.TemporaryDirectory() as scratch:
        for weld in WELDS:
            Path(scratch, weld).mkdir()
            for path in data.glob(f"pool/labelled/{weld}_*"):
                shutil.copy(path, Path(scratch, weld))
        for learnt, scored in (WELDS, WELDS[::-1]):
            model = indzoo.load("pool-hed")
            rows[f"as shipped, on {scored}"] = score(model, Path(scratch, scored))
            start, frames = time.perf_counter(), indzoo.PoolDataModule(Path(scratch, learnt))
            indzoo.fit(model, frames, Path(scratch, "fitted.safetensors"), enable_progress_bar=False)
            took = time.perf_counter() - start
            rows[f"fitted on {learnt}, on {scored}"] = score(model, Path(scratch, scored)) | {"seconds": round(took)}
    table(rows)


def clips(data: Path) -> None:
    model, rows, rng = indzoo.load("pool-hed"), {}, np.random.default_rng(0)
    for weld in WELDS:
        clip = data / f"pool/{weld}.mp4"
        widths = np.array([pool.width or np.nan for pool in model.stream(clip)])
        errors: dict[str, list[float]] = {"zoom": [], "shift": [], "turn": []}
        for frame, _ in islice(read_video(clip), 0, None, 20):
            height, width = frame.shape[:2]
            before = model.predict(frame).width
            changes = {"zoom": (0, rng.uniform(0.6, 1.1), 0), "shift": (0, 1, 60), "turn": (rng.uniform(-30, 30), 1, 0)}
            for kind, (angle, zoom, shift) in changes.items():
                warp = cv2.getRotationMatrix2D((width / 2, height / 2), angle, zoom)
                warp[:, 2] += rng.uniform(-shift, shift, 2)
                after = model.predict(cv2.warpAffine(frame, warp, (width, height), borderMode=cv2.BORDER_REPLICATE))
                errors[kind].append(100 * abs((after.width or 0) / zoom / before - 1))
        rows[weld] = {
            "outlined %": 100 * np.isfinite(widths).mean(),
            "median width change %": 100 * np.nanmedian(np.abs(np.diff(widths)) / widths[:-1]),
            **{f"{kind}: mean (worst) %": f"{np.mean(own):.1f} ({max(own):.1f})" for kind, own in errors.items()},
        }
    table(rows, 2)


def drawn(count: int, empty: float) -> list[tuple[np.ndarray, torch.Tensor]]:
    """Seeds this small never come up in training."""
    frames = (draw_pools(seed + 1000 * int(empty), 1, 768, empty) for seed in range(count))
    return [(to_bytes(image[0, 0].numpy()), distance > 0) for image, distance in frames]


def simulated(data: Path) -> dict:
    frames, empties, rows = drawn(100, 0), drawn(200, 1), {}
    for name in ("Canny", *NAMES):
        exact, near, paper, iou = EdgeScores(), EdgeScores(2), EdgeScores(), IoU()
        model = indzoo.load(name) if name in NAMES else None
        for image, mask in frames:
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
                "empty frames right": np.mean([not model.predict(i).found for i, _ in empties]),
            }
        rows[name] = {key: round(float(value), 3) for key, value in row.items()}
    table(rows)
    return {name: {"100 unseen frames and 200 empty ones, 768x768 (simulated)": rows[name]} for name in NAMES}


if __name__ == "__main__":
    run(__doc__, labelled=labelled, fine_tuning=fine_tuning, clips=clips, simulated=simulated)
