"""Does CGRRSS improve HED, and HED the classical filters? On 150 simulated frames; DATA is not read.

python benchmarks/compare_pool_hed.py DATA
"""

from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
import torch
from comparing import SEEDS, UNDERTRAINED, Run, Scores, mark_undertrained, mean, parse_options, run_rows, spread_table
from timing import DEVICE, seconds

import indzoo
from indzoo.images import to_bytes, write_image
from indzoo.losses import KernelCorrelation
from indzoo.metrics import EdgeScores
from indzoo.networks.pixels import outline
from indzoo.simulate.pool import draw_pools

NARROW = {"steps": 2400, "batch": 4, "frame": 192, "side": 192, "width": 0.25, "rate": 4e-4}
FULL = {"steps": 86_400, "batch": 12, "frame": 768, "side": 512, "width": 1.0, "rate": 1e-4}  # 200 epochs
FRAMES = {"train": range(108), "val": range(108, 135), "test": range(135, 150)}  # the paper's shares
WEIGHTS = {"HED": 0.0, "CGRRSS, 1e-6 (the paper's)": 1e-6, "CGRRSS, 1e-2": 1e-2}
COLUMNS = {"accuracy": "accuracy", "precision": "precision", "recall": "recall", "F1": "f1"}


def gradient(image: np.ndarray, smoothing: list[int]) -> np.ndarray:
    along, across = np.float32([-1, 0, 1]), np.float32(smoothing) / sum(smoothing) / 255
    return cv2.magnitude(*(cv2.sepFilter2D(image, cv2.CV_32F, *pair) for pair in ((along, across), (across, along))))


def canny(image: np.ndarray) -> np.ndarray:
    """Grades each edge by the highest threshold that it survives, so that the best one is chosen."""
    smooth = cv2.GaussianBlur(image, (0, 0), 1 + len(image) / 768)
    return np.mean([cv2.Canny(smooth, high / 2, high) > 0 for high in range(10, 310, 10)], 0)


FILTERS = {
    "Sobel": lambda image: gradient(image, [1, 2, 1]),
    "Canny": canny,
    "Prewitt": lambda image: gradient(image, [1, 1, 1]),
    "morphology": lambda image: cv2.morphologyEx(image, cv2.MORPH_GRADIENT, np.ones((3, 3))) / 255,
}


def write_frames(folder: Path, side: int) -> None:
    for split, seeds in FRAMES.items():
        for seed in seeds:
            mask = folder / split / f"{seed}_mask.png"
            if not mask.exists():
                image, distance = (plane[0, 0].numpy() for plane in draw_pools(seed, 1, side, 0))
                write_image(mask.with_name(f"{seed}.png"), to_bytes(image))
                write_image(mask, to_bytes(distance > 0))


def score(detect: Callable[[np.ndarray], np.ndarray], folder: Path) -> Scores:
    """Scores each frame in its four quarter turns, as the paper's test set is augmented too."""
    metrics = {split: (EdgeScores(), EdgeScores(2)) for split in ("val", "test")}
    for split, split_metrics in metrics.items():
        for seed in FRAMES[split]:
            planes = [indzoo.read_image(folder / split / f"{seed}{ending}.png") for ending in ("", "_mask")]
            for turns in range(4):
                image, mask = (np.rot90(plane, turns).copy() for plane in planes)
                strength, edges = torch.from_numpy(detect(image)), outline(torch.from_numpy(mask > 0))
                for metric in split_metrics:
                    metric.update(strength[None, None], edges[None, None])
    exact, near = (metric.compute() for metric in metrics["test"])
    scores = {column: exact[key] for column, key in COLUMNS.items()} | {"F1 within 2 px": near["f1"]}
    scores["validation F1"] = metrics["val"][0].compute()["f1"]
    return {name: 100 * value for name, value in scores.items()}


def edge_map(model: indzoo.PoolHED, image: np.ndarray) -> np.ndarray:
    return model.run_network(image[None, None] / np.float32(255))["edge_probability"][0, 0]


def work(run: Run) -> Scores:
    if run.row in FILTERS:
        return score(FILTERS[run.row], run.data)
    size, weight = run.size, WEIGHTS[run.row]
    model = indzoo.PoolHED(
        size["side"], size["width"], imagenet=size["width"] == 1, alpha=weight, beta=weight, learning_rate=size["rate"]
    )
    sides = [size["side"] * quarters // 4 for quarters in (4, 3, 2)]
    data = indzoo.PoolDataModule(run.data, "paper", batch_size=size["batch"], seed=run.seed, sides=sides)
    run.fit(model, data)
    matrices = [KernelCorrelation.correlations(layer).detach() for layer in model.network.side_feeders()]
    correlation = np.mean([float(matrix.abs().sum()) / (len(matrix) ** 2 - len(matrix)) for matrix in matrices])
    return score(lambda image: edge_map(model, image), run.data) | {"kernel correlation": correlation}


def milliseconds(row: str, size: dict, image: np.ndarray) -> float:
    if row == "Canny":  # at one threshold, as it would be used
        return 1e3 * seconds(lambda: cv2.Canny(cv2.GaussianBlur(image, (0, 0), 1 + len(image) / 768), 40, 80), 0.2)
    if row in FILTERS:
        return 1e3 * seconds(lambda: FILTERS[row](image), 0.2)
    model = indzoo.PoolHED(size["side"], size["width"]).eval().to(DEVICE)
    return 1e3 * seconds(lambda: edge_map(model, image), 1)


if __name__ == "__main__":
    options = parse_options(__doc__, "pool-hed", NARROW, FULL)
    frames = options.out / f"frames-{options.size['frame']}"
    write_frames(frames, options.size["frame"])
    rows = run_rows(work, dict.fromkeys(FILTERS, SEEDS[:1]) | dict.fromkeys(WEIGHTS, SEEDS), options, frames)
    for name, runs in rows.items():
        runs[0]["ms"] = milliseconds(name, options.size, indzoo.read_image(frames / "train/0.png"))
    best_filter = max(mean(rows[name], "F1") for name in FILTERS)
    print("15 test frames (simulated), in %\n")
    spread_table(
        mark_undertrained(rows, [name for name in WEIGHTS if mean(rows[name], "F1") < best_filter]),
        dict.fromkeys([*COLUMNS, "F1 within 2 px", "validation F1"], 1) | {"kernel correlation": 3, "ms": 2},
    )
    print(f"{UNDERTRAINED} A network that is no better than the best filter: not trained enough to judge.")
